"""Solver steps that an environment takes one slot at a time.

In each method, `problem` is the one to optimise, with the agents' weights and the uncertainty of
the channels. `observed` holds the known channels, taken as exact, at the phases of `state`.
`progress` goes from 0 before an episode's first slot to 1 after its last.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

from jaxtyping import Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.env import EnvSettings
from irslab.physics.links import Links
from irslab.solvers.d2d.sharing.anneal import Schedule, update_beams_and_powers
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.network_estimate import NetworkEstimate

SCHEDULE = Schedule(
    smoothing=(0.1, 1e-3), price=(0.5, 20.0), nulls=(0.7, 1.0), noise=0.0, exploration_fraction=0.75
)
# With several phase steps in a slot, an episode is long enough to start with more smoothing.
LONG_SCHEDULE = replace(SCHEDULE, smoothing=(1.0, 1e-3))


class IncrementalSolver(ABC):
    """The per-slot steps of one kind of reuse."""

    is_memoryless: ClassVar[bool]
    """Whether `update_allocation` depends on the phases alone, and not on earlier slots."""

    def __init__(self, scenario: D2DScenario, settings: EnvSettings) -> None:
        self.scenario, self.settings = scenario, settings
        is_long = settings.irs_steps > 1 and scenario.timing.has_refinement_slots
        self.phase_schedule = LONG_SCHEDULE if is_long else SCHEDULE

    def create_initial_blocks(self, problem: Problem) -> Int[Tensor, "S M"] | None:
        """Return the pairs' blocks before the first slot, or None to start with all silent."""
        return None

    def reassign_blocks(
        self,
        problem: Problem,
        state: SolverState,
        observed: EffectiveChannel,
        progress: float,
        slot: int,
    ) -> SolverState:
        """Return the state with the blocks that the phase steps of online slot `slot` serve."""
        return state

    def update_phases(
        self, problem: Problem, state: SolverState, observed: EffectiveChannel, progress: float
    ) -> SolverState:
        """Return the state after `settings.irs_steps` steps of the beams and the phases."""
        problem = problem.relax_phases()
        for index, step_progress in enumerate(self.list_step_progress(progress)):
            if index or self.scenario.surface.phase_bits:
                channel = problem.compute_effective(state)
            else:
                channel = compute_expected_channel(problem, state, observed)
            state = self.phase_schedule.step_continuous(channel, state, step_progress, 0)
        return state

    def list_step_progress(self, progress: float) -> list[float]:
        """Return the progress at each phase step of the slot that ends at `progress`."""
        count, slots = self.settings.irs_steps, self.settings.slots
        return [progress - remaining / (count * slots) for remaining in reversed(range(count))]

    @abstractmethod
    def update_allocation(
        self, problem: Problem, state: SolverState, observed: EffectiveChannel
    ) -> tuple[SolverState, EffectiveChannel]:
        """Return `state` with an allocation for its phases, and `observed` at the new beams."""

    @abstractmethod
    def finalize_links(self, estimate: NetworkEstimate, state: SolverState) -> Links:
        """Return links on the blocks of `state` whose powers meet the minimum rates."""


def compute_expected_channel(
    problem: Problem, state: SolverState, observed: EffectiveChannel
) -> EffectiveChannel:
    """Return `problem.compute_effective(state)`, reusing `observed` if the channels are exact."""
    if problem.estimate is observed.problem.estimate:
        return EffectiveChannel(problem, state, observed.channels, None)
    return problem.compute_effective(state)


def adapt_beams(
    problem: Problem, state: SolverState, observed: EffectiveChannel
) -> tuple[SolverState, EffectiveChannel]:
    """Return `state` after a beam step at fixed blocks and powers, and `observed` at its beams."""
    _, state = update_beams_and_powers(compute_expected_channel(problem, state, observed), state, 0)
    return state, observed.with_state(state)
