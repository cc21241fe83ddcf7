"""Words for settings, their values and the measured quantities."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from irslab.analysis.runs import OBJECTIVE, OBJECTIVE_CODE, OUTDATED, SCENARIO_CODE, SYSTEM, Run
from irslab.analysis.scores import is_weighted

# The value of a setting that a run does not have. None is a value like any other.
ABSENT: Any = object()

RATE = "bit/s/Hz"

# The last part of a dotted setting: its name on an axis, its symbol in a legend, and its unit.
SETTINGS = {
    "num_cus": ("Number of cellular users", "K", ""),
    "num_pairs": ("Number of D2D pairs", "M", ""),
    "num_elements": ("Number of IRS elements", "N", ""),
    "num_antennas": ("Number of antennas", "antennas", ""),
    "num_users": ("Number of users", "K", ""),
    "num_blocks": ("Number of blocks", "blocks", ""),
    "pairs_per_block": ("Most pairs on a block", "pairs a block", ""),
    "irs_positions_m": ("IRS position", "IRS position", "m"),
    "positions_m": ("Positions", "positions", "m"),
    "position_m": ("Position", "position", "m"),
    "irs_steps": ("IRS steps per slot", "IRS steps", ""),
    "carrier_hz": ("Carrier frequency", "carrier", "Hz"),
    "d2d_min_rate": ("Minimum D2D rate", "D2D minimum", RATE),
    "cu_min_rate": ("Minimum cellular rate", "CU minimum", RATE),
    "rician_factor": ("Rician factor (linear)", "Rician factor", ""),
    "power_db": ("Transmit power", "P", "dB"),
    "noise_db": ("Noise power", "noise", "dB"),
    "cu_power_dbm": ("Power limit of a block", "CU power", "dBm"),
    "d2d_power_dbm": ("Power limit of a pair", "D2D power", "dBm"),
    "noise_dbm_per_hz": ("Noise density", "noise", "dBm/Hz"),
    "bandwidth_hz": ("Bandwidth of a block", "bandwidth", "Hz"),
    "cell_radius_m": ("Cell radius", "radius", "m"),
    "shadowing_db": ("Shadowing", "shadowing", "dB"),
    "irs_exponent": ("Path-loss exponent of the IRS hops", "IRS exponent", ""),
    "direct_exponent": ("Path-loss exponent of direct links", "direct exponent", ""),
    "phase_bits": ("Phase resolution", "phases", "bit"),
    "error_db": ("Channel estimation error", "error", "dB"),
    "packets_per_slot": ("Load", "load", "packets a pair and slot"),
    "deadline_slots": ("Deadline", "deadline", "slots"),
    "report_delay_slots": ("Delay of reports", "delay", "slots"),
    "speed_m_per_s": ("Speed", "speed", "m/s"),
    "slot_s": ("Length of a slot", "slot", "s"),
    "lr": ("Learning rate", "learning rate", ""),
    "critic_lr": ("Critic's learning rate", "critic rate", ""),
    "lr_decay": ("Learning-rate decay (per update)", "decay", ""),
    "weight_decay": ("Weight decay", "weight decay", ""),
    "target_rate": ("Target update rate", "target rate", ""),
    "discount": ("Discount factor", "discount", ""),
}

# Settings for which null is an ideal: its name, and the end of the scale at which it lies.
IDEALS = {
    "error_db": ("exact", -math.inf),
    "phase_bits": ("continuous", math.inf),
    "phase_noise_kappa": ("no noise", math.inf),
    "pairs_per_block": ("any", math.inf),
    "max_gradient_norm": ("no limit", math.inf),
}
# Keys whose values are whole phrases in a label, or hashes to cut short.
PHRASES = {
    "kind": "{}",
    SYSTEM: "{}",
    OUTDATED: "outdated",
    "env.irs_action": "{}",
    "env.allocation": "allocation by {}",
    "env.power_action": "{} powers",
    "trained.steps": "trained for {} steps",
    "trained.minutes": "trained for {} minutes",
    "trained.mix": "mixed with {}",
    "trained.channels": "trained on file {:.8}",
    "trained.validation_channels": "chosen on file {:.8}",
    "trained.code": "trained with code {}",
    "code": "code {:.8}",
    "channels": "channels = {:.8}",
    SCENARIO_CODE: "scenario code {}",
    OBJECTIVE_CODE: "objective code {}",
}
METRICS = {
    "objective": "Objective",
    "served_se": f"Served spectral efficiency ({RATE})",
    "sum_se": f"Sum rate ({RATE})",
    "lost_share": "Share of packets lost",
    "delay_ms": "Delay of delivered packets (ms)",
    "cu_se": f"Served SE of the CUs ({RATE})",
    "d2d_se": f"Served SE of the pairs ({RATE})",
    "decision_ms": "Time per decision (ms)",
    "one_draw_ms": "Time for one draw (ms)",
    "outage": "Outage (share of users)",
    "jain_fairness": "Jain's fairness index",
    "transmit_power_w": "Transmit power (W)",
    "energy_efficiency": f"Energy efficiency ({RATE} per W)",
    "admitted_pairs": "Admitted pairs",
}


METHODS = {
    "joint": "Joint",
    "fp": "FP",
    "fp-zf": "FP-ZF",
    "wmmse": "WMMSE",
    "scheme-1": "Scheme 1",
    "scheme-2": "Scheme 2",
    "no-irs": "No IRS",
    "random": "Random",
    "random-phases": "Random phases",
    "exhaustive": "Exhaustive",
    "max-rate": "Max-rate",
    "max-weight": "Max-weight",
    "edf": "EDF",
    "m-lwdf": "M-LWDF",
    "index-rule": "Index rule",
    "index-rule-current": "Index rule on current channels",
    "model-based": "Model-based",
    "best constant action": "Best constant action",
}

_own_labels: ContextVar[Mapping[str, str]] = ContextVar("labels", default=MappingProxyType({}))


@contextmanager
def labelled(labels: Mapping[str, str]) -> Iterator[None]:
    """Figures and readable tables that are made in the block call these methods, settings and
    measures by these words. A setting may be named by its end.
    """
    token = _own_labels.set({**_own_labels.get(), **labels})
    try:
        yield
    finally:
        _own_labels.reset(token)


def own_label(key: str) -> str | None:
    own = _own_labels.get()
    return next((own[name] for name in own if f".{key}".endswith(f".{name}")), None)


def method_label(name: str) -> str:
    """For a method's name, which may have what tells it from its namesakes in brackets."""
    own = _own_labels.get()
    for plain in (name, name.partition(" (")[0]):
        if (label := own.get(plain, METHODS.get(plain))) is not None:
            return label + name.removeprefix(plain)
    return name


