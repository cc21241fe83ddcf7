"""The multi-start driver: batched annealing runs, iterated local search, and a final refinement.

For each chunk of draws, `search_multistart`

1. anneals all starts as one batch, in float32 where the SNRs allow it;
2. perturbs a few phases and searches locally, and keeps the result where it is better;
3. repeats both for each further generation;
4. selects each draw's best state, and refines it in float64.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, override

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.physics.surface import draw_random_phases
from irslab.solvers.annealing import AnnealingKernel, AnnealingState, CoolingSchedule, anneal
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.starts import select_best_arrays, select_best_candidates, split_into_chunks

SMALL_SURFACE_ELEMENTS = 12


@dataclass(frozen=True)
class SearchBudget[Schedule: CoolingSchedule]:
    """The work that a search spends on each draw.

    Attributes:
        start_count: The number of runs in a generation.
        schedules: One for each generation.
        perturbation_count: The number of perturbations that follow each generation.
    """

    start_count: int
    schedules: list[Schedule]
    perturbation_count: int


def is_local_search_needed(scenario: Scenario) -> bool:
    """Return whether gradient steps miss the optimum: with few elements, or quantised phases."""
    return bool(scenario.surface.phase_bits) or scenario.num_elements <= SMALL_SURFACE_ELEMENTS


class SearchKernel[State: AnnealingState, Schedule: CoolingSchedule, Channels](
    AnnealingKernel[State, Schedule, Channels]
):
    """An annealing kernel that `search_multistart` can run."""

    estimate: NetworkEstimate
    perturbed_element_count: ClassVar[int]
    """The mean number of elements that a perturbation gives new random phases."""

    @abstractmethod
    def select_draws(self, draws: slice) -> Self: ...

    @abstractmethod
    def repeat_draws(self, count: int) -> Self:
        """Return the kernel in search precision, with `count` consecutive copies of each draw."""

    @abstractmethod
    def evaluate(self, state: State) -> Float[Tensor, " S"]:
        """Return the objective to maximise."""

    @abstractmethod
    def create_population(self, start_count: int) -> Population[State]: ...

    @abstractmethod
    def draw_starts(self, schedule: Schedule, rng: np.random.Generator) -> State:
        """Return a random initial state for a run with `schedule`."""

    def finish_run(self, state: State) -> State:
        """Return the result of a start's annealing run as it enters the population."""
        return state

    @abstractmethod
    def search_locally(self, state: State, rng: np.random.Generator) -> State:
        """Return a local optimum near `state`, whose phases have just been perturbed."""

    @abstractmethod
    def list_refinements(
        self, budget: SearchBudget[Schedule], rng: np.random.Generator
    ) -> list[Callable[[State], State]]:
        """Return functions that each propose an alternative to the best state so far."""


class Incumbent[State: AnnealingState]:
    """The best `state` so far for each of a kernel's draws, and its `value`."""

    def __init__(self, kernel: SearchKernel[State, Any, Any], state: State) -> None:
        self.kernel, self.state, self.value = kernel, state, kernel.evaluate(state)

    def update(self, *candidates: State) -> State:
        """Keep and return each draw's best state. Ties go to the earlier one."""
        values = torch.stack([self.value, *map(self.kernel.evaluate, candidates)], 1)
        self.state = select_best_arrays([self.state, *candidates], values)
        self.value = select_best_candidates(values, values)[:, 0]
        return self.state


class Population[State: AnnealingState](ABC):
    """The selection rule among the starts, which run as the rows of `batch_kernel`."""

    def __init__(self, kernel: SearchKernel[State, Any, Any], start_count: int) -> None:
        self.kernel, self.start_count = kernel, start_count
        self.batch_kernel = kernel.repeat_draws(start_count)

    @abstractmethod
    def update(self, states: State) -> State:
        """Record one result for each start, and return the states from which they continue."""

    @abstractmethod
    def select_best(self) -> Incumbent[State]:
        """Return each draw's best state, in float64."""

    def _group_by_draw(self, tensor: Tensor) -> Tensor:
        return tensor.unflatten(0, (-1, self.start_count))


class IndependentPopulation[State: AnnealingState](Population[State]):
    """Each start continues from its own best state. Starts are compared only at the end."""

    _incumbent: Incumbent[State] | None = None

    @override
    def update(self, states: State) -> State:
        if self._incumbent is not None:
            return self._incumbent.update(states)
        self._incumbent = Incumbent(self.batch_kernel, states)
        return states

    @override
    def select_best(self) -> Incumbent[State]:
        assert self._incumbent is not None
        values = self._group_by_draw(self._incumbent.value)
        best = self._incumbent.state.map(
            lambda tensor: select_best_candidates(self._group_by_draw(tensor), values)[:, 0]
        )
        # A constraint that holds in float32 may not hold in float64.
        return Incumbent(self.kernel, self.kernel.finalize(best.double()))


class ElitistPopulation[State: AnnealingState](Population[State]):
    """All starts continue from their draw's best state, which is `initial` until one beats it."""

    def __init__(
        self, kernel: SearchKernel[State, Any, Any], start_count: int, initial: State
    ) -> None:
        super().__init__(kernel, start_count)
        self._incumbent = Incumbent(kernel, initial)

    @override
    def update(self, states: State) -> State:
        count, states = self.start_count, states.double()
        best = self._incumbent.update(*(states[start::count] for start in range(count)))
        if self.batch_kernel.estimate.reflected.dtype == torch.float32:
            best = best.to_single()
        return best.map(lambda tensor: tensor.repeat_interleave(count, 0))

    @override
    def select_best(self) -> Incumbent[State]:
        return self._incumbent


def search_multistart[State: AnnealingState, Schedule: CoolingSchedule](
    kernel: SearchKernel[State, Schedule, Any],
    budget: SearchBudget[Schedule],
    draw_bytes: int,
    rng: np.random.Generator,
) -> State:
    """Return the best state of each draw. `draw_bytes` is the working memory of one start."""
    chunks = split_into_chunks(len(kernel.estimate), budget.start_count * draw_bytes)
    results = [_search_chunk(kernel.select_draws(draws), budget, rng) for draws in chunks]
    return type(results[0]).cat(results)


def _search_chunk[State: AnnealingState, Schedule: CoolingSchedule](
    kernel: SearchKernel[State, Schedule, Any],
    budget: SearchBudget[Schedule],
    rng: np.random.Generator,
) -> State:
    population = kernel.create_population(budget.start_count)
    batch = population.batch_kernel
    states = batch.draw_starts(budget.schedules[0], rng)
    for schedule in budget.schedules:
        states = population.update(batch.finish_run(anneal(batch, states, schedule, rng)))
        for _ in range(budget.perturbation_count):
            perturbed = _perturb_phases(states, kernel.perturbed_element_count, rng)
            states = population.update(batch.search_locally(perturbed, rng))
    best = population.select_best()
    for refine in kernel.list_refinements(budget, rng):
        best.update(refine(best.state))
    return best.state


def _perturb_phases[State: AnnealingState](
    state: State, mean_count: int, rng: np.random.Generator
) -> State:
    """Return `state` with new random phases for `mean_count` elements on average."""
    assert state.phases_rad is not None
    shape, device = state.phases_rad.shape, state.device
    is_perturbed = torch.as_tensor(rng.random(shape), device=device) < mean_count / shape[1]
    random_rad = draw_random_phases(shape, rng, device).to(state.phases_rad)
    return replace(state, phases_rad=random_rad.where(is_perturbed, state.phases_rad))
