"""What the figures share: the cells to draw, error bars, level lines and axes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from irslab.analysis.canvas import plain
from irslab.analysis.coordinates import find_varying_coordinate
from irslab.analysis.grouping import By, Cell, pooled
from irslab.analysis.labels import (
    ABSENT,
    RATE,
    get_sort_key,
    is_number,
    setting_label,
    value_text,
)
from irslab.analysis.learned import constant_cells
from irslab.analysis.loading import Results
from irslab.analysis.runs import Run
from irslab.analysis.scores import is_weighted
from irslab.analysis.statistics import estimate, scored_cells
from irslab.analysis.styles import Style

SHORT_NAMES = {
    "sum_se": "sum rate",
    "served_se": "served SE",
    "lost_share": "share of packets lost",
}
SEED_DOT: Style = {
    "marker": "o",
    "markersize": 2,
    "markerfacecolor": "white",
    "markeredgewidth": 0.5,
    "linestyle": "none",
    "zorder": 3,
}
SEED_LINE: Style = {"linewidth": 0.4, "alpha": 0.6}


def scored(results: Results, by: By, metric: str = "score") -> list[Cell]:
    """The cells to draw. Beside learned scores stand their best constant actions."""
    found = scored_cells(results, by, metric)
    is_score = all(metric in ("score", cell.first.score_name) for cell in found)
    return [*found, *constant_cells(found)] if is_score else found


def markers(style: Style) -> Style:
    return {**style, "linestyle": "none"}


def error_bars(cells: Sequence[Cell], metric: str = "score") -> tuple[np.ndarray, np.ndarray]:
    """Means, and the distances from them to the ends of their intervals."""
    value, low, high = np.array([estimate(cell, metric) for cell in cells]).T
    return value, np.abs([value - low, high - value])


def compute_seed_means(cell: Cell, metric: str = "score") -> list[float]:
    """Return the mean of `metric` for each training seed, or none unless there are several."""
    return [pooled(seed_cell, metric).mean() for seed_cell in cell.split_by_training_seed()]


def describe_intervals(cells: Sequence[Cell]) -> str:
    """Return the note of a figure with error bars and a circle for each training seed."""
    note = "95% intervals"
    if any(cell.has_one_training_seed for cell in cells):
        note += " (with one training seed, over test draws alone)"
    if any(cell.split_by_training_seed() for cell in cells):
        note += "; small circles: training seeds"
    return note


def describe_seed_lines(cells: Sequence[Cell]) -> str:
    """Return the note of a figure with a thin line for each training seed."""
    if any(cell.split_by_training_seed() for cell in cells):
        return "thin lines: training seeds"
    return "one training seed" if any(cell.has_one_training_seed for cell in cells) else ""


def draw_level(axes: Axes, value: float, style: Style) -> None:
    axes.plot(
        np.linspace(0, 1, 7),
        [value] * 7,
        markevery=slice(1, -1),
        transform=axes.get_yaxis_transform(),
        **style,
    )
    axes.update_datalim([(0, value)], updatex=False)


def setting_axis(axes: Axes, key: str, values: Sequence[Any], log: bool) -> dict[Any, float]:
    """Labels the x axis with a setting, and says where each of its values lies."""
    if coordinate := find_varying_coordinate(key, values):
        setting_axis(axes, key, list(coordinate.by_value.values()), log)
        axes.set_xlabel(plain(coordinate.label))
        return coordinate.by_value
    axes.set_xlabel(plain(setting_label(key)))
    values = sorted(set(values) - {ABSENT}, key=lambda value: get_sort_key(value, key))
    if not all(map(is_number, values)):
        width = max(8, 60 // len(values))
        axes.set_xticks(
            range(len(values)), [plain(value_text(value, key), width) for value in values]
        )
        axes.set_xlim(-0.5, len(values) - 0.5)
        return {value: place for place, value in enumerate(values)}
    if log and values and values[0] > 0:
        axes.set_xscale("log")
        if values[-1] < 100 * values[0]:  # too few powers of ten to go by
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif log and any(values):
        axes.set_xscale("symlog", linthresh=min(abs(value) for value in values if value))
    elif all(isinstance(value, int) for value in values):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return {value: value for value in values}


def spans_decades(values: Sequence[Any]) -> bool:
    numbers = [value for value in values if is_number(value)]
    return bool(numbers) and 0 < 50 * min(numbers) <= max(numbers)


def curve_label(column: str, runs: Sequence[Run]) -> str:
    """Rewards are training signals. Only the team's plain reward is a rate."""
    score = describe_weighting(runs) + SHORT_NAMES.get(runs[0].score_name, runs[0].score_name)
    if "validation" in column:
        return f"Validation {score}{score_unit(runs)}"
    if "reward" not in column:
        return column
    is_rate = score_unit(runs) and all(
        run.settings.get("env.reward_scope") == "team"
        and not run.settings.get("env.reward_gain")
        and run.settings.get("env.reward", "served") == "served"
        for run in runs
    )
    return f"Reward: {score} ({RATE})" if is_rate else "Training reward per step"


def describe_weighting(runs: Sequence[Run]) -> str:
    """Return the prefix of the score's name in a label."""
    return "weighted " if any(is_weighted("score", run) for run in runs) else ""


def score_unit(runs: Sequence[Run]) -> str:
    return (
        "" if any(run.score_name in ("lost_share", "objective") for run in runs) else f" ({RATE})"
    )


def is_score_label(label: str) -> bool:
    return label.startswith(("Validation ", "Reward: "))


def steps_axis(axes: Axes, label: str, log: bool = False) -> None:
    axes.set(xlabel="Environment steps", ylabel=label, xscale="log" if log else "linear")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def without(cell: Cell, keys: Sequence[str]) -> Cell:
    return replace(cell, group={key: value for key, value in cell.group.items() if key not in keys})
