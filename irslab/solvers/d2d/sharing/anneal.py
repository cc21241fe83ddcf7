"""One annealing round with shared blocks: moves of pairs, then steps of beams, powers and phases.

The search, the environments and the scheduler all build on these rounds.
"""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from irslab.solvers.annealing import CoolingSchedule
from irslab.solvers.d2d.sharing.blocks import count_moves_per_round, move_pairs
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.d2d.sharing.steps import (
    apply_phase_step,
    compute_phase_step,
    enforce_minimum_rates,
    update_beams,
    update_powers,
)

MOVE_FACTORS = 2.0, 0.3  # on `count_moves_per_round`, at the start and at the end of a run
FINAL_BEAM_STEPS, FINAL_POWER_STEPS = 3, 4  # the power steps follow each beam step


@dataclass(frozen=True)
class Schedule(CoolingSchedule):
    """A schedule with shared blocks. Moves become rarer, and stop at `exploration_fraction`.

    Attributes:
        nulls: The first and last number of channels that a phase step nulls for each element. It
            is interpolated linearly.
    """

    smoothing: tuple[float, float] = (0.14, 1e-4)
    price: tuple[float, float] = (0.1, 45.0)
    noise: float = 1.5
    exploration_fraction: float = 0.93
    nulls: tuple[float, float] = (0.3, 0.9)

    def move_pairs(
        self,
        channel: EffectiveChannel,
        state: SolverState,
        progress: float,
        rng: np.random.Generator,
        round_count: float = 1,
        share_random_numbers: bool = False,
    ) -> SolverState:
        """Return `state` after the moves of `round_count` rounds.

        The moves anticipate nulls unless `state.velocity` is None. With `share_random_numbers`,
        all draws use the same random numbers.
        """
        factor = np.interp(progress, (0, 1), MOVE_FACTORS)
        move_count = round(round_count * count_moves_per_round(channel.problem) * factor)
        if progress >= self.exploration_fraction or not move_count:
            return state
        price = None if state.velocity is None else self.compute_price(progress)
        noise = self.compute_noise(progress)
        return move_pairs(channel, state, rng, move_count, price, noise, share_random_numbers)

    def step_continuous(
        self,
        channel: EffectiveChannel,
        state: SolverState,
        progress: float,
        power_step_count: int,
        is_free: Tensor | None = None,
    ) -> SolverState:
        """Return `state` after a beam step, power steps, and a step of the phases in `is_free`."""
        smoothing = self.compute_smoothing(progress, channel.problem.scenario.surface)
        nulls = float(np.interp(progress, (0, 1), self.nulls))
        channel, state = update_beams_and_powers(channel, state, power_step_count, smoothing)
        step_rad = compute_phase_step(channel, state, smoothing, nulls, is_free)
        return apply_phase_step(state, step_rad)


def update_beams_and_powers(
    channel: EffectiveChannel, state: SolverState, power_step_count: int, smoothing: float = 0.0
) -> tuple[EffectiveChannel, SolverState]:
    """Return the channels and the state after new beams or combiners, and then the power steps."""
    channel = update_beams(channel, state, smoothing)
    return channel, update_powers(channel, replace(state, beams=channel.beams), power_step_count)


def finalize_state(problem: Problem, state: SolverState) -> SolverState:
    """Return `state` with refined beams and powers, at which every minimum rate holds."""
    channel = problem.compute_effective(state)
    for _ in range(FINAL_BEAM_STEPS):
        channel, state = update_beams_and_powers(channel, state, FINAL_POWER_STEPS)
    return enforce_minimum_rates(channel, state)
