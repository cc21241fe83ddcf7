"""Advice for a number that was typed in another unit than its setting's."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple


class Unit(NamedTuple):
    """`size` is in the SI unit of its `kind`. In decibels, it is the level that 0 stands for."""

    symbol: str
    kind: str
    size: float = 1.0

    def convert(self, value: float, into: Unit) -> float:
        amount = 10 ** (value / 10) if self.symbol.startswith("dB") else value
        amount *= self.size / into.size
        return 10 * math.log10(amount) if into.symbol.startswith("dB") else amount


UNITS = {
    unit.symbol.lower().replace("/", "_per_"): unit
    for unit in (
        Unit("linear", "ratio"),
        Unit("dB", "ratio"),
        Unit("dBi", "ratio"),
        Unit("W", "power"),
        Unit("mW", "power", 1e-3),
        Unit("dBW", "power"),
        Unit("dBm", "power", 1e-3),
        Unit("dBW/Hz", "density"),
        Unit("dBm/Hz", "density", 1e-3),
        Unit("Hz", "frequency"),
        Unit("kHz", "frequency", 1e3),
        Unit("MHz", "frequency", 1e6),
        Unit("GHz", "frequency", 1e9),
        Unit("cm", "length", 1e-2),
        Unit("m", "length"),
        Unit("km", "length", 1e3),
        Unit("m/s", "speed"),
        Unit("km/h", "speed", 1 / 3.6),
        Unit("kmh", "speed", 1 / 3.6),
        Unit("rad", "angle"),
        Unit("deg", "angle", math.pi / 180),
        Unit("ms", "time", 1e-3),
        Unit("s", "time"),
        Unit("seconds", "time"),
        Unit("min", "time", 60),
        Unit("minutes", "time", 60),
        Unit("h", "time", 3600),
        Unit("hours", "time", 3600),
    )
}
# The settings whose names do not give their unit.
UNIT_OF = {"power_db": "dbw", "noise_db": "dbw", "minutes": "minutes"} | dict.fromkeys(
    ("rician_factor", "gain_at_1m", "element_gain"), "linear"
)


def _split(key: str) -> tuple[str, Unit | None]:
    """A setting's name without its unit, and that unit."""
    suffix = max((name for name in UNITS if key.endswith(f"_{name}")), key=len, default="")
    return key.removesuffix(f"_{suffix}"), UNITS.get(UNIT_OF.get(key, suffix))


def _converted(value: object, typed: Unit | None, own: Unit | None) -> str | None:
    if typed == UNITS["db"] and own == UNITS["dbw"]:
        typed = own
    if typed is None or own is None or typed.kind != own.kind:
        return None
    try:
        return f"{round(typed.convert(float(str(value)), own), 30):z.6g}"
    except ValueError, OverflowError:
        return None


def value_advice(key: str, typed: str) -> str:
    """The end of an error message about a value such as '13 dB', or nothing if it has no unit."""
    if not (parts := re.fullmatch(r"([-+]?[\d.]+(?:[eE][-+]?\d+)?) *([A-Za-z][A-Za-z/]*)", typed)):
        return ""
    own, unit = _split(key)[1], UNITS.get(parts[2].lower().replace("/", "_per_"))
    if own is None:
        return "; write a plain number, with no unit"
    number = _converted(parts[1], unit, own)
    return f"; leave out the unit, which is {own.symbol}" + (f": write {number}" if number else "")


def key_advice(key: str, value: object, known: Iterable[str]) -> str:
    """The same about a key that is one of the dotted `known` ones, but for its unit."""
    stem, typed = _split(key.lower())
    for name in known:
        own_stem, own = _split(name.rpartition(".")[2])
        if own_stem == stem and typed is not None and own is not None:
            number = _converted(value, typed, own)
            wanted = f"write '{name}: {number}'" if number else f"did you mean '{name}'"
            return f"; {wanted}, whose unit is {own.symbol}"
    return ""
