"""How much an experiment runs: its budget, and a search or a sweep."""

from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator, model_validator

from irslab.config.base import Settings
from irslab.config.scenario import Count

MAX_RUNS = 10_000

Values = Annotated[list[Any], Field(min_length=1)]


class Budget(Settings):
    """Training ends at whichever is reached first. With neither, it ends when annealing does."""

    steps: Count | None = None
    minutes: PositiveFloat | None = None
    label: str | None = None


class Range(Settings):
    """Exactly one of the three."""

    uniform: tuple[float, float] | None = None
    log_uniform: tuple[PositiveFloat, PositiveFloat] | None = None
    choice: Values | None = None

    @property
    def corners(self) -> list[Any]:
        return list(self.uniform or self.log_uniform or self.choice or ())

    def contains(self, value: object) -> bool:
        if self.choice is not None:
            return value in self.choice
        return isinstance(value, int | float) and self.corners[0] <= value <= self.corners[1]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("give one of uniform, log_uniform and choice")
        if self.choice is None and self.corners[0] >= self.corners[1]:
            raise ValueError("give the lower end first")
        return self


class Search(Settings):
    """Optuna proposes the trials. ASHA stops the weaker half after a quarter of the budget, and
    again after half of it.
    """

    space: Annotated[dict[str, Range], Field(min_length=1)]
    trials: Annotated[Count, Field(le=MAX_RUNS)] = 16
    early_stopping: bool = True

    @field_validator("space")
    @classmethod
    def _keep_the_task_fixed(cls, space: dict[str, Range]) -> dict[str, Range]:
        for key in space:
            if not key.startswith(("learner.", "env.")):
                raise ValueError(f"{key}: a search varies only learner and env settings; sweep it")
        return space


class Sweep(Settings):
    """Every method at every combination of `values`; a learner once for each seed.

    A key may name several settings, with commas between them, which then move together. A method
    is a solver's or an algorithm's name, or a mapping with a `name` and either a `solver` (and its
    `effort`) or changes to the experiment.

    With `train_once`, a learner trains on a mix of all the scenarios, and is scored in each.
    """

    values: dict[str, Values] = Field(default_factory=dict)
    methods: Annotated[list[Any], Field(min_length=1)] | None = None
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None
    train_once: bool = False

    @field_validator("values")
    @classmethod
    def _refuse_seed(cls, values: dict[str, list[Any]]) -> dict[str, list[Any]]:
        if "seed" in values:
            raise ValueError("list training seeds under sweep.seeds")
        return values
