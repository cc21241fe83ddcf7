"""The multi-user MISO system: K links from one station, all on one block."""

from dataclasses import replace
from typing import override

import torch
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.miso import MisoScenario
from irslab.envs.miso.beams_controller import MisoBeamsController
from irslab.envs.miso.controller import MisoController
from irslab.envs.miso.paper_controller import MisoPaperController
from irslab.physics.link import compute_jain_fairness
from irslab.physics.links import Links
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import (
    MisoDecision,
    MisoOutcome,
    compute_transmit_power,
    get_user_weights,
)
from irslab.physics.network import Network
from irslab.physics.system import System
from irslab.physics.variables import PowerBall, Variable
from irslab.solvers.miso import SOLVERS
from irslab.systems.miso.diagnosis import diagnose

OUTAGE_RATE = 0.01  # bit/s/Hz below which a user counts as switched off


class Miso(System):
    channels_type, decision_type, solvers = MisoChannels, MisoDecision, SOLVERS
    scenario: MisoScenario

    @override
    def network(self, channels: MisoChannels) -> Network:
        network, scale = channels.build_network(), self.scenario.noise_w**-0.5
        return replace(network, direct=network.direct * scale, outbound=network.outbound * scale)

    @override
    def links(self, decision: MisoDecision) -> Links:
        ones = torch.ones_like(decision.beamformer[:, 0].real)
        return Links(0 * ones.long(), ones, decision.beamformer)

    @override
    def outcome(self, rates: Tensor, links: Links) -> MisoOutcome:
        return MisoOutcome(rates, rates * get_user_weights(self.scenario, rates))

    @override
    def list_variables(self) -> dict[str, Variable]:
        shape = self.scenario.num_antennas, self.scenario.num_users
        return {"beamformer": PowerBall(shape, self.scenario.power_w)}

    @override
    def metrics(self, outcome: MisoOutcome, decision: MisoDecision) -> dict[str, Tensor]:
        return {
            "outage": (outcome.achieved < OUTAGE_RATE).double().mean(-1),
            "jain_fairness": compute_jain_fairness(outcome.achieved),
            "transmit_power_w": compute_transmit_power(decision.beamformer),
        }

    @override
    def get_user_rates(self, outcome: MisoOutcome) -> Tensor:
        return outcome.achieved

    @override
    def agent_metrics(self, outcome: MisoOutcome) -> dict[str, Tensor]:
        return {"rate": outcome.achieved}

    @override
    def controller(self, settings: EnvSettings) -> MisoController:
        controller_type = (
            MisoBeamsController if settings.irs_action == "beams" else MisoPaperController
        )
        return controller_type(self, settings)

    @override
    def diagnose(self, channels: MisoChannels) -> list[str]:
        return diagnose(self.scenario, channels).format_sentences()
