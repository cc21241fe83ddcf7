"""What an evaluation is asked for. Checking it needs no torch, so a fault is found at once."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from irslab.config.base import FieldError, Settings, nest
from irslab.config.experiment import DrawCount, Name, ScenarioSection
from irslab.config.files import ScenarioSource, reject_secrets_in_settings, scenario_data
from irslab.config.scenario import Scenario
from irslab.config.unused import refuse_unused

Effort = Annotated[float, Field(gt=0, le=1000)]


class Evaluation(Settings):
    """With `channels`, the file's sizes and draws are used. `seed` seeds draws and method.

    `training_seed` says that a user's own method was trained, and with which seed, and `curve` is
    its learning curve: a table or its file. `env` holds the settings of the environment in which an
    `act` was trained, or that environment. `trust` names the modules that a stored run may import.
    """

    scenario: ScenarioSection | None = None
    channels: str | Path | None = None
    arrays: dict[str, str] = Field(default_factory=dict)
    draws: DrawCount | None = None
    seed: NonNegativeInt = 0
    training_seed: NonNegativeInt | None = None
    curve: Any = None
    env: Any = None
    trust: tuple[str, ...] = ()
    effort: Effort | None = None
    name: Name | None = None
    device: str = "cpu"

    @classmethod
    def of(cls, scenario: ScenarioSource | None = None, **options: Any) -> Self:
        reject_secrets_in_settings(options)
        section = None if scenario is None else nest(scenario_data(scenario))
        asked = cls.parse(options | {"scenario": section})
        if asked.channels is None and not isinstance(scenario, Scenario):
            refuse_unused([({"scenario": section}, asked)])
        return asked

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.arrays and self.channels is None:
            raise FieldError(
                "arrays", "these name the arrays of a channel file or folder, and none is given"
            )
        if self.curve is not None and self.training_seed is None:
            raise FieldError("curve", "a method that was trained needs its training_seed too")
        return self
