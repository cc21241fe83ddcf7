"""The D2D controller, which combines an IRS action, an `Allocation` and an observation."""

from dataclasses import replace
from typing import override

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.env import EnvSettings
from irslab.envs.controller import Controller, select_observation
from irslab.envs.d2d import actions, observations
from irslab.envs.d2d.allocation import ALLOCATIONS, SlotUpdate
from irslab.envs.d2d.state import D2DControllerState
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.d2d.rates import D2DDecision, D2DOutcome
from irslab.physics.report import Report
from irslab.physics.system import System
from irslab.solvers.d2d.selection import select_strategy
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.spec import AgentSpec


def _build_spec(scenario: D2DScenario, settings: EnvSettings) -> AgentSpec:
    irs_entry_count, neighbour_count = scenario.irs_entries(settings), 0
    pair_parts, block_parts = observations.LOCAL_PARTS, observations.LOCAL_BLOCK_PARTS
    if settings.observation == "interference":
        pair_parts, block_parts = (
            observations.INTERFERENCE_PARTS,
            observations.INTERFERENCE_BLOCK_PARTS,
        )
        neighbour_count = observations.NEIGHBOUR_COUNT
    spec = AgentSpec(scenario.num_pairs, 0, irs_entry_count, neighbours=neighbour_count)
    spec = spec.with_parts(pair_parts)
    if settings.allocation == "agents":
        spec = replace(
            spec.with_parts(pair_parts, block_parts),
            own_actions=irs_entry_count + 1 + (scenario.num_cus > 0),
            num_items=scenario.blocks,
            item_actions=1,
        )
    global_parts = observations.list_global_parts(scenario)
    return select_observation(spec, settings, global_parts, observations.COARSE_PARTS)


