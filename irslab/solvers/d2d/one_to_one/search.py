"""The multi-start search of one-to-one reuse: noisy reassignments and nulling steps.

Only the phases are searched. Blocks and powers follow from them exactly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import override

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.scenario import Surface
from irslab.physics.surface import draw_random_phases
from irslab.solvers.annealing import AnnealingState, CoolingSchedule, anneal
from irslab.solvers.assignment import solve_assignment
from irslab.solvers.d2d.one_to_one.active import (
    ActiveLinks,
    StepParameters,
    build_gradient_function,
)
from irslab.solvers.d2d.one_to_one.allocation import (
    SnrEstimate,
    assign_optimal_blocks,
    compute_expected_se,
    compute_reuse_gains,
)
from irslab.solvers.d2d.one_to_one.gains import Gains, build_signal_mask
from irslab.solvers.d2d.one_to_one.schemes import optimize_alternately
from irslab.solvers.multistart import (
    SMALL_SURFACE_ELEMENTS,
    ElitistPopulation,
    SearchBudget,
    SearchKernel,
    is_local_search_needed,
    search_multistart,
)
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.steering import CURVATURE_DAMPING, MOMENTUM


@dataclass(frozen=True, kw_only=True)
class OneToOneSchedule(CoolingSchedule):
    """A schedule of one-to-one reuse. With no `price`, each assignment is the optimal one.

    Attributes:
        full_power_fraction: The progress up to which all powers are at their limits, so that
            interference is nulled instead of being reduced by power control.
        momentum, damping: See `StepParameters`.
    """

    full_power_fraction: float
    momentum: float = MOMENTUM
    damping: float = CURVATURE_DAMPING


START_COUNT, GENERATION_COUNT, STEP_COUNT = 3, 3, 48  # at effort 1, which scales their product
SHORT_RUN_STEPS = 36  # a first generation with fewer steps uses `SHORT_SCHEDULE`
FIRST_SCHEDULE = OneToOneSchedule(
    smoothing=(3.0, 1e-5), price=(0.1, 6.0), noise=1.5, steps_per_round=2, full_power_fraction=0.75
)
REHEAT_SCHEDULE = replace(FIRST_SCHEDULE, smoothing=(0.01, 1e-5))
# Tuned on validation draws of `d2d` at two sizes.
SHORT_SCHEDULE = OneToOneSchedule(
    smoothing=(9.0, 1e-4),
    price=(0.46, 12.0),
    noise=1.1,
    steps_per_round=4,
    full_power_fraction=1.0,
    momentum=0.76,
    damping=0.54,
)
REFINEMENT_SCHEDULE = OneToOneSchedule(
    (1e-5, 1e-8), price=None, noise=0.0, step_count=14, steps_per_round=2, full_power_fraction=0.0
)
DEEP_NULL_SNR = 1e4  # the median reflected SNR above which searches at fixed blocks are added
DEEP_NULL_PRICE = 0.1
LOCAL_SEARCH_PASSES = 2


def search_phases(
    estimate: NetworkEstimate,
    initial_rad: Float[Tensor, "S N"],
    scenario: D2DScenario,
    rng: np.random.Generator,
    effort: float,
) -> Float[Tensor, "S N"]:
    """Return phases whose expected served SE is at least that of `initial_rad`.

    The first generation anneals random starts, and each later one reheats the best phases so far.
    The number of steps is proportional to `effort`.
    """
    kernel, budget = OneToOneKernel(estimate, scenario, initial_rad), _plan_budget(scenario, effort)
    return search_multistart(kernel, budget, scenario.draw_bytes, rng).phases_rad


def _plan_budget(scenario: D2DScenario, effort: float) -> SearchBudget[OneToOneSchedule]:
    run_count, growth = effort * START_COUNT * GENERATION_COUNT, effort ** (1 / 3)
    generation_count = max(1, min(int(run_count), round(GENERATION_COUNT * growth)))
    start_count = max(1, min(round(run_count / generation_count), round(START_COUNT * growth)))
    step_count = math.ceil(run_count * STEP_COUNT / (start_count * generation_count))
    first = SHORT_SCHEDULE if step_count < SHORT_RUN_STEPS else FIRST_SCHEDULE
    templates = [first] + [REHEAT_SCHEDULE] * (generation_count - 1)
    schedules = [replace(template, step_count=step_count) for template in templates]
    perturbations_per_step = min(1, (SMALL_SURFACE_ELEMENTS / scenario.num_elements) ** 2 / 2)
    perturbation_count = round(step_count * perturbations_per_step)
    return SearchBudget(
        start_count, schedules, perturbation_count if is_local_search_needed(scenario) else 0
    )


@dataclass(frozen=True)
class PhaseState(AnnealingState):
    """The phases and their velocity, and during a run the pairs' blocks."""

    phases_rad: Float[Tensor, "S N"]
    velocity: Float[Tensor, "S N"]
    block: Int[Tensor, "S M"] | None = None

    @classmethod
    def from_phases(cls, phases_rad: Float[Tensor, "S N"]) -> PhaseState:
        return cls(phases_rad, torch.zeros_like(phases_rad))


