"""The trials of a search."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from irslab.analysis import curves
from irslab.analysis.canvas import RC, finish, panels
from irslab.analysis.figures.parts import (
    curve_label,
    describe_weighting,
    markers,
    score_unit,
    setting_axis,
    spans_decades,
    steps_axis,
)
from irslab.analysis.learned import CONSTANT, NEVER_LEARNED
from irslab.analysis.loading import Results
from irslab.analysis.runs import Run
from irslab.analysis.styles import BLUE, VERMILION, Style, method_styles

TRIAL_STYLES: dict[str, Style] = {
    "Best trial": {"color": VERMILION, "marker": "*", "markersize": 7, "zorder": 3},
    "Other trials": {"color": BLUE, "alpha": 0.5, "marker": "o", "markersize": 2.5, "lw": 0.5},
    NEVER_LEARNED.capitalize(): {"color": "0.4", "marker": "x", "markersize": 4, "lw": 0.5},
}


def _trial_kinds(runs: Sequence[Run]) -> list[str]:
    best, other, stuck = TRIAL_STYLES
    return [
        stuck if run.never_beat_its_start else other if rank else best
        for rank, run in enumerate(runs)
    ]


def _constant_level(axes: Axes, runs: Sequence[Run]) -> list[tuple[str, Style]]:
    """Draws the best validation score of the trials' constant actions; gives its legend."""
    scores = [run.constant_validation for run in runs if np.isfinite(run.constant_validation)]
    if not scores:
        return []
    style: Style = method_styles([CONSTANT])[CONSTANT] | {"marker": ""}
    axes.axhline(max(scores, key=lambda score: runs[0].sign * score), **style)
    return [(CONSTANT.capitalize(), style)]


@rc_context(RC)
def search_progress(results: Results, *, title: str = "") -> Figure:
    """Each trial's validation score against steps, with a mark where the trial ended."""
    runs = curves.trial_runs(results)
    figure, (axes,) = panels()
    kinds = _trial_kinds(runs)
    for run, kind in zip(runs, kinds, strict=True):
        axes.plot(*curves.logged(run, "validation_score"), markevery=[-1], **TRIAL_STYLES[kind])
    steps_axis(axes, curve_label("validation_score", results.records))
    legend = [(kind, style) for kind, style in TRIAL_STYLES.items() if kind in kinds]
    return finish(figure, runs, title, legend + _constant_level(axes, runs))


@rc_context(RC)
def search_settings(results: Results, *, title: str = "") -> Figure:
    """Each trial's best validation score against each setting that was searched."""
    runs = curves.trial_runs(results)
    keys, kinds = curves.searched(runs), _trial_kinds(runs)
    figure, all_axes = panels(max(1, len(keys)), height_in=1.5)
    styles = {kind: markers(style) for kind, style in TRIAL_STYLES.items() if kind in kinds}
    level = []
    for axes, key in zip(all_axes, keys, strict=False):
        values = [run.point.get(key) for run in runs]
        space = runs[0].study.space if runs[0].study else {}
        is_log = bool(space[key].get("log_uniform")) if key in space else spans_decades(values)
        place = setting_axis(axes, key, values, is_log)
        for run, value, kind in zip(runs, values, kinds, strict=True):
            axes.plot(place[value], curves.best_validation(run), **styles[kind])
        level = _constant_level(axes, runs)
        axes.set_ylabel(
            f"Best {describe_weighting(runs)}validation score\n{score_unit(runs)}".strip()
        )
    return finish(figure, runs, title, [*styles.items(), *level])
