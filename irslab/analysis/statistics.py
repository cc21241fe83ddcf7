"""Tables of statistics over test draws, with a row for each method and each value of `by`.

Every function rejects runs whose scenarios differ, unless `by` tells those scenarios apart, and
runs whose scores are different quantities. Methods that are compared use their common draws.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from irslab.analysis import bootstrap
from irslab.analysis.annotations import (
    annotate_cell,
    build_table,
    compute_outage_column,
    describe_interval,
)
from irslab.analysis.common_draws import (
    get_comparison_key,
    has_draws_of_all_seeds,
    restrict_cell,
    restrict_to_common_draws,
)
from irslab.analysis.grouping import (
    By,
    Cell,
    cells,
    merit,
    partition,
    pooled,
    require_one_metric,
    resolve,
)
from irslab.analysis.labels import METRICS
from irslab.analysis.learned import has_constant
from irslab.analysis.loading import Results
from irslab.analysis.runs import draw_ids
from irslab.analysis.sampling import Sample
from irslab.analysis.scores import (
    NON_NEGATIVE,
    ValueRange,
    get_difference_range,
    get_metric_range,
)
from irslab.config.base import suggestion
from irslab.errors import IrslabError

Statistic = Literal["mean", "iqm"]

TIME_METRICS = ("decision_ms", "one_draw_ms")
UNDEFINED = bootstrap.Interval(np.nan, np.nan, np.nan)


class Comparison(NamedTuple):
    """A method against a reference, on the draws that both were scored on."""

    method: Cell
    reference: Cell

    @property
    def samples(self) -> tuple[Sample, Sample]:
        return Sample.of(self.method.runs), Sample.of(self.reference.runs)

    def estimate_difference(self) -> bootstrap.Interval:
        return bootstrap.difference(*self.samples).clip(*get_difference_range(self.method.first))

    def estimate_share(self) -> bootstrap.Interval:
        return bootstrap.ratio(*self.samples).clip(*NON_NEGATIVE)


def scored_cells(results: Results, by: By = (), metric: str = "score") -> list[Cell]:
    """Return the finished runs that measured `metric`, pooled over seeds, on common draws."""
    runs = [run for run in results.finished if metric in run.draws]
    if results.finished and not runs:
        raise IrslabError(
            f"no run has the column {metric!r}" + suggestion(metric, results.finished[0].draws)
        )
    pooled_runs = cells(runs, resolve(results.records, by))
    require_one_metric(runs, metric)
    return restrict_to_common_draws(pooled_runs)


def estimate(
    cell: Cell, metric: str = "score", statistic: Statistic = "mean"
) -> bootstrap.Interval:
    """Return the `statistic` of `metric`, with its 95% interval clipped to the metric's range."""
    if statistic not in bootstrap.STATISTICS:
        raise IrslabError(
            f"unknown statistic {statistic!r}" + suggestion(statistic, bootstrap.STATISTICS)
        )
    interval = bootstrap.STATISTICS[statistic](Sample.of(cell.runs, metric))
    return interval.clip(*get_metric_range(metric, cell.first))


def summary(results: Results, by: By = ()) -> pd.DataFrame:
    """Return the mean score with its 95% interval, and the time per decision, batched and alone.

    `share` is the share of the best solver's score on the same draws. Unless the score is positive
    and more is better, it is NaN, and the column `difference` is the score less that solver's.
    """
    all_cells = scored_cells(results, by)
    comparisons, has_shares = dict(_compare(all_cells, None)), _has_ratio_scale(all_cells)
    rows = {}
    for cell in all_cells:
        relative_score = {"share": np.nan}
        if (comparison := comparisons.get(cell)) is not None:
            if has_shares:
                relative_score["share"] = comparison.estimate_share().value
            if np.isnan(relative_score["share"]):
                relative_score["difference"] = comparison.estimate_difference().value
        rows[cell] = (
            _to_columns("score", estimate(cell))
            | compute_outage_column(cell)
            | relative_score
            | {metric: pooled(cell, metric).mean() for metric in TIME_METRICS}
            | _count_samples(cell)
        )
    return build_table(rows, ranges=_get_ranges(all_cells, "score", "score"))


def estimates(
    results: Results, metric: str = "score", by: By = (), statistic: Statistic = "mean"
) -> pd.DataFrame:
    """Return the mean or interquartile mean of any column of the draws, with its 95% interval."""
    rows = {
        cell: _to_columns(metric, estimate(cell, metric, statistic))
        | compute_outage_column(cell, metric)
        | _count_samples(cell)
        for cell in scored_cells(results, by, metric)
    }
    return build_table(rows, [metric], _get_ranges(list(rows), metric, metric))


def details(results: Results, by: By = ()) -> pd.DataFrame:
    """Return the score's interquartile mean, and the mean of each other standard metric."""
    all_cells = scored_cells(results, by)
    metrics = [
        metric
        for metric in METRICS
        if metric not in TIME_METRICS and any(metric in cell.first.draws for cell in all_cells)
    ]
    if "lost_share" in metrics:
        metrics.sort(key=lambda metric: metric not in ("lost_share", "outage"))
    rows = {
        cell: _to_columns("iqm", estimate(cell, statistic="iqm"))
        | {metric: pooled(cell, metric).mean() for metric in metrics}
        | describe_interval(cell)
        for cell in all_cells
    }
    return build_table(rows, metrics, _get_ranges(all_cells, "iqm", "score"))


