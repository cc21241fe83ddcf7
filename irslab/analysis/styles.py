"""One look for each method. Markers and dashes differ, so colour is never needed to read it."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from irslab.analysis.grouping import partition

Style = dict[str, Any]

# Okabe and Ito's palette for colour-blind readers, less its yellow, with two of Tol's colours.
BLUE, VERMILION, GREEN, PINK = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, INDIGO, WINE = "#E69F00", "#56B4E9", "#332288", "#882255"
COLORS = (BLUE, VERMILION, GREEN, PINK, ORANGE, SKY, INDIGO, WINE)
MORE_COLORS = (
    *("#117733", "#AA4499", "#8C564B", "#44AA99", "#CC3311", "#6699CC", "#EE3377", "#666633"),
    *("#9467BD", "#004488", "#DDAA33", "#225555", "#EE8866", "#77AA33", "#663333", "#AAAAEE"),
)

SOLID, DASHED, DOTTED, DASH_DOT = "-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2))
LONG, TWO_DOTS, SPARSE = (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 3))
DASHES = (SOLID, DASHED, DOTTED, DASH_DOT, LONG, TWO_DOTS, SPARSE)

FIXED = {
    "joint": ("#000000", "*", LONG),
    "exhaustive": (WINE, "h", DOTTED),
    "scheme-1": (ORANGE, "^", DASH_DOT),
    "scheme-2": (SKY, "v", TWO_DOTS),
    "wmmse": (ORANGE, "<", DASH_DOT),
    "fp-zf": (SKY, ">", TWO_DOTS),
    "fp": (INDIGO, "X", DASHED),
    "max-rate": (SKY, "v", DOTTED),
    "max-weight": (PINK, "<", TWO_DOTS),
    "edf": (ORANGE, "^", DASH_DOT),
    "m-lwdf": (WINE, ">", DASHED),
    "index-rule": ("#000000", "d", LONG),
    "index-rule-current": ("#888888", "*", DOTTED),
    "random": ("#888888", "x", SPARSE),
    "random-phases": ("#888888", "+", DASHED),
    "no-irs": ("#444444", "1", DOTTED),
    "best constant action": ("#999933", "|", SPARSE),
    "q-learning": (PINK, "D", DOTTED),
    "dqn": (GREEN, "s", DASHED),
    "ddpg": (BLUE, "o", SOLID),
    "ddpg with prices": (VERMILION, "P", SOLID),
    "ppo": (WINE, "H", SOLID),
    "model-based": (VERMILION, "P", SOLID),
}
OTHER_MARKERS = ("p", "d", "H", "D", "s", "P", "8", "h")


def method_styles(names: Iterable[str]) -> dict[str, Style]:
    """A style that follows from each name alone, unless two of `names` would look alike."""
    looks: dict[str, tuple[Any, ...]] = {}
    for name in sorted(set(names)):
        look = FIXED.get(name.lower())
        if look is None or look in looks.values():
            start = zlib.crc32(name.encode())
            taken = {(marker, dashes) for _, marker, dashes in looks.values()}
            options = [_look(start + step) for step in range(len(OTHER_MARKERS) * len(DASHES))]
            look = next((option for option in options if option[1:] not in taken), options[0])
        looks[name] = look
    keys = ("color", "marker", "linestyle")
    return {name: dict(zip(keys, look, strict=True)) for name, look in looks.items()}


def _look(number: int) -> tuple[Any, ...]:
    return tuple(options[number % len(options)] for options in (COLORS, OTHER_MARKERS, DASHES))


def line_styles(lines: Sequence[tuple[str, str]]) -> list[Style]:
    """Styles for (method, setting) lines, no two of one colour. A method keeps its marker, and its
    settings vary the dashes. Its first line keeps its colour, unless that is taken.
    """
    base = method_styles(name for name, _ in lines)
    repeated = [name for name, own in partition(lines, lambda line: line[0]).items() if own[1:]]
    settings = list(dict.fromkeys(setting for name, setting in lines if name in repeated))
    styles = [dict(base[name]) for name, _ in lines]
    for style, (name, setting) in zip(styles, lines, strict=True):
        if name in repeated:
            rank = settings.index(setting)
            style["linestyle"] = DASHES[rank % len(DASHES)]
            style["fillstyle"] = ("full", "none", "left")[rank % 3]
    # The methods that have a colour of their own choose first.
    ranked = sorted(zip(lines, styles, strict=True), key=lambda one: one[0][0].lower() not in FIXED)
    owners = {style["color"]: style for _, style in reversed(ranked)}
    spare = (color for color in (*COLORS, *MORE_COLORS) if color not in owners)
    for style in (style for style in styles if owners[style["color"]] is not style):
        style["color"] = next(spare)
    return styles
