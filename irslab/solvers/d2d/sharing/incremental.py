"""The per-slot steps with shared blocks."""

from dataclasses import replace
from typing import override

import numpy as np
import torch
from torch import Tensor

from irslab.physics.links import Links
from irslab.solvers.d2d.incremental import SCHEDULE, IncrementalSolver, compute_expected_channel
from irslab.solvers.d2d.sharing.anneal import update_beams_and_powers
from irslab.solvers.d2d.sharing.blocks import assign_round_robin
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.d2d.sharing.steps import enforce_minimum_rates
from irslab.solvers.network_estimate import NetworkEstimate

MOVE_ROUNDS, POWER_STEPS, FEASIBILITY_STEPS = 2, 2, 3  # in each slot


class SharedBlockIncrementalSolver(IncrementalSolver):
    """Spreads one noise-free annealing run over the slots of an episode."""

    is_memoryless = False

    @override
    def create_initial_blocks(self, problem: Problem) -> Tensor:
        rank = torch.arange(self.scenario.num_pairs, device=problem.weights.device)
        return assign_round_robin(rank.expand(len(problem.weights), -1), self.scenario)

    @override
    def reassign_blocks(
        self,
        problem: Problem,
        state: SolverState,
        observed: EffectiveChannel,
        progress: float,
        slot: int,
    ) -> SolverState:
        channel, velocity = compute_expected_channel(problem, state, observed), state.velocity
        if self.settings.irs_action != "rates":  # no other action leads to the anticipated nulls
            state = replace(state, velocity=None)
        rng = np.random.default_rng(round(1e6 * progress) + slot)
        slot_start = progress - 1 / self.settings.slots
        state = SCHEDULE.move_pairs(
            channel, state, slot_start, rng, MOVE_ROUNDS, share_random_numbers=True
        )
        return replace(state, velocity=velocity)

    @override
    def update_allocation(
        self, problem: Problem, state: SolverState, observed: EffectiveChannel
    ) -> tuple[SolverState, EffectiveChannel]:
        channel = compute_expected_channel(problem, state, observed)
        channel, state = update_beams_and_powers(channel, state, POWER_STEPS)
        state = enforce_minimum_rates(channel, state, FEASIBILITY_STEPS)
        return state, observed.with_state(state)

    @override
    def finalize_links(self, estimate: NetworkEstimate, state: SolverState) -> Links:
        channel = Problem.from_estimate(estimate, self.scenario).compute_effective(state)
        return enforce_minimum_rates(channel, state).build_links(self.scenario)
