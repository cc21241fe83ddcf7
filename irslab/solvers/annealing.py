"""The annealing loop: block assignments alternate with continuous steps while a schedule cools.

The loop owns the rounds, the schedule and the rounding to a phase grid. An `AnnealingKernel`
supplies the steps for one kind of problem.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float
from torch import Tensor

from irslab.config.scenario import Surface
from irslab.physics.arrays import Arrays
from irslab.solvers.discrete import compute_min_smoothing, freeze_on_grid


@dataclass(frozen=True)
class CoolingSchedule:
    """The parameters of a run as functions of its progress, which goes from 0 to 1.

    Attributes:
        smoothing: The first and last phase-error variance, in rad^2, that a phase step assumes. It
            keeps a null from locking the phases early in the run.
        price: The first and last cost of a null, in nats for each rad^2 of phase change, that an
            assignment assumes. None if assignments do not anticipate nulls.
        noise: The initial standard deviation of the noise on assignment values, in bit/s/Hz.
        exploration_fraction: The progress at which that noise reaches zero.
        step_count: The number of continuous steps in the run.
        steps_per_round: The number of continuous steps after each assignment.
    """

    smoothing: tuple[float, float]
    price: tuple[float, float] | None
    noise: float
    exploration_fraction: float = 1.0
    step_count: int = 1
    steps_per_round: int = 1

    def list_rounds(self) -> list[list[float]]:
        """Return the progress of each step, grouped by round."""
        # Counted back from the end, so that a run of one step uses the final parameters.
        progress = np.linspace(1, 0, self.step_count)[::-1]
        round_count = math.ceil(self.step_count / self.steps_per_round)
        return [steps.tolist() for steps in np.array_split(progress, round_count)]

    def compute_smoothing(self, progress: float, surface: Surface) -> float:
        """Return the phase-error variance, including that of rounding to the surface's grid."""
        return compute_min_smoothing(surface) + _interpolate_geometric(self.smoothing, progress)

    def compute_price(self, progress: float) -> float | None:
        return None if self.price is None else _interpolate_geometric(self.price, progress)

    def compute_noise(self, progress: float) -> float:
        return self.noise * (1 - progress / self.exploration_fraction)


def _interpolate_geometric(endpoints: tuple[float, float], progress: float) -> float:
    return endpoints[0] * (endpoints[1] / endpoints[0]) ** progress


@dataclass(frozen=True)
class AnnealingState(Arrays):
    """The phases and their last change, both None if the phases are not optimised.

    Subclasses add the other variables of a kernel.
    """

    phases_rad: Float[Tensor, "S N"] | None
    velocity: Float[Tensor, "S N"] | None


class AnnealingKernel[State: AnnealingState, Schedule: CoolingSchedule, Channels](ABC):
    """The steps of a run on one batch of draws.

    `Channels` is whatever the steps of a round share. `progress` has one entry for each of the
    round's steps.
    """

    @property
    @abstractmethod
    def surface(self) -> Surface: ...

    @abstractmethod
    def compute_channels(self, state: State) -> Channels:
        """Return the effective channels at `state`, without rounding its phases to a grid."""

    @abstractmethod
    def assign_blocks(
        self,
        channels: Channels,
        state: State,
        schedule: Schedule,
        progress: list[float],
        rng: np.random.Generator,
    ) -> State:
        """Return `state` with the round's block assignment."""

    @abstractmethod
    def step_continuous(
        self,
        channels: Channels,
        state: State,
        schedule: Schedule,
        progress: list[float],
        is_free: Bool[Tensor, "S N"] | None,
    ) -> tuple[Channels, State]:
        """Update the continuous variables. Only the phases in `is_free`, if given, may change.

        Returns:
            The channels, which the next round reuses if the phases are fixed, and the new state.
        """

    @abstractmethod
    def finalize(self, state: State) -> State:
        """Return the feasible state that ends a run."""


def anneal[State: AnnealingState, Schedule: CoolingSchedule, Channels](
    kernel: AnnealingKernel[State, Schedule, Channels],
    state: State,
    schedule: Schedule,
    rng: np.random.Generator,
) -> State:
    """Return the result of one run from `state`.

    Quantised phases are continuous at first, and are then fixed on the grid a few at a time.
    """
    channels, is_free = None, None
    for progress in schedule.list_rounds():
        if kernel.surface.phase_bits and state.phases_rad is not None:
            assert state.velocity is not None
            phases_rad, is_free = freeze_on_grid(state.phases_rad, kernel.surface, progress[-1])
            state = replace(state, phases_rad=phases_rad, velocity=state.velocity * is_free)
        if channels is None or state.phases_rad is not None:
            channels = kernel.compute_channels(state)
        state = kernel.assign_blocks(channels, state, schedule, progress, rng)
        channels, state = kernel.step_continuous(channels, state, schedule, progress, is_free)
    return kernel.finalize(state)
