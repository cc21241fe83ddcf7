"""Learning curves."""

from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from irslab.analysis import curves
from irslab.analysis.canvas import RC, finish, panels
from irslab.analysis.figures.parts import (
    SEED_LINE,
    curve_label,
    describe_seed_lines,
    draw_level,
    is_score_label,
    steps_axis,
    without,
)
from irslab.analysis.grouping import By, Cell, partition, pooled, require_one_metric, resolve
from irslab.analysis.learned import constant_cells
from irslab.analysis.lines import legend_of, lines_of
from irslab.analysis.loading import Results
from irslab.analysis.statistics import scored_cells
from irslab.analysis.styles import Style


@rc_context(RC)
def learning(
    results: Results,
    y: str | Sequence[str] = "validation_score",
    by: By = (),
    *,
    log_x: bool = False,
    title: str = "",
) -> Figure:
    """Columns of the learning curves against steps, with a panel for each unit.

    Solvers are level lines where the axis is the score. Beside its running mean, the reward is
    faint.
    """
    columns = [y] if isinstance(y, str) else list(y)
    trained = curves.curve_cells(results, columns[0], by)
    require_one_metric(results.records, "score")
    runs = [run for cell in trained for run in cell.runs] or results.records
    labels = partition(columns, lambda column: curve_label(column, runs))
    solvers = Results([run for run in results.records if not run.is_learned])
    keys = [
        key
        for key in resolve(results.records, by)
        if any(key in run.settings for run in solvers.records)
    ]
    levels = [*scored_cells(solvers, keys), *constant_cells(list(map(_for_any_learner, trained)))]
    levels = levels if any(map(is_score_label, labels)) else []
    lines, note = lines_of([*trained, *levels])
    figure, all_axes = panels(len(labels))
    for axes, (label, shared) in zip(all_axes, labels.items(), strict=True):
        steps_axis(axes, label, log_x)
        for rank, line in enumerate(lines):
            (cell,) = line.cells
            if cell.first.is_learned:
                _draw_curves(axes, cell, shared, line.style, rank / len(lines))
            elif is_score_label(label):
                draw_level(axes, pooled(cell, "score").mean(), line.style)
    notes = [
        "bands: range over runs" if any(cell.runs[1:] for cell in trained) else "",
        describe_seed_lines(trained),
        "level lines: test draws" if levels else "",
        "faint: instant reward" if {"reward", "running_mean_reward"} <= set(columns) else "",
        "lines: running mean" if "running_mean_reward" in columns else "",
        note,
    ]
    return finish(figure, results.records, title, legend_of(lines), notes)


def _draw_curves(axes: Axes, cell: Cell, columns: list[str], style: Style, phase: float) -> None:
    for column in columns:
        if not any(curves.has_logged(run, column) for run in cell.runs):
            continue
        curve = curves.pooled_curve(cell, column)
        steps, color = curve["steps"], style["color"]
        if column == "reward" and "running_mean_reward" in columns:
            axes.plot(steps, curve[column], color=color, alpha=0.4, linewidth=0.5)
        else:
            every = max(1, len(steps) // 6)
            axes.plot(steps, curve[column], markevery=(int(phase * every), every), **style)
            axes.fill_between(steps, curve["min"], curve["max"], color=color, alpha=0.15, lw=0)
            for seed_cell in cell.split_by_training_seed():
                if any(curves.has_logged(run, column) for run in seed_cell.runs):
                    seed_curve = curves.pooled_curve(seed_cell, column)
                    axes.plot(seed_curve["steps"], seed_curve[column], color=color, **SEED_LINE)


def _for_any_learner(cell: Cell) -> Cell:
    return without(cell, [key for key in cell.group if key.startswith("learner.")])
