"""Externally trained agents, whose only interface is `act(observations)`."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, override

import torch
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.plugins import parameters_of
from irslab.errors import IrslabError
from irslab.evaluation.agents import Actor, Agents
from irslab.physics.objective import validate_tensor
from irslab.spec import AgentSpec


def is_act(method: object) -> bool:
    """Return whether `method` has an `act`, or is a callable with one required argument."""
    if hasattr(method, "act") or not callable(method):
        return hasattr(method, "act")
    required_count = sum(
        parameter.kind <= Parameter.POSITIONAL_OR_KEYWORD and parameter.default is Parameter.empty
        for parameter in parameters_of(getattr(method, "forward", method)).values()
    )
    return required_count == 1


@dataclass(frozen=True)
class ExternalAgents(Agents):
    """A user's `act` as a method.

    Attributes:
        name: The method's name in error messages.
        act: Maps an array (draws, agents, inputs) to an array (draws, agents, entries).
        env: The env settings that it was trained with.
        reset: Clears the state of a stateful `act`. It is called before each batch of episodes.
    """

    name: str
    act: Callable[[Any], Any]
    env: EnvSettings
    reset: Callable[[], object] | None = None

    @override
    def build_actor(self, spec: AgentSpec, device: torch.device) -> Actor:
        def select_action(observation: Tensor, has_started: bool | None) -> tuple[Tensor, bool]:
            if self.reset is not None and not has_started:
                self.reset()
            observations = observation.expand(-1, spec.num_agents, -1).numpy(force=True).copy()
            action = self._validate_action(self.act(observations), len(observations), spec)
            return action.to(device), True

        return select_action

    def _validate_action(self, output: object, num_draws: int, spec: AgentSpec) -> Tensor:
        """Return `output` as a tensor (draws, agents, entries).

        Two adjacent axes may be merged in `output`, as a single-agent learner returns them.
        """
        num_agents, num_actions = spec.num_agents, spec.num_actions
        source, shape = f"method: {self.name}", (num_draws, num_agents, num_actions)
        merged_shapes = (num_draws * num_agents, num_actions), (num_draws, num_agents * num_actions)
        expected = f"{shape}, for (draws, agents, entries)"
        action = validate_tensor(output, source, expected).float()
        if action.shape not in (shape, *merged_shapes):
            raise IrslabError(f"{source} returned the shape {tuple(action.shape)}, not {expected}")
        if spec.levels and not torch.isin(action, torch.arange(spec.levels).to(action)).all():
            raise IrslabError(f"{source} must return whole numbers from 0 to {spec.levels - 1}")
        return action.reshape(shape)
