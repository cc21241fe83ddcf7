"""Runs any method through an episode for each draw, and reduces the slots to result columns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.plugins import parameters_of
from irslab.config.scenario import Scenario
from irslab.physics.draws import Draws
from irslab.physics.link import compute_jain_fairness
from irslab.physics.report import OnlineMethod, Report
from irslab.physics.scoring import (
    add_energy_efficiency,
    compute_packet_metrics,
    compute_slot_metrics,
)
from irslab.physics.simulator import StepRecord, build_model, run_episode
from irslab.physics.system import Channels, Decision, build_system


class EpisodeSummary(NamedTuple):
    """The result of S episodes.

    Attributes:
        metrics: The result columns, by name.
        decision: That of the last slot.
        channels: The true ones after the episode's own number of slots, whatever its warm-up.
            Their fingerprint identifies the draw.
    """

    metrics: dict[str, Float[Tensor, " S"]]
    decision: Decision
    channels: Channels


def has_memory(method: Callable[..., Any]) -> bool:
    return "memory" in parameters_of(method)


def as_online_method(method: Any) -> OnlineMethod:
    """Return a policy's `decide_slot`, a function with a `memory`, or a solver on each report."""
    if has_memory(online_method := getattr(method, "decide_slot", method)):
        return online_method

    def solve_report(
        report: Report, memory: None, scenario: Scenario, rng: np.random.Generator
    ) -> tuple[Decision, None]:
        return method(report.channels, scenario, rng), None

    return solve_report


def run_method(
    method: Any, draws: Draws, scenario: Scenario, rng: np.random.Generator
) -> Iterator[StepRecord]:
    """Yield the slots of `method` on `draws`. One that `knows_more` gets the true channels."""
    if getattr(method, "knows_more", False):
        scenario = scenario.made_current()
    return run_episode(build_model(scenario), as_online_method(method), draws, rng)


def evaluate_method(
    method: Any, draws: Draws, scenario: Scenario, rng: np.random.Generator
) -> EpisodeSummary:
    return summarize_episode(run_method(method, draws, scenario, rng), scenario)


def summarize_episode(records: Iterable[StepRecord], scenario: Scenario) -> EpisodeSummary:
    """Return each metric's mean over the scored slots, and the packet counts.

    Over several slots, fairness is among the users' mean rates; with packets, among the shares
    that they delivered.
    """
    system, slot_count = build_system(scenario), scenario.timing.slot_count
    sums: dict[str, Any] = defaultdict(int)
    for index, record in enumerate(records, 1):
        if index == slot_count:
            channels = record.after.true
        if record.slot_index >= 0:
            metrics = compute_slot_metrics(system, record.outcome, record.decision)
            metrics["user_rates"] = system.get_user_rates(record.outcome)
            metrics["decision_ms"] = torch.tensor(1e3 * record.decision_s, dtype=torch.float64)
            for name, values in metrics.items():
                sums[name] += values.detach().double() if slot_count > 1 else values.detach()
    means = {name: total / slot_count for name, total in sums.items()} if slot_count > 1 else sums
    draw_count, decision_ms = len(channels), means.pop("decision_ms")
    shares, totals = means.pop("user_rates"), record.after.totals
    if totals is not None:
        shares = (1 - totals.lost / totals.due).nan_to_num(1)
    if totals is not None or slot_count > 1:
        means["jain_fairness"] = compute_jain_fairness(shares)
    means = compute_packet_metrics(record.after, scenario) | add_energy_efficiency(means, scenario)
    means["decision_ms"] = (decision_ms / draw_count).repeat(draw_count)
    return EpisodeSummary(means, record.decision, channels)
