"""A controller observes the known channels, and maps the agents' actions to a decision."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.physics.report import Report
from irslab.physics.surface import compute_reflection, compute_reflection_slope
from irslab.physics.system import Channels, Decision, Outcome, System
from irslab.spec import INPUT_LIMIT, AgentSpec

COARSE_BINS = 4


class Controller(ABC):
    """Pure functions of a state that the subclass defines. Any action gives a feasible decision.

    A system implements `start`, `advance`, `features` and `decide`, with the shapes of `spec`.
    `progress` runs from 0, before the first action on a draw, to 1 after the last.

    Attributes:
        measured_parts: The names and sizes of the parts of `observe_measurements`.
    """

    agent_name = "agent"
    measured_parts: Mapping[str, int] = MappingProxyType({"measured_rate": 1})

    def __init__(self, system: System, settings: EnvSettings, spec: AgentSpec) -> None:
        self.system, self.scenario, self.settings = system, system.scenario, settings
        self.spec = replace(
            spec, levels=settings.levels if settings.actions == "discrete" else None
        )

    @abstractmethod
    def start(self, known: Channels) -> Any:
        """Return the state before the first action."""

    @abstractmethod
    def advance(self, state: Any, action: Float[Tensor, "S A D"], progress: float) -> Any:
        """Return the state after `action`, whose entries lie in [-1, 1]."""

    @abstractmethod
    def features(self, state: Any, progress: float) -> Float[Tensor, "S V O"]:
        """Return the observations. With `spec.bins`, the integer part of a value is its bin."""

    @abstractmethod
    def decide(self, state: Any) -> Decision:
        """Return the decision that `state` represents."""

    def draft_decision(self, state: Any) -> Decision:
        """Return the decision that earns the reward of a refinement slot.

        It may skip work of `decide` that only the final decision needs.
        """
        return self.decide(state)

    def get_known_outcome(self, state: Any) -> Outcome | None:
        """Return the outcome of `draft_decision` on the known channels, if `state` holds it."""
        return None

    def observe_global(self, state: Any) -> Float[Tensor, "S O"] | None:
        """Return the `state_size` values for a central critic, or None for all observations."""
        return None

    @property
    def state_size(self) -> int:
        return self.spec.num_views * self.spec.num_inputs

    @property
    def is_memoryless(self) -> bool:
        """Whether the decision depends on the last action alone."""
        return False

    def resume(self, report: Report, carried: Any) -> Any:
        """Online: return the state before a slot's action. `carried` is None in the first slot."""
        return self.start(report.predict_channels())

    def carried(self, state: Any) -> Any:
        """Online: return the pytree that the next slot resumes from, such as the phases."""
        return None

    def compute_prices(self, state: Any) -> Float[Tensor, "S A"] | None:
        """Online: return the cost of each agent's action in units of its reward, if any."""
        return None

    def observe_measurements(
        self, state: Any, rates: Float[Tensor, "S L"]
    ) -> Float[Tensor, "S A X"]:
        """Online: return each agent's `measured_parts`, from the links' true rates in bit/s/Hz.

        By default the last A links are the agents', and each observes its own rate.
        """
        return rates[:, -self.spec.num_agents :, None] / 10

    def decode_levels(self, action: Tensor) -> Tensor:
        """Return `action` in [-1, 1]. Level l of L becomes `2 l / (L - 1) - 1`."""
        if self.spec.levels:
            action = action * (2 / (self.spec.levels - 1)) - 1
        return action.clamp(-1, 1)

    def clip_features(self, features: Tensor) -> Tensor:
        """Return a copy of `features` within the observation space."""
        if self.spec.bins:
            return features.floor().clamp(0, self.spec.bins - 1)
        return features.clamp(-INPUT_LIMIT, INPUT_LIMIT)

    def compute_slope(self, phases_rad: Tensor) -> Tensor:
        """Return the derivative of each reflection by its phase, for the step of `beams`."""
        surface = self.scenario.surface
        coefficients = compute_reflection(phases_rad, surface)
        if not self.settings.amplitude_slope:
            return 1j * coefficients
        return compute_reflection_slope(phases_rad, coefficients, surface)

    def to_phases(self, action: Tensor) -> Tensor:
        """Map [-1, 1] to [0, 2 pi] radians. L levels become the L multiples of `2 pi / L`."""
        levels = self.spec.levels
        return (action + 1) * (math.pi * (levels - 1) / levels if levels else math.pi)


def select_observation(
    spec: AgentSpec, settings: EnvSettings, state: Mapping[str, int], coarse: Mapping[str, int]
) -> AgentSpec:
    """Return the spec of `settings.observation`.

    Args:
        spec: That of the local observation.
        state: The names and sizes of the parts of the observation `state`.
        coarse: Likewise for `coarse`.
    """
    if settings.observation == "state":
        return replace(spec.with_parts(state), one_view=True)
    if settings.observation == "none":
        return replace(spec.with_parts({"zero": 1}), one_view=True)
    if settings.observation == "coarse":
        return replace(spec.with_parts(coarse), bins=COARSE_BINS)
    return spec


def declare_scalars(names: str) -> dict[str, int]:
    """Return observation parts of size 1, from their space-separated `names`."""
    return dict.fromkeys(names.split(), 1)


def fill_like(template: Tensor, value: Tensor | float) -> Tensor:
    """As `torch.full_like`; `value` may be a tensor, as `progress` is in a compiled step."""
    if isinstance(value, Tensor):
        return value.expand_as(template)
    return torch.full_like(template, value)


def flatten_state(parts: list[Tensor]) -> Float[Tensor, "S O"]:
    """Concatenate tensors (S, ...) into one observation, within `INPUT_LIMIT`."""
    return torch.cat([part.flatten(1) for part in parts], 1).clamp(-INPUT_LIMIT, INPUT_LIMIT)


def log_scale(ratio: Tensor) -> Tensor:
    """Return a power ratio as a network input: 0 at 0 dB, 1 at 20 dB, and floored at -40 dB."""
    return (ratio + 1e-4).log10_().div_(2)