def paired(results: Results, reference: str | None = None, by: By = ()) -> pd.DataFrame:
    """Return each method's score less, and over, that of `reference`, on the same draws.

    The default reference is each scenario's best solver. A method is left out unless each of its
    seeds shares some draw with the reference. Shares are NaN where `summary` has none.
    """
    all_cells = scored_cells(results, by)
    labels = dict.fromkeys(cell.label for cell in all_cells)
    if reference is not None and reference not in {*labels, *(cell.name for cell in all_cells)}:
        raise IrslabError(f"no method is called {reference!r}" + suggestion(reference, labels))
    has_shares, rows, ranges = _has_ratio_scale(all_cells), {}, {"share": NON_NEGATIVE}
    for _, comparison in _compare(all_cells, reference, include_reference=False):
        share = comparison.estimate_share() if has_shares else UNDEFINED
        rows[comparison.method] = (
            {"reference": comparison.reference.label}
            | _to_columns("difference", comparison.estimate_difference())
            | compute_outage_column(comparison.method)
            | compute_outage_column(comparison.reference, name="reference_outage")
            | _to_columns("share", share, prefix="share_")
            | {"draws": len(draw_ids(comparison.method.runs))}
            | describe_interval(*comparison)
        )
        ranges["difference"] = get_difference_range(comparison.method.first)
    return build_table(rows, ranges=ranges)


def gains(results: Results, by: By = ()) -> pd.DataFrame:
    """Return how much better each policy scores than its best constant action."""
    rows, ranges = {}, {}
    for cell in filter(has_constant, scored_cells(results, by)):
        score, constant = (Sample.of(cell.runs, key) for key in ("score", "constant_score"))
        draw_gains = cell.first.sign * (score.values - constant.values)
        ranges["gain"] = get_difference_range(cell.first)
        gain = bootstrap.mean(replace(score, values=draw_gains)).clip(*ranges["gain"])
        rows[cell] = (
            {"score": score.values.mean()}
            | compute_outage_column(cell)
            | _to_columns("gain", gain)
            | _count_samples(cell)
        )
    return build_table(rows, ranges=ranges)


def cdf(results: Results, metric: str = "score", by: By = (), points: int = 200) -> pd.DataFrame:
    """Return the empirical distribution of `metric` over draws and seeds, at up to `points`."""
    rows = []
    for cell in scored_cells(results, by, metric):
        annotations = compute_outage_column(cell, metric) | annotate_cell(cell, [metric])
        rows += [
            cell.columns | {metric: value, "probability": probability} | annotations
            for value, probability in zip(*distribution(cell, metric, points), strict=True)
        ]
    return pd.DataFrame(rows)


def distribution(cell: Cell, metric: str, points: int) -> tuple[np.ndarray, np.ndarray]:
    ranked = np.sort(pooled(cell, metric))
    steps = np.unique(np.quantile(ranked, np.linspace(0, 1, points), method="nearest"))
    return steps, np.searchsorted(ranked, steps, side="right") / len(ranked)


def _has_ratio_scale(all_cells: Sequence[Cell]) -> bool:
    """Return whether shares are defined: more is better, and no draw has a negative score."""
    runs = (run for cell in all_cells for run in cell.runs)
    return all(run.sign > 0 and (run.draws["score"] >= 0).all() for run in runs)


def _compare(
    all_cells: Sequence[Cell], reference_name: str | None, include_reference: bool = True
) -> Iterator[tuple[Cell, Comparison]]:
    """Yield each cell that shares draws with its reference in every seed, with that comparison."""
    for comparable_cells in partition(all_cells, get_comparison_key).values():
        if (reference := _select_reference(comparable_cells, reference_name)) is None:
            continue
        # A cell on other draws may still share some with those that the reference had at first.
        full_reference = replace(reference, runs=reference.all_runs)
        reference_ids = draw_ids(full_reference.runs)
        for cell in comparable_cells:
            if cell is reference and not include_reference:
                continue
            if not (cell.has_other_draws or reference.has_other_draws):
                yield cell, Comparison(cell, reference)
            elif has_draws_of_all_seeds(reference_ids, cell):
                method = restrict_cell(cell, reference_ids)
                yield cell, Comparison(method, restrict_cell(full_reference, draw_ids(method.runs)))


def _select_reference(comparable_cells: Sequence[Cell], name: str | None) -> Cell | None:
    """Return the cell with this label or name; without a name, the best solver."""
    if name is None:
        solvers = (cell for cell in comparable_cells if cell.first.is_solver)
        return max(solvers, key=lambda cell: (not cell.has_other_draws, merit(cell)), default=None)
    matches = [cell for cell in comparable_cells if cell.label == name]
    matches = matches or [cell for cell in comparable_cells if cell.name == name]
    if len(matches) > 1:
        raise IrslabError(f"{name!r} has several results in one scenario; pick one with `where`")
    return matches[0] if matches else None


def _to_columns(name: str, interval: bootstrap.Interval, prefix: str = "") -> dict[str, Any]:
    return {name: interval.value, f"{prefix}low": interval.low, f"{prefix}high": interval.high}


def _count_samples(cell: Cell) -> dict[str, Any]:
    counts = {"seeds": len(cell.runs_by_seed), "draws": len(draw_ids(cell.runs))}
    return counts | describe_interval(cell)


def _get_ranges(all_cells: Sequence[Cell], column: str, metric: str) -> dict[str, ValueRange]:
    return {column: get_metric_range(metric, all_cells[0].first)} if all_cells else {}
