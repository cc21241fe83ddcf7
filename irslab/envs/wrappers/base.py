"""The interface between agents and the simulator, for environments and for trained policies."""

from abc import ABC, abstractmethod
from typing import Any

from jaxtyping import Float
from torch import Tensor

from irslab.envs.controller import Controller
from irslab.physics.report import Report
from irslab.physics.system import Decision, Outcome
from irslab.spec import AgentSpec


class Wrapper(ABC):
    """Pure functions of a `context` that the subclass defines. It never sees the true channels.

    The order of calls is `start`, and then repeatedly `observe`, `act`, and after the simulator's
    step `receive`.

    Attributes:
        spec: The shapes of the observations and the actions.
        episode_steps: The number of actions in an env's episode.
        has_memory: Whether `start` restores a context from `get_memory`. If not, a context is
            restored by repeating the episode's actions.
    """

    controller: Controller
    spec: AgentSpec
    episode_steps: int
    has_memory: bool

    @abstractmethod
    def start(self, report: Report, memory: Any = None) -> Any:
        """Return the context before an action on `report`. `memory` is None in the first slot."""

    @abstractmethod
    def observe(self, context: Any) -> Float[Tensor, "S V O"]:
        """Return the observations, as a new tensor."""

    @abstractmethod
    def act(self, context: Any, action: Float[Tensor, "S A D"]) -> Any:
        """Return the context after `action`."""

    @abstractmethod
    def receive(self, context: Any, report: Report, executed: Decision | None) -> Any:
        """Return the context once the simulator has executed a decision and sent `report`."""

    @abstractmethod
    def get_decision(self, context: Any) -> Decision | None:
        """Return the latest decision, or None if there is none yet."""

    def draft_decision(self, context: Any) -> Any:
        """Return the decision that earns the reward of the last action."""
        return self.get_decision(context)

    def get_known_outcome(self, context: Any) -> Outcome | None:
        """Return the outcome of `draft_decision` on the known channels, if `context` holds it."""
        return None

    def compute_prices(self, context: Any) -> Float[Tensor, "S A"] | None:
        """Return the cost of each agent's last action in units of its reward, if any."""
        return None

    def get_memory(self, context: Any) -> Any:
        """Return the pytree that `start` needs beside a report."""
        return None

    def count_actions(self, is_constant: bool) -> int:
        """Return the number of actions for one decision. `is_constant`: all of them are equal."""
        return 1

    def is_end_observable(self, context: Any) -> bool:
        """Return whether agents can tell an episode's last step from the one before.

        If not, episodes are truncated, and learners bootstrap through their end.
        """
        return False

    @property
    def state_size(self) -> int:
        return self.spec.num_views * self.spec.num_inputs

    def observe_global(self, context: Any) -> Float[Tensor, "S O"]:
        """Return the `state_size` values that a central critic may see."""
        return self.observe(context).flatten(1)