def _words(key: str) -> tuple[str, str, str]:
    last = key.rpartition(".")[2]
    words = last.replace("_", " ")
    name, symbol, unit = SETTINGS.get(last, (words.capitalize(), words, ""))
    return own_label(key) or name, own_label(key) or symbol, unit


def setting_label(key: str, coordinate: str = "") -> str:
    """`coordinate` names a part of a list-valued setting, such as the x of a position."""
    name, _, unit = _words(key)
    name = f"{name}, {coordinate}" if coordinate and not own_label(key) else name
    return f"{name} ({unit})" if unit else name


def metric_label(metric: str, runs: Sequence[Run]) -> str:
    if metric != "score":
        return get_metric_name(metric, any(is_weighted(metric, run) for run in runs))
    scores = set(map(_score_label, runs))
    return scores.pop() if len(scores) == 1 else "Score"


def get_metric_name(metric: str, has_weights: bool) -> str:
    """Return the user's label for `metric` as it is, or else the standard one with its unit."""
    name = METRICS.get(metric, metric)
    return own_label(metric) or (f"Weighted {to_lower_first(name)}" if has_weights else name)


def to_lower_first(text: str) -> str:
    """Return `text` with a lower-case first letter, unless it starts with an acronym."""
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]


def _score_label(run: Run) -> str:
    if own := own_label("score") or own_label(run.score_name):
        return own
    if objective := run.settings.get(OBJECTIVE):
        return f"Objective: {objective.rpartition(':')[2].replace('_', ' ')}"
    return get_metric_name(run.score_name, is_weighted("score", run))


def value_text(value: Any, key: str = "") -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return _ideal(key)[0] if value is None else str(value)


def _ideal(key: str) -> tuple[str, float]:
    return IDEALS.get(key.rpartition(".")[2], ("none", math.inf))


def describe(settings: Mapping[str, Any]) -> str:
    """Such as `N = 32, P = 20 dB`."""
    parts = []
    for key, value in settings.items():
        if value is ABSENT:
            continue
        text = value_text(value, key)
        if (key, value) == ("scenario.num_elements", 0):
            parts.append("no IRS")
        elif key in PHRASES:
            parts.append(PHRASES[key].format(f"{value:,}" if type(value) is int else text))
        else:
            _, symbol, unit = _words(key)
            place = "trained at " if key.startswith("trained.") else ""
            parts.append(f"{place}{symbol} = {text} {'' if value is None else unit}".strip())
    return ", ".join(parts)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def flatten_numbers(value: Any) -> tuple[float, ...]:
    """Return the numbers in a nested tuple, or none if `value` is anything else."""
    if not isinstance(value, tuple):
        return ()
    parts = [(entry,) if is_number(entry) else flatten_numbers(entry) for entry in value]
    return sum(parts, ()) if all(parts) else ()


def get_sort_key(value: Any, key: str = "") -> tuple[Any, ...]:
    """Return a sort key for a setting's values.

    The order is: lists by length and entries; numbers, with null at its end of the scale; text,
    with its digits compared as numbers; absent values.
    """
    value = _ideal(key)[1] if value is None else value
    if numbers := flatten_numbers(value):
        return 0, len(value), numbers
    if is_number(value):
        return 1, value
    if value is ABSENT:
        return (3,)
    parts = re.split(r"(\d+)", str(value))
    return 2, [int(part) if index % 2 else part for index, part in enumerate(parts)]
