"""The controller of `irs_action: beams`, in which each user is an agent."""

from dataclasses import replace
from typing import override

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.envs.miso import observations
from irslab.envs.miso.controller import MisoController, compute_safe_angle
from irslab.envs.miso.state import MisoControllerState
from irslab.physics.estimation import get_estimate
from irslab.physics.link import power_gain
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.surface import compute_reflection
from irslab.physics.system import System
from irslab.solvers.miso.beamforming import compute_regularised_beams, run_wmmse
from irslab.solvers.miso.equivalent import EquivalentChannels
from irslab.spec import AgentSpec

LOG_WEIGHT_OFFSET, LOG_WEIGHT_SCALE = -0.5, 1.5  # an action a is the weight 10^(offset + scale a)
SOFTMAX_SCALE = 5.0  # actions of -1 and 1 give power shares in the ratio exp(2 * scale)
WMMSE_SWEEPS = 4


class MisoBeamsController(MisoController):
    """One agent for each user. The entries of its action are:

    0. The weight of its desired signal in the gradient step on the phases.
    1. The momentum of that step, which is averaged over the users.
    2. The logit of its share of the power.
    3. The logit of its dual variable: how strongly the other beams avoid interfering with it.

    With `allocation: solver`, WMMSE sets the beamformer, and there are only the first two.
    """

    agent_name = "user"

    def __init__(self, system: System, settings: EnvSettings) -> None:
        action_size = 2 if settings.allocation == "solver" else 4
        spec = AgentSpec(system.scenario.num_users, 0, action_size)
        super().__init__(system, settings, spec.with_parts(observations.LOCAL_PARTS))

    @override
    def start(self, known: MisoChannels) -> MisoControllerState:
        """Return the state with phases of zero, and the beamformer of an action of zeros."""
        state, scenario = super().start(known), self.scenario
        if self.settings.allocation == "solver" and not scenario.is_certain:
            estimate = get_estimate(known.double(), scenario)
            equivalent = EquivalentChannels.from_moments(estimate.mean, estimate.variance, scenario)
            state = replace(state, equivalent=equivalent)
        logits = state.phases_rad.new_zeros(len(known), scenario.num_users, 2)
        return self._update_beamformer(state, logits)

    @override
    def advance(
        self, state: MisoControllerState, action: Tensor, progress: float
    ) -> MisoControllerState:
        step_rad = self._compute_phase_step(state, action)
        state = replace(state, phase_step_rad=step_rad, previous_rates=state.rates)
        state = state.with_phases(state.phases_rad + step_rad)
        return self._update_beamformer(state, action[..., 2:])

    @override
    def features(self, state: MisoControllerState, progress: float) -> Tensor:
        match self.settings.observation:
            case "state":
                return observations.observe_global(state)[:, None]
            case "coarse":
                return observations.observe_coarse(state, progress)
            case _:
                return observations.observe_local(state, progress)

    def _compute_phase_step(
        self, state: MisoControllerState, action: Float[Tensor, "S K D"]
    ) -> Float[Tensor, "S N"]:
        """Return a step, in radians, that raises a weighted sum of the desired amplitudes."""
        # cascades[k, n] is element n's contribution to user k's desired signal.
        cascades = state.known.irs_user * (state.known.bs_irs @ state.directions).mT
        scale = (power_gain(cascades).mean(-1) + 1e-30).rsqrt()
        weights = 10 ** (LOG_WEIGHT_OFFSET + LOG_WEIGHT_SCALE * action[..., 0])
        weights = weights * scale * torch.sgn(state.desired_amplitude)
        gradient = (weights[:, None] @ cascades.conj())[:, 0] / self.scenario.num_users**0.5
        momentum = action[..., 1].mean(-1, keepdim=True)
        slope = self.compute_slope(state.phases_rad)
        step_rad = compute_safe_angle(1 + 1j * gradient * slope.conj())
        return step_rad + momentum * state.phase_step_rad

    def _update_beamformer(
        self, state: MisoControllerState, logits: Float[Tensor, "S K X"]
    ) -> MisoControllerState:
        """Return the state with the beamformer of WMMSE, or of the power and dual `logits`."""
        scenario = self.scenario
        if (equivalent := state.equivalent) is not None:
            reflection = compute_reflection(state.phases_rad, scenario.surface)
            beams = run_wmmse(
                equivalent.channels.compute_effective(reflection), scenario, WMMSE_SWEEPS
            )
            beams = equivalent.restore_beamformer(beams, scenario.power_w).to(state.effective.dtype)
        elif self.settings.allocation == "solver":
            beams = run_wmmse(state.effective, scenario, WMMSE_SWEEPS)
        else:
            power, dual = (SOFTMAX_SCALE * logits).softmax(1).unbind(-1)
            beams = compute_regularised_beams(state.effective, dual, power, scenario)
        return replace(state, beamformer=beams)
