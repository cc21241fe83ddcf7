"""The score against a swept setting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from irslab.analysis.canvas import PANEL_HEIGHT_IN, RC, finish, panels, plain
from irslab.analysis.coordinates import is_path
from irslab.analysis.figures.parts import (
    SEED_DOT,
    compute_seed_means,
    describe_intervals,
    draw_level,
    error_bars,
    markers,
    scored,
    setting_axis,
    spans_decades,
    without,
)
from irslab.analysis.grouping import By, resolve
from irslab.analysis.labels import (
    ABSENT,
    describe,
    metric_label,
)
from irslab.analysis.lines import Line, legend_of, lines_of
from irslab.analysis.loading import Results
from irslab.analysis.runs import is_scenario

BAR_GAP_PT, BARS_WIDTH_PT = 0.9, 60  # between two bars, and of all the bars together
MAX_PANELS, MAX_PANEL_LINES = 4, 10


@rc_context(RC)
def sweep(
    results: Results,
    x: str,
    by: By = (),
    *,
    metric: str = "score",
    log_x: bool | None = None,
    title: str = "",
) -> Figure:
    """The mean of `metric` against the setting `x`. Methods without that setting are level lines.

    By default the axis is logarithmic if the values span a factor of 50. Where `by` would make a
    tangle of lines, each of a few scenarios gets a panel. A list-valued setting is plotted against
    the coordinate that varies.
    """
    (x,) = resolve(results.records, x)
    found = scored(results, [*resolve(results.records, by), x], metric)
    split = [key for key in resolve(results.records, by) if is_scenario(key) and key != x]
    titles = [describe({key: cell.group[key] for key in split}) for cell in found]
    if len(lines_of(found, along=x)[0]) <= MAX_PANEL_LINES or len(set(titles)) > MAX_PANELS:
        split, titles = [], [""] * len(found)
    panel_of = {without(cell, split): own for cell, own in zip(found, titles, strict=True)}
    lines, note = lines_of(list(panel_of), along=x)
    titles = list(dict.fromkeys(titles)) or [""]
    figure, all_axes = panels(len(titles), PANEL_HEIGHT_IN * (0.8 if titles[1:] else 1))
    values = [cell.group[x] for cell in found]
    for axes, own in zip(all_axes, titles, strict=True):
        place = setting_axis(axes, x, values, spans_decades(values) if log_x is None else log_x)
        shown = [
            replace(line, cells=[c for c in line.cells if panel_of[c] == own]) for line in lines
        ]
        _draw_sweep(axes, [line for line in shown if line.cells], x, place, metric)
        axes.set_title(plain(own), loc="left", pad=3)
        axes.set_ylabel(metric_label(metric, results.records))
    return finish(
        figure, results.records, title, legend_of(lines), [describe_intervals(found), note]
    )


def _draw_sweep(
    axes: Axes, lines: Sequence[Line], x: str, place: dict[Any, float], metric: str
) -> None:
    """The lines stand a little apart, so that no error bar hides another."""
    gap_pt = min(BAR_GAP_PT, BARS_WIDTH_PT / max(1, len(place) * len(lines)))
    shifted = []
    for rank, line in enumerate(lines):
        mean, error = error_bars(line.cells, metric)
        if line.cells[0].group[x] is ABSENT:
            draw_level(axes, mean[0], line.style)
            for seed_mean in compute_seed_means(line.cells[0], metric):
                draw_level(axes, seed_mean, SEED_DOT | {"color": line.style["color"]})
            continue
        places, ends = [place[cell.group[x]] for cell in line.cells], mean + [[-1], [1]] * error
        is_joined = is_path([cell.group[x] for cell in line.cells])
        artists: list[Artist] = [
            *axes.plot(places, mean, **(line.style if is_joined else markers(line.style))),
            axes.vlines(places, *ends, color=line.style["color"], lw=0.6),
        ]
        seed_points = [
            (position, seed_mean)
            for position, cell in zip(places, line.cells, strict=True)
            for seed_mean in compute_seed_means(cell, metric)
        ]
        if seed_points:
            artists += axes.plot(*np.transpose(seed_points), color=line.style["color"], **SEED_DOT)
        shifted += [((rank - (len(lines) - 1) / 2) * gap_pt, artist) for artist in artists]
    axes.autoscale_view()  # while the artists are still in the data's own coordinates
    for shift_pt, artist in shifted:
        shift = ScaledTranslation(shift_pt / 72, 0, axes.figure.dpi_scale_trans)
        artist.set_transform(axes.transData + shift)
