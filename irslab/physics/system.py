"""The interface of a system: all that the rest of irslab knows of D2D, MISO or a user's own."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from jaxtyping import Bool, Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.scenario import Scenario
from irslab.errors import IrslabError
from irslab.physics.arrays import Arrays
from irslab.physics.links import Links
from irslab.physics.network import Network
from irslab.physics.online.queues import Packets, Queues
from irslab.physics.surface_model import PassiveSurface, SurfaceModel
from irslab.physics.variables import Variable, require

Channels = Any
"""A system's `Arrays` with a complex tensor for each of its scenario's arrays."""


@dataclass(frozen=True)
class Decision(Arrays):
    """What a method returns: a field for each of `System.variables`.

    Attributes:
        phases_rad: None without a surface.
        irs_on: False for the draws in which the surface reflects nothing. None is all True.
    """

    phases_rad: Float[Tensor, "S N"] | None
    irs_on: Bool[Tensor, " S"] | None = field(default=None, kw_only=True)


Method = Callable[[Any, Any, np.random.Generator], Decision]
"""`method(channels, scenario, rng)` returns a decision for the known channels of S draws."""


class Outcome(Protocol):
    """The result of a decision on the true channels. Rewards are functions of it."""

    def scores(self) -> dict[str, Float[Tensor, " S"]]:
        """Return the sum rates in bit/s/Hz by name, among them the scenario's `rate_score`."""

    def parts(self) -> Float[Tensor, "S A"]:
        """Return each agent's part of the score."""


class System(ABC):
    """A radio system in one scenario.

    Attributes:
        solvers: The `Method`s that users can name.
        schedulers: The `OnlineMethod`s that users can name.
    """

    channels_type: ClassVar[type[Arrays]]
    decision_type: ClassVar[type[Decision]]
    solvers: ClassVar[Mapping[str, Method]]
    schedulers: ClassVar[Mapping[str, Callable[..., Any]]] = {}

    def __init__(self, scenario: Any) -> None:
        self.scenario = scenario

    @abstractmethod
    def network(self, channels: Channels) -> Network:
        """Return the channels between antennas, scaled so that a gain is the SNR at power 1."""

    @abstractmethod
    def links(self, decision: Any) -> Links:
        """Return each link's block, power, beam and endpoints."""

    @abstractmethod
    def outcome(self, rates: Float[Tensor, "S L"], links: Links) -> Outcome:
        """Return the outcome of these rates, in bit/s/Hz."""

    @abstractmethod
    def metrics(self, outcome: Any, decision: Any) -> dict[str, Tensor]:
        """Return the result columns (S,) beside the scores, among them `transmit_power_w`."""

    @abstractmethod
    def controller(self, settings: EnvSettings) -> Any:
        """Return the `irslab.envs.controller.Controller` that maps actions to decisions."""

    @cached_property
    def surface_model(self) -> SurfaceModel:
        return PassiveSurface(self.scenario)

    def list_variables(self) -> Mapping[str, Variable]:
        """Return the decision's variables by field name, apart from the surface's."""
        return {name: Variable(shape) for name, shape in self.decision_shapes().items()}

    def decision_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return one draw's shape of each variable, as a short form of `list_variables`."""
        return {}

    def check(self, decision: Any) -> None:  # noqa: B027
        """Raise if `decision` breaks a constraint that its variables do not state."""

    @property
    def variables(self) -> Mapping[str, Variable]:
        return {**self.list_variables(), **self.surface_model.variables}

    def validate_decision(self, decision: Any, draw_count: int) -> None:
        """Raise an error that names the first constraint that `decision` breaks."""
        require(isinstance(decision, self.decision_type), f"is not a {self.decision_type.__name__}")
        variables = self.variables
        for name in decision.get_tensors().keys() - variables.keys():
            require(False, f"has {name}, which is not a variable of this scenario")
        for name, variable in variables.items():
            variable.validate(name, getattr(decision, name), draw_count)
        self.check(decision)

    def build_decision(self, parameters: Mapping[str, Tensor]) -> Decision:
        """Return a decision that satisfies its variables' constraints.

        Args:
            parameters: By variable, any real tensor (S, *parameter_shape). An optional variable
                may be left out.
        """
        values: dict[str, Any] = {
            name: variable.project(parameters[name])
            if name in parameters or not variable.is_optional
            else None
            for name, variable in self.variables.items()
        }
        return self.decision_type(**values)

    def rewards(self, settings: EnvSettings) -> Mapping[str, Callable[[Any, Any], Tensor]]:
        """Return the functions that `env.reward` can name, beside `served` and `objective`."""
        return {}

    def check_solver(self, name: str) -> None:  # noqa: B027
        """Raise, with the reason, if the solver `name` does not support the scenario."""

    def get_node_blocks(self, decision: Any) -> dict[str, Tensor]:
        """Return each node's block in the first draw, by the roles that choose one, for the map."""
        return {}

    def diagnose(self, channels: Channels) -> list[str]:
        """Return the sentences that `irslab check` prints about the scenario."""
        raise IrslabError(f"check: the system {self.scenario.system} has no diagnosis")

    def count_links(self, channels: Channels) -> int:
        """Return L; by default, the number of receive antennas."""
        return self.network(channels).direct.shape[-2]

    def get_user_rates(self, outcome: Any) -> Float[Tensor, "S U"]:
        """Return the rates whose means over an episode give its `jain_fairness`."""
        return outcome.parts()

    def agent_metrics(self, outcome: Any) -> dict[str, Float[Tensor, "S A"]]:
        """Return the entries of an env's infos that differ between agents."""
        return {}

    def mask_idle_links(self, decision: Any, is_idle: Bool[Tensor, "S Q"]) -> Decision:
        """With packet traffic: return `decision` with the transmitters of empty queues silent."""
        raise NotImplementedError

    def serve_queues(
        self, outcome: Any, queues: Queues, arrivals: Float[Tensor, "S Q"]
    ) -> tuple[Outcome, Queues, Packets]:
        """With packet traffic: return the outcome with its packets, the next queues, and counts."""
        raise NotImplementedError


def build_system(scenario: Scenario) -> System:
    """Return the `System` that `scenario.implementation` names."""
    return pkgutil.resolve_name(scenario.implementation)(scenario)
