"""What a policy trained on, and for how long. Policies are seeds of one method if these agree."""

from collections.abc import Mapping
from typing import Any


def training_facts(
    settings: Mapping[str, Any], code: Mapping[str, str], steps_so_far: int | None = None
) -> dict[str, Any]:
    """From a training run's settings and its plug-ins' hashes, as its manifest has them.

    A policy of a run that has not spent its budget counts by its `steps_so_far`.
    """
    steps, minutes = (settings["budget"].get(key) for key in ("steps", "minutes"))
    if steps_so_far is not None:
        steps, minutes = steps_so_far, None
    elif steps is None and minutes is None:
        steps = settings["learner"]["anneal_steps"]
    files = settings["channels"] or {}
    return {
        "steps": steps,
        "minutes": minutes,
        "channels": files.get("train"),
        "validation_channels": files.get("validation"),
        "scenario": settings["scenario"],
        "mix": settings.get("mix", []),
        "code": "+".join(code[path][:8] for path in sorted(code)) or None,
    }
