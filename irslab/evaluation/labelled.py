"""A method with the metadata that its evaluation stores."""

from dataclasses import dataclass, field
from typing import Any

from irslab.physics.system import Method


@dataclass(frozen=True)
class LabelledMethod:
    """A method, with its table columns and the settings that identify it.

    Attributes:
        name: The value of the column `method`.
        decide: The method.
        labels: Columns that are constant over the draws, such as `protocol`.
        baselines: Baseline methods, scored on the same draws. Each key names a score column.
        settings: The method's entries in the manifest.
        plugins: The import paths of the user code that the method runs.
        curve: The learning curve of an externally trained method, by column.
        decision_ms: The time of a decision that was computed before the evaluation.
        is_built_in: If so, it has no side effects, and can be run again for timing.
    """

    name: str
    decide: Method
    labels: dict[str, Any] = field(default_factory=lambda: {"protocol": "solver"})
    baselines: dict[str, Method] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    plugins: tuple[str, ...] = ()
    curve: dict[str, Any] | None = None
    decision_ms: float | None = None
    is_built_in: bool = False