class D2DController(Controller):
    """Each pair is an agent.

    An action has the agent's IRS entries and, with `allocation: agents`, its CU's power, its own
    power and a bid for each block. Entries that have no effect in the scenario are omitted.
    """

    agent_name, measured_parts = "pair", observations.HISTORY_PARTS
    scenario: D2DScenario

    def __init__(self, system: System, settings: EnvSettings) -> None:
        scenario = system.scenario
        super().__init__(system, settings, _build_spec(scenario, settings))
        self.solver = select_strategy(scenario).create_incremental_solver(settings)
        self.allocation = ALLOCATIONS[settings.allocation](self.solver)
        self.irs_entry_count = scenario.irs_entries(settings)
        self.certain_scenario = scenario if scenario.is_certain else scenario.made_certain()

    @property
    @override
    def is_memoryless(self) -> bool:
        sets_phases = self.settings.irs_action == "elements" or not self.scenario.num_elements
        return sets_phases and not self.scenario.has_beams and self.allocation.is_memoryless

    @override
    def start(self, known: D2DChannels) -> D2DControllerState:
        nominal, expected = self._build_problems(known)
        phases_rad = None
        if num_elements := self.scenario.num_elements:
            phases_rad = nominal.weights.new_zeros(len(known), num_elements)
        variables = nominal.create_state(phases_rad, self.allocation.create_initial_blocks(nominal))
        state = self._build_state(known, nominal, expected, variables)
        return self._complete_slot(state, SlotUpdate(expected, variables, state.blocks), state.view)

    @override
    def resume(
        self, report: Report, carried: tuple[SolverState, Tensor] | None
    ) -> D2DControllerState:
        known = report.predict_channels()
        if carried is None:
            return self.start(known)
        variables, last_gain = carried
        state = self._build_state(known, *self._build_problems(known), variables)
        return replace(state, last_gain=last_gain, slot=report.slot)

    @override
    def carried(self, state: D2DControllerState) -> tuple[SolverState, Tensor]:
        return state.plan, state.view.gain

    def _build_problems(self, known: D2DChannels) -> tuple[Problem, Problem]:
        """Return the problem that takes `known` as exact, and the one with its uncertainty."""
        scenario = self.scenario
        estimate = NetworkEstimate.from_channels(known, self.certain_scenario)
        nominal = Problem.from_estimate(estimate, scenario)
        if scenario.is_certain:
            return nominal, nominal
        estimate = NetworkEstimate.from_channels(known, scenario)
        return nominal, Problem.from_estimate(estimate, scenario)

    def _build_state(
        self, known: D2DChannels, nominal: Problem, expected: Problem, variables: SolverState
    ) -> D2DControllerState:
        observed = nominal.compute_effective(variables)
        occupancy = Occupancy(variables.block, self.scenario)
        tie_breaks = self.allocation.compute_tie_breaks(known)
        return D2DControllerState(
            known, expected, variables, occupancy, observed, observed.gain, tie_breaks
        )

    @override
    def advance(
        self, state: D2DControllerState, action: Tensor, progress: float
    ) -> D2DControllerState:
        """Set the blocks, then the phases, and then adapt the beams and powers to those."""
        irs_entries, power_entries, bids = action.tensor_split(
            [self.irs_entry_count, self.spec.own_actions], -1
        )
        update = SlotUpdate(state.expected, state.plan, state.blocks)
        update = self.allocation.apply_action(state, update, power_entries, bids)
        if self.settings.irs_action == "rates" and self.irs_entry_count:
            factors = actions.decode_rate_weights(irs_entries, update.occupancy)
            problem = replace(update.problem, weights=update.problem.weights * factors)
            update = update._replace(problem=problem)
        update = self.allocation.reassign_blocks(state, update, progress)
        if self.scenario.num_elements:
            variables = self._update_phases(state.view, update, irs_entries, progress)
            update = update.with_variables(variables)
        observed = state.view.problem.compute_effective(update.variables)
        state = self._complete_slot(state, update, observed)
        return self.allocation.correct_powers(state, power_entries)

    def _update_phases(
        self, observed: EffectiveChannel, update: SlotUpdate, entries: Tensor, progress: float
    ) -> SolverState:
        """Return the variables after the IRS action. `observed` is at the old phases."""
        problem, variables, occupancy = update
        assert variables.phases_rad is not None
        match self.settings.irs_action:
            case "elements":
                phases_rad = self.to_phases(entries).flatten(1)[:, : self.scenario.num_elements]
                return replace(variables, phases_rad=phases_rad)
            case "beams":
                if self.scenario.num_antennas > 1:
                    observed = observed.with_state(variables)
                slope = self.compute_slope(variables.phases_rad)
                step = actions.compute_weighted_step(entries, observed, variables, occupancy, slope)
                return replace(variables, phases_rad=variables.phases_rad + step)
        return self.solver.update_phases(problem, variables, observed, progress)

    def _complete_slot(
        self, state: D2DControllerState, update: SlotUpdate, observed: EffectiveChannel
    ) -> D2DControllerState:
        """Return the next state. `observed` is at the new phases of `update`."""
        variables, observed = self.allocation.adapt_to_phases(update, observed)
        occupancy = update.with_variables(variables).occupancy
        return replace(
            state, plan=variables, blocks=occupancy, view=observed, last_gain=state.view.gain
        )

    @override
    def features(self, state: D2DControllerState, progress: float) -> Tensor:
        has_bids = self.settings.allocation == "agents"
        match self.settings.observation:
            case "state":
                return observations.observe_global(state)[:, None]
            case "coarse":
                return observations.observe_coarse(state)
            case "interference":
                nodes, edges = observations.observe_interference(state, progress)
                blocks = [observations.observe_interference_blocks(state)] if has_bids else []
                return torch.cat([nodes, *blocks, edges], -1)
        blocks = [observations.observe_local_blocks(state)] if has_bids else []
        return torch.cat([*observations.observe_local(state, progress), *blocks], -1)

    @override
    def observe_measurements(self, state: D2DControllerState, rates: Tensor) -> Tensor:
        return observations.observe_history(state, rates)

    @property
    @override
    def state_size(self) -> int:
        return sum(observations.list_global_parts(self.scenario).values())

    @override
    def observe_global(self, state: D2DControllerState) -> Float[Tensor, "S O"]:
        return observations.observe_global(state)

    @override
    def get_known_outcome(self, state: D2DControllerState) -> D2DOutcome:
        return D2DOutcome.from_rates(state.rates, state.blocks)

    @override
    def draft_decision(self, state: D2DControllerState) -> D2DDecision:
        links = state.plan.build_links(self.scenario)
        return D2DDecision.from_links(state.plan.phases_rad, links, self.scenario)

    @override
    def decide(self, state: D2DControllerState) -> D2DDecision:
        variables = state.plan.double().project_phases(self.scenario.surface)
        links = self.allocation.finalize_links(state.known, variables)
        return D2DDecision.from_links(variables.phases_rad, links, self.scenario)
