"""Build a result table, with the columns that say how its numbers were obtained."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from irslab.analysis.grouping import Cell, pooled
from irslab.analysis.labels import metric_label
from irslab.analysis.learned import learning_columns
from irslab.analysis.runs import TRAITS, Run, draw_ids
from irslab.analysis.scores import ValueRange, is_weighted, resolve_metric

# Values of the column `interval`.
ONE_SEED_INTERVAL = "over test draws alone (one training seed)"
SEVERAL_SEEDS_INTERVAL = "over seeds and test draws"
# A value of the column `draws_note`.
OTHER_DRAWS = "scored on other test draws"


def build_table(
    rows: Mapping[Cell, Mapping[str, Any]],
    metrics: Sequence[str] = ("score",),
    ranges: Mapping[str, ValueRange] | None = None,
) -> pd.DataFrame:
    """Return a row for each cell: its keys, its numbers from `rows`, and its annotations.

    `metrics` are the columns of the draws that the numbers come from. `ranges` bounds the
    table's columns that have intervals. A learned result always has its baselines and its traits.
    """
    runs = [cell.first for cell in rows]
    has_learner = not all(run.is_solver for run in runs)
    traits = [*TRAITS, *{"trained_on"} & {key for run in runs for key in run.traits}]
    records = []
    for cell, row in rows.items():
        record = cell.columns | dict(row)
        if has_learner:
            record |= learning_columns(cell) | {key: cell.first.traits.get(key) for key in traits}
        records.append(record | annotate_cell(cell, metrics))
    table = pd.DataFrame(records)
    set_score_attributes(table, runs)
    table.attrs["ranges"] = dict(ranges or {})
    return table


def set_score_attributes(table: pd.DataFrame, runs: Sequence[Run]) -> None:
    """Store in `table.attrs` the score's label, its sign, and whether it is weighted."""
    table.attrs = {
        "score": metric_label("score", runs),
        "sign": runs[0].sign if runs else 1,
        "is_weighted": any(is_weighted("score", run) for run in runs),
    }


def annotate_cell(cell: Cell, metrics: Iterable[str]) -> dict[str, Any]:
    """Return those of the columns `weighted`, `outdated` and `draws_note` that apply to `cell`."""
    columns = annotate_run(cell.first, metrics)
    if cell.has_other_draws:
        columns["draws_note"] = OTHER_DRAWS
    elif cell.unrestricted_runs is not None:
        common_count, scored_count = len(draw_ids(cell.runs)), len(draw_ids(cell.all_runs))
        if common_count < scored_count:
            columns["draws_note"] = f"the {common_count} of {scored_count} test draws in common"
    return columns


def annotate_run(run: Run, metrics: Iterable[str]) -> dict[str, Any]:
    """Return `weighted`, the names of the weighted `metrics`, and `outdated`, where they apply."""
    names = dict.fromkeys(resolve_metric(metric, run) for metric in metrics)
    weighted_names = ", ".join(name for name in names if is_weighted(name, run))
    columns = {"weighted": weighted_names, "outdated": run.is_outdated}
    return {key: value for key, value in columns.items() if value}


def describe_interval(*cells: Cell) -> dict[str, str]:
    """Return the column `interval` for an estimate from these cells, if any of them learned."""
    if any(cell.has_one_training_seed for cell in cells):
        return {"interval": ONE_SEED_INTERVAL}
    is_learned = any(cell.first.is_learned for cell in cells)
    return {"interval": SEVERAL_SEEDS_INTERVAL} if is_learned else {}


def compute_outage_column(
    cell: Cell, metric: str = "score", name: str = "outage"
) -> dict[str, float]:
    """Return the mean outage as the column `name`, if `metric` is the share of packets lost.

    A scheduler can lose fewer packets at the expense of the cellular users.
    """
    is_lost_share = resolve_metric(metric, cell.first) == "lost_share"
    return {name: pooled(cell, "outage").mean()} if is_lost_share else {}
