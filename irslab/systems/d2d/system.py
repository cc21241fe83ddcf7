"""The D2D system."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, override

import torch
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.env import EnvSettings
from irslab.envs.controller import Controller
from irslab.envs.d2d.controller import D2DController
from irslab.envs.d2d.rewards import compute_qos_reward, compute_shortfall_reward
from irslab.envs.d2d.scheduling import SchedulingController
from irslab.errors import IrslabError
from irslab.physics.d2d.channels import D2DChannels, build_d2d_network
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.d2d.rates import D2DDecision, D2DOutcome, apply_weights
from irslab.physics.link import compute_jain_fairness
from irslab.physics.links import SILENT, Links
from irslab.physics.network import Network
from irslab.physics.online.queues import Packets, Queues
from irslab.physics.system import System
from irslab.physics.variables import Assignment, Box, UnitSphere, Variable
from irslab.solvers.d2d import SOLVERS
from irslab.solvers.d2d.exhaustive import count_settings
from irslab.solvers.d2d.one_to_one.schemes import check_scheme
from irslab.solvers.d2d.scheduling.rules import RULES
from irslab.systems.d2d.diagnosis import diagnose


class D2D(System):
    """One cell whose D2D pairs reuse the resource blocks of its cellular users."""

    channels_type, decision_type, solvers = D2DChannels, D2DDecision, SOLVERS
    schedulers = RULES
    scenario: D2DScenario

    @override
    def network(self, channels: D2DChannels) -> Network:
        return build_d2d_network(channels, self.scenario)

    @override
    def links(self, decision: D2DDecision) -> Links:
        return decision.build_links(self.scenario)

    @override
    def outcome(self, rates: Tensor, links: Links) -> D2DOutcome:
        return D2DOutcome.from_rates(rates, Occupancy(links.block, self.scenario))

    @override
    def list_variables(self) -> dict[str, Variable]:
        scenario = self.scenario
        variables = {
            "block": Assignment((scenario.num_pairs,), scenario.blocks, scenario.block_limit),
            "cu_power_w": Box((scenario.num_cus,), scenario.cu_power_w, "C5"),
            "d2d_power_w": Box((scenario.num_pairs,), scenario.d2d_power_w, "C6"),
        }
        if scenario.has_beams:
            variables["beamformer"] = UnitSphere((scenario.num_cus, scenario.num_antennas))
        return variables

    @override
    def metrics(self, outcome: D2DOutcome, decision: D2DDecision) -> dict[str, Tensor]:
        served = apply_weights(outcome.served, self.scenario)
        active_d2d_w = decision.d2d_power_w * (decision.block != SILENT)
        return {
            "cu_se": served.cu.sum(-1),
            "d2d_se": served.d2d.sum(-1),
            "outage": (~outcome.cu_holds).sum(-1).double() / max(self.scenario.num_cus, 1),
            "admitted_pairs": (outcome.served.d2d > 0).sum(-1),
            "jain_fairness": compute_jain_fairness(self.get_user_rates(outcome)),
            "transmit_power_w": decision.cu_power_w.sum(-1) + active_d2d_w.sum(-1),
        }

    @override
    def count_links(self, channels: D2DChannels) -> int:
        return self.scenario.num_cus + self.scenario.num_pairs

    @override
    def get_user_rates(self, outcome: D2DOutcome) -> Tensor:
        return torch.cat(outcome.served, -1)

    @override
    def agent_metrics(self, outcome: D2DOutcome) -> dict[str, Tensor]:
        return {
            "rate": outcome.achieved.d2d,
            "served_rate": outcome.served.d2d,
            "cu_rate": outcome.occupancy.gather_cu_values(outcome.achieved.cu),
        }

    @override
    def mask_idle_links(self, decision: D2DDecision, is_idle: Tensor) -> D2DDecision:
        return replace(decision, block=decision.block.masked_fill(is_idle, SILENT))

    @override
    def serve_queues(
        self, outcome: D2DOutcome, queues: Queues, arrivals: Tensor
    ) -> tuple[D2DOutcome, Queues, Packets]:
        sent = outcome.served.d2d / self.scenario.traffic.packet_size
        queues, packets = queues.advance(sent, arrivals)
        return outcome._replace(packets=packets), queues, packets

    @override
    def get_node_blocks(self, decision: D2DDecision) -> dict[str, Tensor]:
        return dict.fromkeys(("tx", "rx"), decision.block[0])

    @override
    def controller(self, settings: EnvSettings) -> Controller:
        controller_type = (
            SchedulingController if self.scenario.is_scheduled(settings) else D2DController
        )
        return controller_type(self, settings)

    @override
    def rewards(self, settings: EnvSettings) -> Mapping[str, Callable[[Any, Any], Tensor]]:
        return {
            "shortfall": partial(compute_shortfall_reward, settings=settings),
            "qos": partial(compute_qos_reward, settings=settings),
        }

    @override
    def check_solver(self, name: str) -> None:
        if name == "exhaustive":
            count_settings(self.scenario)
        elif name.startswith("scheme-"):
            check_scheme(name, self.scenario)
        elif name in RULES and self.scenario.packet_traffic is None:
            raise IrslabError(
                f"method: {name} schedules packets, and needs traffic.packets_per_slot"
            )

    @override
    def diagnose(self, channels: D2DChannels) -> list[str]:
        return diagnose(self.scenario, channels).format_sentences()
