"""The controller with which agents schedule packets, through the same `Service` as the rules."""

from typing import NamedTuple, override

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.env import EnvSettings
from irslab.envs.controller import Controller, declare_scalars, select_observation
from irslab.errors import IrslabError
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.links import SILENT
from irslab.physics.online.queues import Queues
from irslab.physics.report import Report
from irslab.physics.system import System
from irslab.solvers.d2d.scheduling.service import SchedulerState, Service
from irslab.spec import AgentSpec

LOCAL_PARTS = declare_scalars(
    "best_rate mean_rate usual_rate slots_at_best slots_at_usual needs_more_slots was_served"
) | {"load": 3}
COARSE_PARTS = declare_scalars("slots_at_best slots_at_usual")
BASE_WEIGHT, LOG_WEIGHT_SCALE = 0.2, 3.0  # an action a is the weight `base * exp(scale * a)`
COMPLETION_TEMPERATURE = 0.1  # of the bonus's sigmoid, relative to the oldest packet's unsent part


class SchedulingControllerState(NamedTuple):
    """One slot's scheduling problem and, after the action, its solution.

    Attributes:
        metric: The agents' metric for each block, times the pair weights.
        result: What `service.serve` returned for it.
    """

    service: Service
    metric: Float[Tensor, "S M B"] | None = None
    result: SchedulerState | None = None


class SchedulingController(Controller):
    """One agent for each pair, whose action defines its scheduling metric.

    The first entry sets a weight on the packets that the pair would send. The second sets a bonus
    for the blocks on which it would complete its oldest packet. The action (0, -1) ranks by those
    packets alone.
    """

    agent_name = "pair"
    scenario: D2DScenario

    def __init__(self, system: System, settings: EnvSettings) -> None:
        spec = AgentSpec(system.scenario.num_pairs, 0, 2).with_parts(LOCAL_PARTS)
        super().__init__(system, settings, select_observation(spec, settings, {}, COARSE_PARTS))

    @override
    def start(self, known: D2DChannels) -> SchedulingControllerState:
        """Return the state of a first slot with empty queues."""
        zeros = torch.zeros(len(known), self.scenario.num_pairs, device=known.device)
        queues = Queues.from_arrivals(zeros[..., None], self.scenario.traffic)
        return self.resume(Report(0, known, zeros, queues), None)

    @override
    def resume(self, report: Report, carried: SchedulerState | None) -> SchedulingControllerState:
        return SchedulingControllerState(Service.of(report, carried, self.scenario))

    @override
    def carried(self, state: SchedulingControllerState) -> SchedulerState | None:
        return state.result

    @override
    def advance(
        self, state: SchedulingControllerState, action: Tensor, progress: float
    ) -> SchedulingControllerState:
        service, (log_weight, bonus) = state.service, action[..., None].unbind(2)
        unsent, useful = 1 - service.queues.sent[..., None], service.useful
        completion = ((service.rates / unsent - 1) / COMPLETION_TEMPERATURE).sigmoid()
        metric = useful + (bonus + 1) * completion * (useful > 0)
        metric = BASE_WEIGHT * (LOG_WEIGHT_SCALE * log_weight).exp() * metric
        return SchedulingControllerState(
            service, service.apply_pair_weights(metric), service.serve(metric)
        )

    @override
    def compute_prices(self, state: SchedulingControllerState) -> Float[Tensor, "S M"]:
        """Return, for each served pair, the highest metric of an unserved pair on its block.

        In this second-price (Vickrey) auction, an agent that is rewarded only for its local packets
        does best to bid their true utility, and so learns what is best for the whole cell.
        """
        assert state.metric is not None and state.result is not None
        block = state.result.plan.block[:, self.scenario.num_cus :]
        block_prices = (state.metric * (block == SILENT)[..., None]).amax(1)
        return block_prices.gather(1, block.clamp_min(0)) * (block != SILENT)

    @override
    def features(self, state: SchedulingControllerState, progress: float) -> Float[Tensor, "S M O"]:
        """Return each pair's `LOCAL_PARTS`, or its `COARSE_PARTS`.

        They are its highest rate, its mean over the blocks and its moving average; the slots that
        its oldest packet needs at the first and the last; whether it was served; and the load.
        """
        service, scenario = state.service, self.scenario
        queues, max_rate = service.queues, service.rates.amax(-1)
        unsent = (1 - queues.sent) * queues.is_waiting
        log_slots = [
            ((unsent + 0.05) / (rate + 0.05)).log() for rate in (max_rate, service.mean_rate)
        ]
        if self.spec.bins:
            return torch.stack([2 + 3 * value for value in log_slots], -1)
        capacity = min(scenario.blocks * scenario.block_limit, scenario.num_pairs)
        loads = torch.stack([queues.is_waiting.float(), queues.backlog, queues.slots_left <= 2], -1)
        loads = (loads.sum(1, keepdim=True) / capacity).log1p().expand_as(loads)
        rates = max_rate, service.rates.mean(-1), service.mean_rate
        scalars = [
            *(2 * rate.log1p() - 1 for rate in rates),
            *log_slots,
            (4 * log_slots[0]).tanh(),
            service.was_served.float(),
        ]
        return torch.cat([torch.stack(scalars, -1), loads], -1)

    @override
    def decide(self, state: SchedulingControllerState) -> D2DDecision:
        if state.result is None:
            raise IrslabError(
                "with packet traffic and env.allocation='solver', a slot has no decision before "
                "its action"
            )
        return state.result.plan.decision(self.scenario)
