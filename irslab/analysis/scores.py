"""What a run's metrics mean: which are weighted, what range they have, and which are the score."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from irslab.analysis.runs import OBJECTIVE, OBJECTIVE_CODE, Run

# Columns of draws and learning curves that hold the score, of the method or of a baseline.
SCORE_COLUMNS = (
    "score",
    "constant_score",
    "untrained_score",
    "validation_score",
    "best_validation_score",
    "mix_validation_score",
)
WEIGHTED_METRICS = {
    "scenario.cu_weights": ("served_se", "sum_se", "energy_efficiency", "cu_se"),
    "scenario.pair_weights": ("served_se", "sum_se", "energy_efficiency", "d2d_se", "lost_share"),
    "scenario.user_weights": ("sum_se", "energy_efficiency"),
}


class ValueRange(NamedTuple):
    minimum: float = -math.inf
    maximum: float = math.inf


UNBOUNDED, NON_NEGATIVE, UNIT_INTERVAL = ValueRange(), ValueRange(0.0), ValueRange(0.0, 1.0)
FRACTION_METRICS = ("lost_share", "outage", "constant_outage", "jain_fairness")
NON_NEGATIVE_METRICS = ("energy_efficiency", "admitted_pairs")
NON_NEGATIVE_SUFFIXES = ("_se", "_w", "_ms")


def resolve_metric(metric: str, run: Run) -> str:
    """Return the name of the run's score if `metric` is one of `SCORE_COLUMNS`, else `metric`."""
    return run.score_name if metric in SCORE_COLUMNS else metric


def is_weighted(metric: str, run: Run) -> bool:
    """Return whether weights other than 1 enter `metric` in this run."""
    metric = resolve_metric(metric, run)
    if metric == "lost_share" and run.is_outdated:  # it counted every packet alike
        return False
    return any(
        metric in metrics and any(weight != 1 for weight in run.settings.get(key) or ())
        for key, metrics in WEIGHTED_METRICS.items()
    )


def get_metric_key(metric: str, run: Run) -> Hashable:
    """Return a key that is equal for runs in which `metric` is the same quantity."""
    name = resolve_metric(metric, run)
    if name == "objective":
        return name, run.settings.get(OBJECTIVE), run.settings.get(OBJECTIVE_CODE)
    return name, is_weighted(name, run)


def get_metric_range(metric: str, run: Run) -> ValueRange:
    """Return the values that `metric` can take. A custom objective or metric is unbounded."""
    name = resolve_metric(metric, run)
    if name in FRACTION_METRICS:
        return UNIT_INTERVAL
    is_rate_score = name == run.score_name != "objective"
    is_count = name.startswith("packets_")
    if is_rate_score or is_count or name in NON_NEGATIVE_METRICS:
        return NON_NEGATIVE
    return NON_NEGATIVE if name.endswith(NON_NEGATIVE_SUFFIXES) else UNBOUNDED


def get_difference_range(run: Run) -> ValueRange:
    """Return the values that the difference of two of the run's scores can take."""
    minimum, maximum = get_metric_range("score", run)
    return ValueRange(minimum - maximum, maximum - minimum)
