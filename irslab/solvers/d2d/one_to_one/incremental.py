"""The per-slot steps of one-to-one reuse."""

from dataclasses import replace
from functools import partial
from typing import override

from irslab.physics.links import SILENT, Links
from irslab.solvers.d2d.incremental import SCHEDULE, IncrementalSolver
from irslab.solvers.d2d.one_to_one.active import ActiveLinks, StepParameters
from irslab.solvers.d2d.one_to_one.allocation import (
    SnrEstimate,
    allocate_powers,
    allocate_resources,
)
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.d2d.sharing.steps import apply_phase_step, count_nulls
from irslab.solvers.network_estimate import NetworkEstimate


class OneToOneIncrementalSolver(IncrementalSolver):
    """Computes the optimal blocks and powers anew after each change of the phases."""

    is_memoryless = True

    @override
    def update_phases(
        self, problem: Problem, state: SolverState, observed: EffectiveChannel, progress: float
    ) -> SolverState:
        scenario = self.scenario
        # At full power the steps null the interference, which beats reducing it by power control.
        if self.settings.allocation == "solver":
            state = replace(state, power=(state.block != SILENT).to(state.power.dtype))
        interferer_count = 2 * min(scenario.num_cus, scenario.num_pairs)
        if interferer_count > count_nulls(scenario, SCHEDULE.nulls[0]):
            return super().update_phases(problem, state, observed, progress)
        return self._update_phases_on_active_links(problem.relax_phases(), state, progress)

    def _update_phases_on_active_links(
        self, problem: Problem, state: SolverState, progress: float
    ) -> SolverState:
        """Take the general steps faster. They are equal if those null every interfering channel."""
        block = state.block[:, self.scenario.num_cus :]
        active = ActiveLinks.from_estimate(problem.estimate, block)
        gradient = partial(
            active.compute_sum_se_gradient,
            share=active.gather_sender_powers(state.power),
            weights=active.gather_desired(problem.weights),
        )
        for step_progress in self.list_step_progress(progress):
            assert state.phases_rad is not None
            smoothing = self.phase_schedule.compute_smoothing(step_progress, self.scenario.surface)
            parameters = StepParameters(smoothing)
            step_rad = active.compute_step(state.phases_rad, gradient, problem.surface, parameters)
            state = apply_phase_step(state, step_rad)
        return state

    @override
    def update_allocation(
        self, problem: Problem, state: SolverState, observed: EffectiveChannel
    ) -> tuple[SolverState, EffectiveChannel]:
        snr = SnrEstimate.from_estimate(problem.estimate, state.phases_rad, self.scenario.surface)
        links = allocate_resources(snr, self.scenario)
        return replace(state, block=links.block, power=links.power), observed

    @override
    def finalize_links(self, estimate: NetworkEstimate, state: SolverState) -> Links:
        snr = SnrEstimate.from_estimate(estimate, state.phases_rad, self.scenario.surface)
        return allocate_powers(snr, state.block[:, self.scenario.num_cus :], self.scenario)
