"""The methods of one scenario, and its cell."""

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from irslab.analysis.canvas import RC, finish, panels, plain
from irslab.analysis.cell_map import draw_cell
from irslab.analysis.figures.parts import (
    SEED_DOT,
    SEED_LINE,
    compute_seed_means,
    describe_intervals,
    describe_seed_lines,
    error_bars,
    markers,
    scored,
)
from irslab.analysis.grouping import By, Cell, merit, pooled
from irslab.analysis.labels import (
    metric_label,
)
from irslab.analysis.learned import CONSTANT
from irslab.analysis.lines import legend_of, lines_of
from irslab.analysis.loading import Results
from irslab.analysis.runs import Run
from irslab.analysis.statistics import distribution, scored_cells
from irslab.analysis.styles import Style
from irslab.results.manifest import LAYOUT
from irslab.results.tables import read_table

SEED_ROW_OFFSET = 0.28  # the seeds' dots lie this fraction of a row below the mean
HOLLOW: Style = {"color": "0.4", "fillstyle": "none", "linestyle": "none", "markersize": 6.5}
UNLEARNED: dict[str, tuple[str, Style]] = {
    "constant_score": (CONSTANT.capitalize(), HOLLOW | {"marker": "s"}),
    "untrained_score": ("Before training", HOLLOW | {"marker": "o"}),
}


@rc_context(RC)
def cdf(results: Results, by: By = (), *, metric: str = "score", title: str = "") -> Figure:
    """The distribution of `metric` over test draws and seeds."""
    cells = scored(results, by, metric)
    lines, note = lines_of(cells)
    figure, (axes,) = panels()
    for line in lines:
        values, probability = _compute_cdf_steps(line.cells[0], metric)
        marked = slice(1 + len(values) // 10, None, max(1, len(values) // 5))
        axes.plot(values, probability, drawstyle="steps-post", markevery=marked, **line.style)
        for seed_cell in line.cells[0].split_by_training_seed():
            steps = _compute_cdf_steps(seed_cell, metric)
            axes.plot(*steps, drawstyle="steps-post", color=line.style["color"], **SEED_LINE)
    axes.set(xlabel=metric_label(metric, results.records), ylabel="Cumulative probability")
    return finish(
        figure, results.records, title, legend_of(lines), [describe_seed_lines(cells), note]
    )


def _compute_cdf_steps(cell: Cell, metric: str) -> tuple[np.ndarray, np.ndarray]:
    values, probability = distribution(cell, metric, points=200)
    return np.r_[values[0], values], np.r_[0, probability]


@rc_context(RC)
def comparison(results: Results, by: By = (), *, metric: str = "score", title: str = "") -> Figure:
    """Each method's mean and interval, the best on top. A policy has beside it the scores of its
    best constant action and of its untrained self.
    """
    found = scored_cells(results, by, metric)
    lines, note = lines_of(sorted(found, key=lambda cell: -merit(cell, metric)))
    lines.sort(key=lambda line: merit(line.cells[0], metric))
    labels = [plain(line.label, 26, max_lines=5) for line in lines]
    rows = max((label.count("\n") + 1 for label in labels), default=1)
    figure, (axes,) = panels(height_in=0.7 + len(lines) * (0.08 + 0.11 * rows))
    legend = {}
    for row, line in enumerate(lines):
        mean, error = error_bars(line.cells, metric)
        axes.errorbar(mean, [row], xerr=error, capsize=2, **markers(line.style))
        if seed_means := compute_seed_means(line.cells[0], metric):
            seed_rows = [row - SEED_ROW_OFFSET] * len(seed_means)
            axes.plot(seed_means, seed_rows, color=line.style["color"], **SEED_DOT)
        for column, (label, style) in UNLEARNED.items() if metric == "score" else ():
            if np.isfinite(level := pooled(line.cells[0], column).mean()):
                axes.plot(level, row, **style)
                legend[label] = style
    axes.set_yticks(range(len(lines)), labels)
    axes.set_ylim(-0.6, len(lines) - 0.4)
    axes.set_xlabel(metric_label(metric, results.records), loc="right")
    return finish(
        figure, results.records, title, list(legend.items()), [describe_intervals(found), note]
    )


@rc_context(RC)
def quality_against_time(results: Results, by: By = (), *, title: str = "") -> Figure:
    """Each method's mean score against its mean time per decision."""
    cells = scored(results, by)
    lines, note = lines_of(cells)
    figure, (axes,) = panels()
    legend = []
    for line in lines:
        mean, error = error_bars(line.cells)
        time_ms = pooled(line.cells[0], "decision_ms").mean()
        if np.isfinite(time_ms):
            style = markers(line.style)
            axes.errorbar([time_ms], mean, yerr=error, elinewidth=0.6, **style)
        else:
            style = line.style | {"marker": ""}
            axes.axhline(mean[0], **style)
        if seed_means := compute_seed_means(line.cells[0]):
            seed_times_ms = compute_seed_means(line.cells[0], "decision_ms")
            axes.plot(seed_times_ms, seed_means, color=style["color"], **SEED_DOT)
        legend.append((line.label, style))
    times_ms = np.array([pooled(line.cells[0], "decision_ms").mean() for line in lines])
    if lines and np.nanmax(times_ms) > 10 * np.nanmin(times_ms):
        axes.set_xscale("log")
    axes.set_xlabel(metric_label("decision_ms", results.records))
    axes.set_ylabel(metric_label("score", results.records))
    return finish(figure, results.records, title, legend, [describe_intervals(cells), note])


@rc_context(RC)
def cell_map(run: Run) -> Figure:
    """The cell of a run's first test draw, with the blocks that its method chose."""
    figure, (axes,) = panels(height_in=3.6)
    nodes = read_table(run.folder, LAYOUT).to_pandas()
    draw_cell(axes, (nodes[nodes["slot"] == 0] if "slot" in nodes else nodes).to_dict("list"))
    return finish(figure, [run], f"First test draw: {run.name}")
