"""The `ReuseStrategy` of shared blocks, which supports every D2D scenario."""

from statistics import fmean
from typing import override

import numpy as np
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.links import Links
from irslab.solvers.d2d.relaxation import compute_interference_free_bound
from irslab.solvers.d2d.sharing.enumeration import count_trials, enumerate_states
from irslab.solvers.d2d.sharing.incremental import SharedBlockIncrementalSolver
from irslab.solvers.d2d.sharing.problem import Problem, SolverState
from irslab.solvers.d2d.sharing.search import search_state
from irslab.solvers.d2d.strategy import ReuseStrategy
from irslab.solvers.network_estimate import NetworkEstimate

NO_IRS_EFFORT_FACTOR = 2.0  # with no IRS, the search of blocks and powers is the whole search


class SharedBlockStrategy(ReuseStrategy):
    """Blocks, powers and beams are searched, even at fixed phases."""

    admission_criterion = "are served by a search of blocks and powers with no IRS"

    @override
    def allocate(self, estimate: NetworkEstimate, phases_rad: Tensor | None) -> Links:
        problem = Problem.from_estimate(estimate, self.scenario).fix_phases(phases_rad)
        return search_state(problem, np.random.default_rng(0)).build_links(self.scenario)

    @override
    def search(
        self, estimate: NetworkEstimate, rng: np.random.Generator, effort: float
    ) -> D2DDecision:
        effort *= 1 if self.scenario.num_elements else NO_IRS_EFFORT_FACTOR
        problem = Problem.from_estimate(estimate, self.scenario)
        return search_state(problem, rng, effort).decision(self.scenario)

    @override
    def count_trials(self) -> int:
        return count_trials(self.scenario)

    @override
    def search_settings(self, estimate: NetworkEstimate, settings_rad: Tensor) -> D2DDecision:
        problem = Problem.from_estimate(estimate, self.scenario)
        draws = (problem[draw : draw + 1] for draw in range(len(estimate)))
        states = [enumerate_states(draw, settings_rad) for draw in draws]
        return SolverState.cat(states).decision(self.scenario)

    @override
    def compute_upper_bound(self, estimate: NetworkEstimate) -> Tensor:
        bound = compute_interference_free_bound(Problem.from_estimate(estimate, self.scenario))
        return bound * fmean(self.scenario.weights or (1.0,))  # the problem's weights have mean 1

    @override
    def compute_admissible_fraction(
        self, estimate: NetworkEstimate, admitted_count: Tensor
    ) -> Tensor:
        return (admitted_count.double() / self.scenario.num_pairs).mean()

    @override
    def create_incremental_solver(self, settings: EnvSettings) -> SharedBlockIncrementalSolver:
        return SharedBlockIncrementalSolver(self.scenario, settings)
