"""Learning curves pooled over seeds, and the trials of a search."""

import numpy as np
import pandas as pd

from irslab.analysis.annotations import annotate_run, set_score_attributes
from irslab.analysis.grouping import By, Cell, cells, require_one_metric, resolve
from irslab.analysis.learned import learning_note
from irslab.analysis.loading import Results
from irslab.analysis.runs import Run, is_incidental

MAX_POINTS = 500


def logged(run: Run, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps at which `column` has a value, and those values."""
    values = run.curve.get(column, np.empty(0))
    known = np.isfinite(values)
    return run.curve.get("steps", np.empty(0))[known], values[known]


def has_logged(run: Run, column: str) -> bool:
    return bool(len(logged(run, column)[0]))


def curve_cells(results: Results, column: str, by: By = ()) -> list[Cell]:
    runs = [run for run in results.records if has_logged(run, column)]
    pooled_runs = cells(runs, resolve(results.records, by))
    require_one_metric(runs, "score" if "reward" in column else column)
    return pooled_runs


def pooled_curve(cell: Cell, column: str) -> dict[str, np.ndarray]:
    """The mean, lowest and highest value at each step, over the runs that have got that far."""
    curves = [logged(run, column) for run in cell.runs if has_logged(run, column)]
    steps = np.unique(np.concatenate([steps for steps, _ in curves]))
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MAX_POINTS)).round().astype(int)]
    values = np.array([np.interp(steps, *curve, left=np.nan, right=np.nan) for curve in curves])
    return {
        "steps": steps,
        column: np.nanmean(values, axis=0),
        "min": np.nanmin(values, axis=0),
        "max": np.nanmax(values, axis=0),
        "runs": np.isfinite(values).sum(axis=0),
    }


def learning_curves(
    results: Results, column: str = "validation_score", by: By = ()
) -> pd.DataFrame:
    """A column of the curves against steps: its mean, `min` and `max` over `runs` runs.

    `constant` is the best constant action's validation score.
    """
    return pd.DataFrame(
        cell.columns
        | row
        | {"constant": np.mean([run.constant_validation for run in cell.runs])}
        | annotate_run(cell.first, ["score"])
        for cell in curve_cells(results, column, by)
        for row in pd.DataFrame(pooled_curve(cell, column)).to_dict("records")
    )


def trial_runs(results: Results) -> list[Run]:
    """The training runs that a study chose settings for, best validation score first."""
    runs = [run for run in results.records if run.point and has_logged(run, "validation_score")]
    return sorted(
        runs, key=lambda run: (run.sign * best_validation(run), bool(run.draws)), reverse=True
    )


def best_validation(run: Run) -> float:
    """That of the weights which were kept."""
    return float(run.curve["best_validation_score"][-1])


def searched(runs: list[Run]) -> list[str]:
    return list(dict.fromkeys(key for run in runs for key in run.point if not is_incidental(key)))


def trials(results: Results) -> pd.DataFrame:
    """A row for each trial of a search, best first. Scores are on the validation draws."""
    runs = trial_runs(results)
    keys = searched(runs)
    cells(runs, keys)  # refuses to rank trials of different scenarios
    table = pd.DataFrame(
        {"trial": run.folder.path.rpartition("/")[2]}
        | {key: run.point.get(key) for key in keys}
        | {
            "best_validation": best_validation(run),
            "constant": run.constant_validation,
            "untrained": run.curve["validation_score"][0],
            "note": learning_note([run]) or None,
            "steps": run.curve["steps"][-1],
            "seconds": run.curve["seconds"][-1],
            "tested": bool(run.draws),
        }
        | {
            key: run.settings.get(key)
            for key in ("protocol", "env.allocation", "learner.algorithm")
        }
        | annotate_run(run, ["score"])
        for run in runs
    )
    set_score_attributes(table, runs)
    return table
