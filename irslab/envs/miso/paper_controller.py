"""The MISO paper's controller, in which one agent outputs the whole decision."""

from dataclasses import replace
from typing import override

import torch
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.envs.miso import observations
from irslab.envs.miso.controller import MisoController, compute_safe_angle
from irslab.envs.miso.state import MisoControllerState
from irslab.physics.miso.rates import scale_to_power
from irslab.physics.system import System
from irslab.spec import AgentSpec


class MisoPaperController(MisoController):
    """One agent, whose action is the beamformer and then the reflection coefficients.

    The action has `2 (M K + N)` entries, as (real, imaginary) pairs. The beamformer is scaled to
    the power limit, and each coefficient is projected onto the unit circle.
    """

    agent_name = "station"

    def __init__(self, system: System, settings: EnvSettings) -> None:
        scenario = system.scenario
        complex_size = scenario.num_antennas * scenario.num_users + scenario.num_elements
        super().__init__(system, settings, AgentSpec(1, 0, 2 * complex_size))

    @property
    @override
    def is_memoryless(self) -> bool:
        return True

    @override
    def advance(
        self, state: MisoControllerState, action: Tensor, progress: float
    ) -> MisoControllerState:
        entries = torch.complex(action[:, 0, 0::2], action[:, 0, 1::2])
        num_elements = self.scenario.num_elements
        beamformer = entries[:, :-num_elements].unflatten(1, (self.scenario.num_antennas, -1))
        state = state.with_phases(compute_safe_angle(entries[:, -num_elements:]))
        return replace(state, beamformer=scale_to_power(beamformer, self.scenario.power_w))

    @override
    def features(self, state: MisoControllerState, progress: float) -> Tensor:
        return observations.observe_global(state)[:, None]
