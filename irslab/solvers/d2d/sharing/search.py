"""The multi-start search with shared blocks, over blocks, powers, beams and phases together."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import override

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.scenario import Surface
from irslab.physics.link import compute_power_ratio, compute_rate, power_gain
from irslab.physics.links import compute_interference_mask, compute_received_powers
from irslab.physics.surface import draw_random_phases
from irslab.solvers.annealing import anneal
from irslab.solvers.d2d.sharing.anneal import Schedule, finalize_state, update_beams_and_powers
from irslab.solvers.d2d.sharing.blocks import assign_round_robin
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.discrete import search_elementwise
from irslab.solvers.multistart import (
    SMALL_SURFACE_ELEMENTS,
    Incumbent,
    IndependentPopulation,
    SearchBudget,
    SearchKernel,
    is_local_search_needed,
    search_multistart,
)

START_COUNT, ROUND_COUNT = 2, 190  # at effort 1, on a scenario of `REFERENCE_SIZE` or more
REFERENCE_SIZE = 25 * 50  # links times elements; a smaller scenario gets more and shorter runs
MAX_SIZE_FACTOR = 6.0
FIXED_PHASE_STARTS, FIXED_PHASE_ROUNDS = 8, 40  # rounds with no phase step are cheap
WARMUP_FRACTION = 0.06  # of the rounds, whose moves are also made before the first phase step
LOCAL_SEARCH_SCHEDULE = Schedule(step_count=8)
PHASE_REFINEMENT_SCHEDULE = Schedule(
    smoothing=(1e-5, 1e-7), nulls=(0.9, 0.9), noise=0.0, exploration_fraction=0.0
)
BLOCK_REFINEMENT_SCHEDULE = Schedule(noise=0.0)


def search_state(problem: Problem, rng: np.random.Generator, effort: float = 1.0) -> SolverState:
    """Return the best state found, with a number of rounds that is proportional to `effort`.

    The state has no phases if the problem has no elements, as after `Problem.fix_phases`.
    """
    kernel = SharedBlockKernel(problem)
    budget = _plan_budget(problem.scenario, kernel.has_phases, effort)
    return search_multistart(kernel, budget, problem.scenario.draw_bytes, rng)


def _plan_budget(scenario: D2DScenario, has_phases: bool, effort: float) -> SearchBudget[Schedule]:
    base_starts, base_rounds = FIXED_PHASE_STARTS, FIXED_PHASE_ROUNDS
    if has_phases:
        size = (scenario.num_cus + scenario.num_pairs) * scenario.num_elements
        factor = min(max(1, REFERENCE_SIZE / size) ** 0.5, MAX_SIZE_FACTOR)
        base_starts, base_rounds = (
            round(START_COUNT * factor**1.2),
            round(ROUND_COUNT / factor**0.8),
        )
    start_count = max(1, round(base_starts * effort**0.5))
    round_count = math.ceil(effort * base_starts * base_rounds / start_count)
    perturbation_count = 0
    if has_phases and is_local_search_needed(scenario):
        fraction = min(1, SMALL_SURFACE_ELEMENTS / scenario.num_elements) ** 2
        perturbation_count = round(round_count * fraction / LOCAL_SEARCH_SCHEDULE.step_count)
    return SearchBudget(start_count, [Schedule(step_count=round_count)], perturbation_count)


class SharedBlockKernel(SearchKernel[SolverState, Schedule, EffectiveChannel]):
    """Moves a few pairs in each round, and takes one local step of each continuous variable."""

    perturbed_element_count = 3

    def __init__(self, problem: Problem) -> None:
        self.problem, self.estimate = problem, problem.estimate

    @property
    @override
    def surface(self) -> Surface:
        return self.problem.surface

    @property
    def has_phases(self) -> bool:
        return self.estimate.outbound.shape[-1] > 0

    @cached_property
    def relaxed_problem(self) -> Problem:
        return self.problem.relax_phases()

    @override
    def compute_channels(self, state: SolverState) -> EffectiveChannel:
        return self.relaxed_problem.compute_effective(state)

    @override
    def assign_blocks(
        self,
        channels: EffectiveChannel,
        state: SolverState,
        schedule: Schedule,
        progress: list[float],
        rng: np.random.Generator,
    ) -> SolverState:
        return schedule.move_pairs(channels, state, progress[0], rng)

    @override
    def step_continuous(
        self,
        channels: EffectiveChannel,
        state: SolverState,
        schedule: Schedule,
        progress: list[float],
        is_free: Tensor | None,
    ) -> tuple[EffectiveChannel, SolverState]:
        if state.phases_rad is None:
            return update_beams_and_powers(channels, state, 2)
        return channels, schedule.step_continuous(channels, state, progress[0], 1, is_free)

    @override
    def finalize(self, state: SolverState) -> SolverState:
        return finalize_state(self.problem, state)

    @override
    def select_draws(self, draws: slice) -> SharedBlockKernel:
        return SharedBlockKernel(self.problem[draws])

    @override
    def repeat_draws(self, count: int) -> SharedBlockKernel:
        draws = torch.arange(len(self.estimate)).repeat_interleave(count)
        return SharedBlockKernel(self.problem.to_search_precision()[draws])

    @override
    def evaluate(self, state: SolverState) -> Float[Tensor, " S"]:
        return self.problem.evaluate(state)

    @override
    def create_population(self, start_count: int) -> IndependentPopulation[SolverState]:
        return IndependentPopulation(self, start_count)

    @override
    def draw_starts(self, schedule: Schedule, rng: np.random.Generator) -> SolverState:
        problem, scenario, like = self.problem, self.problem.scenario, self.problem.weights
        rank = rng.permuted(np.tile(np.arange(scenario.num_pairs), (len(like), 1)), axis=1)
        block = assign_round_robin(torch.as_tensor(rank, device=like.device), scenario)
        if not self.has_phases:
            state = problem.create_state(None, block)
            return replace(state, power=state.power * like.new_tensor(rng.random(like.shape)) ** 2)
        phases_rad = draw_random_phases((len(like), scenario.num_elements), rng, like.device)
        state = problem.create_state(phases_rad.to(like), block)
        # Compatible pairs can be identified even at random phases, and moves are cheap.
        round_count = WARMUP_FRACTION * schedule.step_count
        return schedule.move_pairs(self.compute_channels(state), state, 0, rng, round_count)

    @override
    def finish_run(self, state: SolverState) -> SolverState:
        if self.has_phases and is_local_search_needed(self.problem.scenario):
            return self._search_elements(state)
        return state

    @override
    def search_locally(self, state: SolverState, rng: np.random.Generator) -> SolverState:
        return self._search_elements(self._anneal_at_phases(state, LOCAL_SEARCH_SCHEDULE, rng))

    @override
    def list_refinements(
        self, budget: SearchBudget[Schedule], rng: np.random.Generator
    ) -> list[Callable[[SolverState], SolverState]]:
        round_count = budget.schedules[0].step_count

        def refine_phases(state: SolverState) -> SolverState:
            schedule = replace(PHASE_REFINEMENT_SCHEDULE, step_count=1 + round_count // 14)
            return anneal(self, state, schedule, rng)

        def refine_blocks(state: SolverState) -> SolverState:
            schedule = replace(BLOCK_REFINEMENT_SCHEDULE, step_count=1 + round_count // 16)
            return self._anneal_at_phases(state.project_phases(self.surface), schedule, rng)

        if self.has_phases and self.surface.phase_bits is None:
            return [refine_phases, refine_blocks]
        return [refine_blocks]

    def _anneal_at_phases(
        self, state: SolverState, schedule: Schedule, rng: np.random.Generator
    ) -> SolverState:
        """Return `state` after a run that keeps its phases fixed."""
        kernel = SharedBlockKernel(self.problem.fix_phases(state.phases_rad))
        result = anneal(kernel, replace(state, phases_rad=None, velocity=None), schedule, rng)
        return replace(result, phases_rad=state.phases_rad, velocity=state.velocity)

    def _search_elements(self, state: SolverState) -> SolverState:
        """Return the better of `state` and a sweep of coordinate ascent at its beams and powers."""
        assert state.phases_rad is not None
        channel = self.problem.compute_effective(state)
        mask, power = compute_interference_mask(state.block)[:, None], state.power[:, None]
        weights = (self.problem.weights * state.dual_weight)[:, None]
        variance = 0 if channel.variance is None else channel.variance[:, None]

        def evaluate_trials(trials: Tensor) -> Tensor:
            powers = compute_received_powers(power_gain(trials) + variance, power, mask)
            return (weights * compute_rate(compute_power_ratio(*powers))).sum(-1)

        cascade = channel.build_network().compute_element_cascades
        phases_rad = search_elementwise(
            state.phases_rad, channel.amplitude, cascade, evaluate_trials, self.surface
        )
        return Incumbent(self, state).update(self.finalize(replace(state, phases_rad=phases_rad)))
