"""Scheduling rules: each computes a metric for each pair and block, for `Service.serve`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.report import Report
from irslab.solvers.d2d.scheduling.service import SchedulerState, Service

type MetricFunction = Callable[[Service], Float[Tensor, "S M B"]]

DEADLINE_FACTOR = 100.0  # the ratio of the metrics of two pairs whose deadlines are one slot apart
MAX_DEADLINE_DIFFERENCE = 6  # slots
DEADLINE_MISS_FACTOR = 1e-2  # of the smallest metric of a packet that can meet its deadline
INDEX_DEADLINE_MISS_FACTOR = 1e-4
EPSILON = 1e-6


@dataclass(frozen=True)
class Rule:
    """An online method that schedules by a metric.

    Attributes:
        knows_more: Whether evaluation gives it each slot's true channels, with no delay or error.
    """

    compute_metric: MetricFunction
    knows_more: bool = False

    def __call__(
        self,
        report: Report,
        memory: SchedulerState | None,
        scenario: D2DScenario,
        rng: np.random.Generator,
    ) -> tuple[D2DDecision, SchedulerState]:
        """Return the slot's decision, and the `memory` for the next slot."""
        service = Service.of(report, memory, scenario)
        state = service.serve(self.compute_metric(service))
        return state.plan.decision(scenario), state


def predict_deadline_misses(
    service: Service, rates: Float[Tensor, "S M B"], threshold: float
) -> Bool[Tensor, "S M B"]:
    """Return where the oldest packet is expected to miss its deadline even if always served.

    That is where `rates` in this slot, and the mean rate in the packet's later slots, carry less
    than `threshold` times its unsent fraction. Rates are in packets per slot.
    """
    queues = service.queues
    future_packets = (queues.slots_left - 1) * service.mean_rate
    return rates + future_packets[..., None] < threshold * (1 - queues.sent)[..., None]


def rank_deadline_misses_last(
    compute_metric: MetricFunction, service: Service
) -> Float[Tensor, "S M B"]:
    """Return the metric, with predicted deadline misses last, in the order of `service.useful`."""
    metric, useful = compute_metric(service).double(), service.useful
    will_miss = predict_deadline_misses(service, service.rates, 1.0)
    min_metric = metric.masked_fill(will_miss | (useful <= 0), 1).amin((1, 2), keepdim=True)
    return metric.where(~will_miss, DEADLINE_MISS_FACTOR * min_metric * useful)


def compute_max_rate(service: Service) -> Float[Tensor, "S M B"]:
    """Return the packets that each pair would send."""
    return service.useful


def compute_max_weight(service: Service) -> Float[Tensor, "S M B"]:
    """Return `backlog * rate` (Tassiulas and Ephremides, IEEE Trans. Autom. Control, 1992)."""
    return service.queues.backlog[..., None] * service.rates


def compute_m_lwdf(service: Service) -> Float[Tensor, "S M B"]:
    """Return `age * rate / mean_rate`, with the age of the oldest packet in slots.

    This is modified largest weighted delay first (Andrews et al., IEEE Commun. Mag., 2001).
    """
    age = service.queues.packets.shape[-1] + 1 - service.queues.slots_left
    return (age / (service.mean_rate + EPSILON))[..., None] * service.rates


def compute_edf(service: Service) -> Float[Tensor, "S M B"]:
    """Return a metric for earliest deadline first, with ties broken by `service.useful`."""
    slots_left = service.queues.slots_left.double()
    difference = (slots_left - slots_left.amin(-1, keepdim=True)).clamp_max(MAX_DEADLINE_DIFFERENCE)
    return (DEADLINE_FACTOR**-difference)[..., None] * service.useful


@dataclass(frozen=True)
class IndexMetric:
    """The metric of `index-rule`: a product of powers, times `1 + bonus` for two bonuses.

    Attributes:
        useful_exponent: On the packets that the pair would send.
        slots_left_exponent, unsent_exponent: On its oldest packet's slots left and unsent fraction.
        mean_rate_exponent, backlog_exponent: On its mean rate and its backlog.
        required_rate_exponent: On the lowest constant rate at which it would lose no packet.
        completion_bonus: Applies on blocks where it would complete its oldest packet.
        was_served_bonus: Applies if it had a block in the previous slot.
        deadline_miss_threshold: For `predict_deadline_misses`. Predicted misses rank last.
        rate_factor: Multiplies the rates, which the slot's phase update has yet to raise.
    """

    useful_exponent: float
    slots_left_exponent: float
    unsent_exponent: float
    mean_rate_exponent: float
    backlog_exponent: float
    required_rate_exponent: float
    completion_bonus: float
    was_served_bonus: float
    deadline_miss_threshold: float
    rate_factor: float

    def __call__(self, service: Service) -> Float[Tensor, "S M B"]:
        queues, rates = service.queues, self.rate_factor * service.rates
        slot_counts = torch.arange(1, queues.due.shape[-1] + 1, device=rates.device)
        by_pair = queues.slots_left, 1 - queues.sent, service.mean_rate, queues.backlog
        slots_left, unsent, mean_rate, backlog, required_rate = (
            values[..., None] + EPSILON
            for values in (*by_pair, (queues.due / slot_counts).amax(-1))
        )
        useful = rates.minimum(backlog) + EPSILON
        metric = (
            useful**self.useful_exponent
            * slots_left**self.slots_left_exponent
            * unsent**self.unsent_exponent
            * mean_rate**self.mean_rate_exponent
            * backlog**self.backlog_exponent
            * required_rate**self.required_rate_exponent
            * (1 + self.completion_bonus * (rates >= unsent))
            * (1 + self.was_served_bonus * service.was_served[..., None])
        )
        will_miss = predict_deadline_misses(service, rates, self.deadline_miss_threshold)
        return metric.where(~will_miss, INDEX_DEADLINE_MISS_FACTOR * useful)


TUNED_INDEX = IndexMetric(0.39, -2.06, -0.32, -0.45, 0.17, 0.41, 0.23, -0.06, 1.02, 1.05)
"""Tuned on validation episodes of `d2d-online` by benchmarks/index_rule.py."""

TEXTBOOK_METRICS = {
    "max-rate": compute_max_rate,
    "max-weight": compute_max_weight,
    "edf": compute_edf,
    "m-lwdf": compute_m_lwdf,
}
RULES = {
    **{
        name: Rule(partial(rank_deadline_misses_last, compute_metric))
        for name, compute_metric in TEXTBOOK_METRICS.items()
    },
    "index-rule": Rule(TUNED_INDEX),
    "index-rule-current": Rule(TUNED_INDEX, knows_more=True),
}
