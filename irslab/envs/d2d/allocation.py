"""The two values of `env.allocation`: the agents set blocks and powers, or a solver does."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple, override

import torch
from jaxtyping import Float, Int
from torch import Tensor

from irslab.envs.d2d import actions
from irslab.envs.d2d.powers import decode_power_shares, decode_protected_powers
from irslab.envs.d2d.state import D2DControllerState
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.links import Links
from irslab.solvers.d2d.incremental import IncrementalSolver, adapt_beams
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.network_estimate import NetworkEstimate


class SlotUpdate(NamedTuple):
    """The values that change while a slot's action is applied.

    Attributes:
        problem: The problem to optimise, with the agents' rate weights once those are decoded.
        variables: The phases, blocks, powers and beams.
        occupancy: That of `variables.block`.
    """

    problem: Problem
    variables: SolverState
    occupancy: Occupancy

    def with_variables(self, variables: SolverState) -> SlotUpdate:
        """Return the update with `variables`. An unchanged occupancy keeps its cached tensors."""
        if variables.block is self.variables.block:
            return self._replace(variables=variables)
        occupancy = Occupancy(variables.block, self.problem.scenario)
        return SlotUpdate(self.problem, variables, occupancy)


class Allocation(ABC):
    """Sets blocks, powers and beams. `state` is the controller's before the slot's action.

    Attributes:
        is_memoryless: Whether blocks and powers follow from the last action and its phases alone.
    """

    is_memoryless: bool

    def __init__(self, solver: IncrementalSolver) -> None:
        self.solver, self.scenario = solver, solver.scenario

    def create_initial_blocks(self, problem: Problem) -> Int[Tensor, "S M"] | None:
        """Return the pairs' blocks before the first slot, or None to start with all silent."""
        return None

    def compute_tie_breaks(self, known: D2DChannels) -> Float[Tensor, "S M B"] | None:
        """Return the factors that break ties between block bids, if there are bids."""
        return None

    def apply_action(
        self, state: D2DControllerState, update: SlotUpdate, power_entries: Tensor, bids: Tensor
    ) -> SlotUpdate:
        """Apply the action's power entries and block bids, before its IRS entries are decoded."""
        return update

    def reassign_blocks(
        self, state: D2DControllerState, update: SlotUpdate, progress: float
    ) -> SlotUpdate:
        """Adapt the blocks to the agents' rate weights, before the phases change."""
        return update

    @abstractmethod
    def adapt_to_phases(
        self, update: SlotUpdate, observed: EffectiveChannel
    ) -> tuple[SolverState, EffectiveChannel]:
        """Return the variables adapted to their new phases, and `observed` at the new beams."""

    def correct_powers(
        self, state: D2DControllerState, power_entries: Tensor
    ) -> D2DControllerState:
        """Return the new `state` with the power entries decoded at its phases and beams."""
        return state

    @abstractmethod
    def finalize_links(self, known: D2DChannels, variables: SolverState) -> Links:
        """Return the links of the final decision, from float64 `variables` with valid phases."""


class AgentAllocation(Allocation):
    """Decodes blocks and powers from the action. Only the beams are optimised."""

    is_memoryless = True

    def __init__(self, solver: IncrementalSolver) -> None:
        super().__init__(solver)
        is_protected = solver.settings.power_action == "protected"
        self.protects_cus = is_protected and self.scenario.sets_cu_powers(solver.settings)

    @override
    def compute_tie_breaks(self, known: D2DChannels) -> Tensor:
        return actions.compute_tie_breaks(known, self.scenario)

    @override
    def apply_action(
        self, state: D2DControllerState, update: SlotUpdate, power_entries: Tensor, bids: Tensor
    ) -> SlotUpdate:
        assert state.tie_breaks is not None
        pair_block = actions.assign_blocks(bids, state.tie_breaks, self.scenario)
        block = torch.cat([update.variables.block[:, : self.scenario.num_cus], pair_block], 1)
        update = update.with_variables(replace(update.variables, block=block))
        variables = self._decode_powers(state, update.variables, update.occupancy, power_entries)
        return update.with_variables(variables)

    def _decode_powers(
        self,
        state: D2DControllerState,
        variables: SolverState,
        occupancy: Occupancy,
        entries: Tensor,
    ) -> SolverState:
        if not self.protects_cus:
            return replace(variables, power=decode_power_shares(entries, occupancy))
        is_certain = self.scenario.is_certain
        channel = state.view if is_certain else state.expected.compute_effective(state.plan)
        power = decode_protected_powers(entries, occupancy, channel, variables)
        return replace(variables, power=power)

    @override
    def adapt_to_phases(
        self, update: SlotUpdate, observed: EffectiveChannel
    ) -> tuple[SolverState, EffectiveChannel]:
        if not self.scenario.has_beams:
            return update.variables, observed
        return adapt_beams(update.problem, update.variables, observed)

    @override
    def correct_powers(
        self, state: D2DControllerState, power_entries: Tensor
    ) -> D2DControllerState:
        if not self.protects_cus:
            return state
        return replace(
            state, plan=self._decode_powers(state, state.plan, state.blocks, power_entries)
        )

    @override
    def finalize_links(self, known: D2DChannels, variables: SolverState) -> Links:
        return variables.build_links(self.scenario)


class SolverAllocation(Allocation):
    """Leaves blocks, powers and beams to the scenario's `IncrementalSolver`."""

    def __init__(self, solver: IncrementalSolver) -> None:
        super().__init__(solver)
        self.is_memoryless = solver.is_memoryless

    @override
    def create_initial_blocks(self, problem: Problem) -> Tensor | None:
        return self.solver.create_initial_blocks(problem)

    @override
    def reassign_blocks(
        self, state: D2DControllerState, update: SlotUpdate, progress: float
    ) -> SlotUpdate:
        variables = self.solver.reassign_blocks(
            update.problem, update.variables, state.view, progress, state.slot
        )
        return update.with_variables(variables)

    @override
    def adapt_to_phases(
        self, update: SlotUpdate, observed: EffectiveChannel
    ) -> tuple[SolverState, EffectiveChannel]:
        return self.solver.update_allocation(update.problem, update.variables, observed)

    @override
    def finalize_links(self, known: D2DChannels, variables: SolverState) -> Links:
        # A power that exactly meets a minimum rate has to be computed in float64.
        estimate = NetworkEstimate.from_channels(known.double(), self.scenario)
        return self.solver.finalize_links(estimate, variables)


ALLOCATIONS: dict[str, type[Allocation]] = {"agents": AgentAllocation, "solver": SolverAllocation}
