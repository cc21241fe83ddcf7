"""The annealing loop and the multi-start driver, on a kernel whose optimum is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.solvers import starts
from irslab.solvers.annealing import AnnealingState, CoolingSchedule, anneal
from irslab.solvers.multistart import (
    ElitistPopulation,
    Incumbent,
    IndependentPopulation,
    SearchBudget,
    SearchKernel,
    search_multistart,
)
from irslab.solvers.network_estimate import NetworkEstimate

SCHEDULE = CoolingSchedule((1.0, 1e-4), (0.1, 10.0), noise=2.0, step_count=5, steps_per_round=2)


def build_state(phases_rad):
    phases_rad = torch.as_tensor(phases_rad, dtype=torch.float64)
    return AnnealingState(phases_rad, torch.zeros_like(phases_rad))


class DistanceKernel(SearchKernel):
    """Maximises the negative distance to `target_rad`. Each step halves that distance."""

    perturbed_element_count = 1
    surface = load_scenario().surface

    def __init__(self, estimate, target_rad, is_elitist=False):
        self.estimate, self.target_rad, self.is_elitist = estimate, target_rad, is_elitist

    def compute_channels(self, state):
        return self.target_rad

    def assign_blocks(self, channels, state, schedule, progress, rng):
        return state

    def step_continuous(self, channels, state, schedule, progress, is_free):
        step_rad = (channels - state.phases_rad) * (1 - 0.5 ** len(progress))
        step_rad = step_rad if is_free is None else step_rad * is_free
        return channels, replace(state, phases_rad=state.phases_rad + step_rad)

    def finalize(self, state):
        return state

    def select_draws(self, draws):
        return DistanceKernel(self.estimate[draws], self.target_rad[draws], self.is_elitist)

    def repeat_draws(self, count):
        return self.select_draws(torch.arange(len(self.estimate)).repeat_interleave(count))

    def evaluate(self, state):
        return -(state.phases_rad - self.target_rad).abs().sum(-1)

    def create_population(self, start_count):
        if self.is_elitist:
            return ElitistPopulation(self, start_count, build_state(0 * self.target_rad))
        return IndependentPopulation(self, start_count)

    def draw_starts(self, schedule, rng):
        return build_state(rng.uniform(0, 2 * np.pi, self.target_rad.shape))

    def search_locally(self, state, rng):
        return state

    def list_refinements(self, budget, rng):
        return [lambda state: replace(state, phases_rad=state.phases_rad + 1)]  # always worse


def build_kernel(target_rad, is_elitist=False):
    scenario = load_scenario(num_cus=1, num_pairs=1, num_elements=1)
    channels = DrawStream(scenario).take(len(target_rad)).true.double()
    estimate = NetworkEstimate.from_channels(channels, scenario)
    return DistanceKernel(estimate, build_state(target_rad).phases_rad, is_elitist)


def test_schedule_groups_steps_into_rounds_and_ends_at_final_parameters():
    assert SCHEDULE.list_rounds() == [[0, 0.25], [0.5, 0.75], [1]]
    assert replace(SCHEDULE, step_count=1).list_rounds() == [[1]]
    assert SCHEDULE.compute_smoothing(0.5, DistanceKernel.surface) == pytest.approx(1e-2)
    assert SCHEDULE.compute_price(0.5) == pytest.approx(1)
    assert replace(SCHEDULE, exploration_fraction=0.5).compute_noise(0.25) == 1


def test_anneal_ends_on_the_phase_grid():
    kernel = build_kernel([[0.2, 1.4, 3.3, 4.9]])
    kernel.surface = kernel.surface.replace(phase_bits=2)
    state = anneal(kernel, build_state([[3.0] * 4]), SCHEDULE, np.random.default_rng(0))
    assert (state.phases_rad[0] / (np.pi / 2)).tolist() == pytest.approx([0, 1, 2, 3])


def test_incumbent_keeps_earlier_state_on_ties_and_rejects_nan():
    incumbent = Incumbent(build_kernel([[0.0]] * 3), build_state([[1.0]] * 3))
    state = incumbent.update(build_state([[-1.0], [np.nan], [0.5]]))
    assert state.phases_rad[:, 0].tolist() == [1, 1, 0.5]
    assert incumbent.value.tolist() == [-1, -1, -0.5]


@pytest.mark.parametrize(("is_elitist", "expected"), [(False, [2, 4, 9, 7]), (True, [4, 4, 7, 7])])
def test_population_continues_from_own_or_shared_best(is_elitist, expected):
    population = build_kernel([[5.0], [6.0]], is_elitist).create_population(2)
    population.update(build_state([[2], [1], [9], [7]]))
    states = population.update(build_state([[1], [4], [10], [8]]))
    assert states.phases_rad[:, 0].tolist() == expected
    assert population.select_best().state.phases_rad[:, 0].tolist() == [4, 7]


@pytest.mark.parametrize("is_elitist", [False, True])
@pytest.mark.parametrize("working_bytes", [1, 2**20])
def test_search_converges_for_each_draw_in_any_chunks(monkeypatch, is_elitist, working_bytes):
    monkeypatch.setattr(starts, "WORKING_BYTES", working_bytes)
    kernel = build_kernel([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], is_elitist)
    budget = SearchBudget(3, [SCHEDULE] * 3, perturbation_count=2)
    state = search_multistart(kernel, budget, 1, np.random.default_rng(0))
    torch.testing.assert_close(state.phases_rad, kernel.target_rad, atol=2 * np.pi / 2**15, rtol=0)
