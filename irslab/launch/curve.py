"""A run's learning curve: how far it has got, and how to say so."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from irslab.config.experiment import Experiment
from irslab.results.manifest import CURVE, DRAWS
from irslab.results.tables import read_table
from irslab.storage.directory import Directory

Row = dict[str, Any]

SCORE = "best_validation_score"
MIXED = "mix_validation_score"
CONSTANT = "constant_validation_score"
NOTICE = "notice"  # in the first row that a resumed run yields: a line for the user


def spent_share(experiment: Experiment, row: Row) -> float:
    """Of the budget. Training ends at 1."""
    return max(row["steps"] / experiment.step_limit, row["seconds"] / experiment.time_limit_s)


def describe_row(experiment: Experiment, row: Row) -> str:
    """`row` is one that training yields: the curve's, with `best_step` and `CONSTANT`."""
    text = experiment.scenario.score_text
    return (
        f"{min(spent_share(experiment, row), 1):4.0%}  {row['steps']:>9,} steps  "
        f"{row['seconds']:4.0f} s  validation {text(row['validation_score'], False)}, "
        f"best {text(row[SCORE])}{describe_learning(experiment, row)}"
    )


def describe_learning(experiment: Experiment, row: Row) -> str:
    """What stands beside a validation score, as far as it is known."""
    text, constant = experiment.scenario.score_text, row.get(CONSTANT)
    notes = [] if constant is None else [f"best constant action {text(constant, False)}"]
    notes += ["never beat its start"] if row["steps"] and row.get("best_step") == 0 else []
    return f" ({'; '.join(notes)})" if notes else ""


def read_curve(folder: Directory) -> list[Row]:
    return read_table(folder, CURVE).to_pylist() if folder.has(CURVE) else []


def is_finished(experiment: Experiment, folder: Directory) -> bool:
    curve = read_curve(folder) if folder.has(DRAWS) else []
    return bool(curve) and spent_share(experiment, curve[-1]) >= 1


def means_on_test(folder: Directory) -> Row:
    """The mean of each measure over the test draws."""
    table = read_table(folder, DRAWS)
    measures = (field.name for field in table.schema if pa.types.is_floating(field.type))
    return {name: pc.mean(table[name]).as_py() for name in measures}
