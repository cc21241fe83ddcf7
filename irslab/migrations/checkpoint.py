"""The state in `checkpoint.pt`."""

import numpy as np
import torch

from irslab.migrations.released import Values


def migrate_checkpoint(state: Values) -> Values:
    """Convert `state` to format 3 in place, and return it."""
    if (version := state["format_version"]) == 3:
        return state
    snapshot = state["algorithm"]
    if version == 1:
        _upgrade_format_1(snapshot)
    for env_state in _list_env_states(snapshot):
        # An online episode has no estimator state, so it restarts. A static one has its actions.
        env_state |= {"slot": 0, "tensors": [], "actions": env_state.get("actions", [])}
    progress = state["progress"]
    best_row = next(r for r in progress["curve"] if r["validation_score"] == progress["best_score"])
    progress["best_step"] = best_row["steps"]
    progress["selection_score"] = None  # so the best weights are validated by the current rules
    return state | {"format_version": 3}


def _list_env_states(snapshot: Values) -> list[Values]:
    """A stock algorithm stores none."""
    runners = [snapshot.get("runner"), *snapshot.get("remote_runners", {}).values()]
    return [runner["env"] for runner in runners if runner]


def _upgrade_format_1(snapshot: Values) -> None:
    if (buffer := snapshot["learner"].pop("buffer", None)) is not None:
        row_count = len(buffer["columns"][0]) if buffer["columns"] else 0
        all_rows = {"kept": torch.ones(row_count, dtype=torch.bool), "stride": 0}
        snapshot["learner"]["buffers"] = [buffer | all_rows]
    for env_state in _list_env_states(snapshot):
        env_state["rng"] = np.random.default_rng(0).bit_generator.state  # no reward used one
    local_state = snapshot["runner"]["env"]
    snapshot["best_score"] = local_state.get("best_score", -np.inf)
    snapshot["best"] = local_state.get("best")
