"""What agents see, do and are paid."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from irslab.config.base import FieldError, Settings, Unused
from irslab.config.plugins import import_paths, name_or_import_path
from irslab.config.scenario import Count, Scenario
from irslab.config.unused import refuse_unused

REWARDS = ("served", "objective", "shortfall", "qos")
OBSERVATIONS = ("local", "interference", "state", "coarse", "none")


class EnvSettings(Settings):
    presets: ClassVar = {
        "paper": {"irs_action": "elements", "observation": "state", "reward": "shortfall"},
        "miso-paper": {"irs_action": "elements", "observation": "state", "slots": 100},
        "per-channel": {"irs_action": "elements", "observation": "none", "slots": 32},
    }

    irs_action: Literal["beams", "elements", "rates"] = "beams"
    irs_steps: Annotated[Count, Field(le=1000)] = 1
    amplitude_slope: bool = True
    allocation: Literal["agents", "solver"] = "agents"
    power_action: Literal["share", "protected"] = "share"
    observation: Annotated[str, name_or_import_path("observation", OBSERVATIONS)] = "local"
    actions: Literal["continuous", "discrete"] = "continuous"
    levels: Annotated[int, Field(ge=2, le=256)] = 5
    slots: Annotated[Count, Field(le=100_000)] = 8
    history: Annotated[Count, Field(le=64)] = 1

    reward: Annotated[str, name_or_import_path("reward", REWARDS)] = "served"
    reward_scope: Literal["team", "agent"] = "team"
    reward_gain: bool = False
    prices: bool = False
    cu_penalty: NonNegativeFloat = 10.0
    d2d_penalty: NonNegativeFloat = 10.0

    @model_validator(mode="after")
    def _check_history(self) -> Self:
        if self.history > 1 and self.observation == "coarse":
            raise FieldError("history", "a table of 'coarse' observations has no room for one")
        return self

    @classmethod
    def of(cls, scenario: Scenario, typed: Mapping[str, Any]) -> Self:
        """The `typed` settings over the scenario's defaults, outside an experiment."""
        parsed = cls.parse(({} if "preset" in typed else scenario.env_defaults) | dict(typed))
        refuse_unused([(typed, parsed)], parsed.unused_in(scenario))
        return parsed

    @property
    def plugins(self) -> list[str]:
        return import_paths([self.observation, self.reward])

    def unused_in(self, scenario: Scenario) -> Iterator[Unused]:
        """The settings that this kind of scenario leaves without effect."""
        if not scenario.holds_auction(self):
            yield Unused("prices", "prices", "packets, one pair a block, and allocation 'solver'")
        has_beam_step = self.irs_action == "beams" and scenario.num_elements > 0
        if not has_beam_step or scenario.surface.min_amplitude == 1:
            yield Unused("amplitude_slope", "irs_action", "'beams', and min_amplitude below 1")
        if not scenario.sets_cu_powers(self):
            yield Unused("power_action", "allocation", "D2D with CUs, and allocation 'agents'")
        if not scenario.steers_in_steps(self):
            yield Unused("irs_steps", "irs_action", "D2D pairs that bid on 'rates', and an IRS")
        if scenario.is_online:
            for key in ("slots", "reward_gain"):
                yield Unused(key, key, "a frozen draw, with no time.slots")
        else:
            yield Unused("history", "history", "an online scenario, with time.slots")

    def unused(self) -> Iterator[Unused]:
        if self.actions != "discrete":
            yield Unused("levels", "actions", "discrete actions")
        if self.reward != "shortfall":
            for key in ("cu_penalty", "d2d_penalty"):
                yield Unused(key, "reward", "'reward: shortfall'")
