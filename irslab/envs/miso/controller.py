"""The base class of the MISO controllers."""

from dataclasses import replace
from typing import override

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.miso import MisoScenario
from irslab.envs.controller import Controller, select_observation
from irslab.envs.miso import observations
from irslab.envs.miso.state import MisoControllerState
from irslab.physics.link import power_gain
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision, MisoOutcome, get_user_weights, scale_to_power
from irslab.physics.report import Report
from irslab.physics.surface import compute_reflection, project_phases
from irslab.physics.system import System
from irslab.spec import AgentSpec

type PreviousSlot = tuple[Tensor, Tensor, Tensor | float, Tensor]
"""The phases, beamformer, phase step and rates with which an online slot ended."""


class MisoController(Controller):
    """All but `advance` and `features`, which a subclass defines with its local `AgentSpec`."""

    scenario: MisoScenario

    def __init__(self, system: System, settings: EnvSettings, local_spec: AgentSpec) -> None:
        self.measured_parts = {"measured_rate": system.scenario.num_users // local_spec.num_agents}
        global_parts = observations.list_global_parts(system.scenario)
        spec = select_observation(local_spec, settings, global_parts, observations.COARSE_PARTS)
        super().__init__(system, settings, spec)

    @override
    def start(self, known: MisoChannels) -> MisoControllerState:
        """Return the state with phases of zero, and one antenna for each user."""
        scenario, phases_rad = self.scenario, torch.zeros_like(known.bs_irs[..., 0].real)
        effective = known.compute_effective(compute_reflection(phases_rad, scenario.surface))
        identity = torch.eye(
            scenario.num_antennas, scenario.num_users, dtype=effective.dtype, device=known.device
        )
        beamformer = scale_to_power(identity, scenario.power_w).expand(len(known), -1, -1)
        return MisoControllerState(known, scenario, phases_rad, effective, beamformer)

    @override
    def resume(self, report: Report, carried: PreviousSlot | None) -> MisoControllerState:
        state = self.start(report.predict_channels())
        if carried is None:
            return state
        phases_rad, beamformer, step_rad, rates = carried
        state = replace(state, beamformer=beamformer, phase_step_rad=step_rad, previous_rates=rates)
        return state.with_phases(phases_rad)

    @override
    def carried(self, state: MisoControllerState) -> PreviousSlot:
        return state.phases_rad, state.beamformer, state.phase_step_rad, state.rates

    @override
    def observe_measurements(self, state: MisoControllerState, rates: Tensor) -> Tensor:
        return rates.unflatten(1, (self.spec.num_agents, -1)) / 10

    @property
    @override
    def state_size(self) -> int:
        return sum(observations.list_global_parts(self.scenario).values())

    @override
    def observe_global(self, state: MisoControllerState) -> Float[Tensor, "S O"]:
        return observations.observe_global(state)

    @override
    def get_known_outcome(self, state: MisoControllerState) -> MisoOutcome:
        return MisoOutcome(state.rates, state.rates * get_user_weights(self.scenario, state.rates))

    @override
    def draft_decision(self, state: MisoControllerState) -> MisoDecision:
        return MisoDecision(state.phases_rad, state.beamformer)

    @override
    def decide(self, state: MisoControllerState) -> MisoDecision:
        beamformer = scale_to_power(state.beamformer.to(torch.complex128), self.scenario.power_w)
        return MisoDecision(project_phases(state.phases_rad, self.scenario.surface), beamformer)


def compute_safe_angle(value: Complex[Tensor, "..."]) -> Float[Tensor, "..."]:
    """Return the angle of `value` in radians. At zero it is 0, and its gradient is finite."""
    return torch.where(power_gain(value) > 1e-20, value, 1.0).angle()