@dataclass(frozen=True)
class OneToOneKernel(SearchKernel[PhaseState, OneToOneSchedule, SnrEstimate]):
    """Assigns all blocks by matching, and steps the phases on the `ActiveLinks` alone."""

    estimate: NetworkEstimate
    scenario: D2DScenario
    initial_rad: Float[Tensor, "S N"]

    perturbed_element_count = 6

    @property
    @override
    def surface(self) -> Surface:
        return self.scenario.surface

    @cached_property
    def relaxed_surface(self) -> Surface:
        return self.surface.replace(phase_bits=None)

    @override
    def compute_channels(self, state: PhaseState) -> SnrEstimate:
        return SnrEstimate.from_estimate(self.estimate, state.phases_rad, self.relaxed_surface)

    @override
    def assign_blocks(
        self,
        channels: SnrEstimate,
        state: PhaseState,
        schedule: OneToOneSchedule,
        progress: list[float],
        rng: np.random.Generator,
    ) -> PhaseState:
        price = schedule.compute_price(progress[0])
        if price is None or (progress[0] > 0 and progress[-1] == 1):  # the last of several rounds
            return replace(state, block=assign_optimal_blocks(channels, self.scenario))
        noise = schedule.compute_noise(progress[0])
        return replace(state, block=self._assign_optimistically(channels, price, noise, rng))

    def _assign_optimistically(
        self, channels: SnrEstimate, price: float, noise: float, rng: np.random.Generator
    ) -> Int[Tensor, "S M"]:
        """Return the best blocks if interference can be nulled at a cost, with noisy values.

        A null takes a phase change of squared norm about `snr / reflected`, at `price` nats for
        each unit. A channel counts as the lesser of that cost and its interference.
        """
        snr, variance = channels.snr.matrix, self.estimate.variance
        squared_distance = (snr / self.estimate.reflected).nan_to_num()
        null_cost = (price * squared_distance).clamp_max(80).expm1()
        interference = torch.minimum(snr, (0 if variance is None else variance) + null_cost)
        optimistic = Gains(torch.where(build_signal_mask(snr), snr, interference))
        gains = compute_reuse_gains(channels._replace(snr=optimistic), self.scenario)
        jitter = torch.as_tensor(rng.standard_normal(gains.shape, np.float32), device=gains.device)
        return solve_assignment(gains.add(jitter, alpha=noise))

    @override
    def step_continuous(
        self,
        channels: SnrEstimate,
        state: PhaseState,
        schedule: OneToOneSchedule,
        progress: list[float],
        is_free: Tensor | None,
    ) -> tuple[SnrEstimate, PhaseState]:
        assert state.block is not None
        active = ActiveLinks.from_estimate(self.estimate, state.block)
        gradient = (
            active.compute_sum_se_gradient
            if progress[0] < schedule.full_power_fraction
            else build_gradient_function(partial(active.compute_served_se, scenario=self.scenario))
        )
        smoothings = (schedule.compute_smoothing(value, self.surface) for value in progress)
        steps = [StepParameters(value, schedule.momentum, schedule.damping) for value in smoothings]
        phases_rad, velocity = active.optimize_phases(
            state.phases_rad, state.velocity, gradient, self.relaxed_surface, steps, is_free
        )
        return channels, PhaseState(phases_rad, velocity, state.block)

    @override
    def finalize(self, state: PhaseState) -> PhaseState:
        if self.surface.phase_bits is None:
            return PhaseState.from_phases(state.phases_rad)
        return self._search_elements(state.phases_rad)

    def _search_elements(self, phases_rad: Float[Tensor, "S N"]) -> PhaseState:
        """Alternate the optimal assignment with a sweep of coordinate ascent."""
        for _ in range(LOCAL_SEARCH_PASSES):
            snr_estimate = SnrEstimate.from_estimate(self.estimate, phases_rad, self.surface)
            block = assign_optimal_blocks(snr_estimate, self.scenario)
            active = ActiveLinks.from_estimate(self.estimate, block)
            objective = partial(active.compute_served_se, scenario=self.scenario)
            phases_rad = active.search_grid(phases_rad, objective, self.surface, sweeps=1)
        return PhaseState.from_phases(phases_rad)

    @override
    def select_draws(self, draws: slice) -> OneToOneKernel:
        return OneToOneKernel(self.estimate[draws], self.scenario, self.initial_rad[draws])

    @override
    def repeat_draws(self, count: int) -> OneToOneKernel:
        repeat = partial(torch.repeat_interleave, repeats=count, dim=0)
        estimate = self.estimate.to_search_precision().map(repeat)
        return OneToOneKernel(estimate, self.scenario, repeat(self.initial_rad))

    @override
    def evaluate(self, state: PhaseState) -> Float[Tensor, " S"]:
        snr_estimate = SnrEstimate.from_estimate(self.estimate, state.phases_rad, self.surface)
        return compute_expected_se(snr_estimate, self.scenario)

    @override
    def create_population(self, start_count: int) -> ElitistPopulation[PhaseState]:
        return ElitistPopulation(self, start_count, PhaseState.from_phases(self.initial_rad))

    @override
    def draw_starts(self, schedule: OneToOneSchedule, rng: np.random.Generator) -> PhaseState:
        phases_rad = draw_random_phases(self.initial_rad.shape, rng, self.estimate.device)
        return PhaseState.from_phases(phases_rad.to(self.estimate.reflected.dtype))

    @override
    def search_locally(self, state: PhaseState, rng: np.random.Generator) -> PhaseState:
        return self._search_elements(state.phases_rad)

    @override
    def list_refinements(
        self, budget: SearchBudget[OneToOneSchedule], rng: np.random.Generator
    ) -> list[Callable[[PhaseState], PhaseState]]:
        refinements: list[Callable[[PhaseState], PhaseState]] = []
        if self.estimate.median_reflected_snr > DEEP_NULL_SNR:
            step_count = budget.schedules[0].step_count
            refinements.append(lambda state: self._optimize_deep_nulls(state, step_count, rng))
            refinements.append(lambda _: self._run_scheme_1())
        if len(budget.schedules) > 1:
            refinements.append(lambda state: anneal(self, state, REFINEMENT_SCHEDULE, rng))
        return refinements

    def _optimize_deep_nulls(
        self, state: PhaseState, step_count: int, rng: np.random.Generator
    ) -> PhaseState:
        """Fix optimistic blocks at full power, and null their interference down to the noise.

        Where reflections are far above the noise, a match gains only once its nulls are deep, and
        annealing drops it before then. This takes `step_count` steps for each 40 dB of depth.
        """
        block = self._assign_optimistically(self.compute_channels(state), DEEP_NULL_PRICE, 0, rng)
        active = ActiveLinks.from_estimate(self.estimate, block)
        decades = math.log10(self.estimate.median_reflected_snr)
        smoothings = np.logspace(0, -decades, math.ceil(step_count * decades / 4)).tolist()
        steps, gradient = map(StepParameters, smoothings), active.compute_sum_se_gradient
        phases_rad, _ = active.optimize_phases(
            state.phases_rad, state.velocity, gradient, self.relaxed_surface, steps
        )
        return PhaseState.from_phases(phases_rad)

    def _run_scheme_1(self) -> PhaseState:
        phases_rad, _ = optimize_alternately(self.estimate, self.initial_rad, self.scenario)
        return PhaseState.from_phases(phases_rad)
