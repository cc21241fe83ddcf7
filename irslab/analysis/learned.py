"""What stands beside every learned result: its best constant action, and whether it learned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from irslab.analysis.grouping import Cell, differing, merit, partition, pooled, select
from irslab.analysis.labels import ABSENT, describe
from irslab.analysis.runs import ALLOCATION, IRS_ACTION, IRS_STEPS, OUTDATED, POWER_ACTION, Run

CONSTANT = "best constant action"
CONTROLLER = (ALLOCATION, IRS_ACTION, IRS_STEPS, POWER_ACTION, "env.slots")
NEVER_LEARNED = "never beat its start"


def has_constant(cell: Cell) -> bool:
    return all("constant_score" in run.draws for run in cell.runs)


def learning_note(runs: Sequence[Run]) -> str:
    """Says so if the best weights of any of the runs are the untrained ones."""
    stuck = sum(run.never_beat_its_start for run in runs)
    if stuck in (0, len(runs)):
        return NEVER_LEARNED if stuck else ""
    return f"{stuck} of {len(runs)} runs never beat their start"


def learning_columns(cell: Cell) -> dict[str, Any]:
    has_outage = "constant_outage" in cell.first.draws
    return {
        "constant": pooled(cell, "constant_score").mean(),
        **({"constant_outage": pooled(cell, "constant_outage").mean()} if has_outage else {}),
        "untrained": pooled(cell, "untrained_score").mean(),
        "note": learning_note(cell.runs) or None,
    }


def constant_cells(cells: Sequence[Cell]) -> list[Cell]:
    """The best constant actions of these cells' policies, as methods of their own.

    Policies that act through the same controller share one: the best of theirs.
    """
    learned = [cell for cell in cells if has_constant(cell)]
    places = partition(
        learned, lambda cell: (*cell.group.values(), cell.first.is_outdated, cell.has_other_draws)
    ).values()
    keys = differing([_controller(cell.first) for cell in own] for own in places)
    found = []
    for own in places:
        for variant, alike in partition(
            own,
            lambda cell: describe({key: _controller(cell.first).get(key, ABSENT) for key in keys}),
        ).items():
            best = max(alike, key=lambda cell: merit(cell, "constant_score"))
            label = ", ".join(filter(None, [variant, OUTDATED * best.first.is_outdated]))
            runs = list(map(_as_constant, best.runs))
            found.append(replace(best, name=CONSTANT, variant=label, runs=runs))
    return found


def _controller(run: Run) -> dict[str, Any]:
    """Phases that are set outright are the same however many slots there are."""
    is_outright = run.settings.get("env.irs_action") == "elements"
    return select(run, CONTROLLER[: 2 if is_outright else None])


def _as_constant(run: Run) -> Run:
    scores = run.draws["constant_score"]
    draws = {"score": scores, run.score_name: scores, "decision_ms": np.full(len(scores), np.nan)}
    return replace(run, settings=run.settings | {"protocol": "own method"}, draws=draws, curve={})
