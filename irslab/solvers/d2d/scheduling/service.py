"""The scheduler that all rules and learners share.

From a metric for each pair and block, it computes the maximum-weight matching, updates the phases,
and sets beams and powers with a margin. Where blocks can be shared, a search with several pairs per
block replaces that plan in the slots in which it is expected to send more.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

from jaxtyping import Bool, Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.links import SILENT
from irslab.physics.online.queues import Queues
from irslab.physics.report import Report
from irslab.solvers.assignment import solve_assignment
from irslab.solvers.d2d.scheduling.one_to_one import (
    ReuseOptions,
    build_plan,
    compute_reuse_options,
    update_phases,
)
from irslab.solvers.d2d.scheduling.shared_blocks import search_shared_plan, select_plan
from irslab.solvers.d2d.sharing.problem import Problem, SolverState
from irslab.solvers.network_estimate import NetworkEstimate

MEAN_RATE_SLOTS = 20  # the time constant of the mean rate
MIN_QUEUE_WEIGHT = 1e-6  # of the largest; a pair of weight zero still takes an idle block


class SchedulerState(NamedTuple):
    """The result of one slot, and the scheduler's memory in the next.

    Attributes:
        plan: The slot's blocks, powers, beams and phases; see `SolverState.decision`.
        mean_rate: As in `Service`.
    """

    plan: SolverState
    mean_rate: Float[Tensor, "S M"]


@dataclass(frozen=True)
class Service:
    """The scheduling problem of one slot.

    Attributes:
        plan: That of the previous slot.
        options: The powers and rates of one-to-one reuse, at the previous slot's phases.
        rates: Each pair's expected rate as the only pair on each block, in packets per slot.
        mean_rate: The moving average of each pair's highest rate, in packets per slot.
    """

    slot: int
    queues: Queues
    problem: Problem
    plan: SolverState
    options: ReuseOptions
    rates: Float[Tensor, "S M B"]
    mean_rate: Float[Tensor, "S M"]

    @classmethod
    def of(cls, report: Report, state: SchedulerState | None, scenario: D2DScenario) -> Self:
        """Return the problem of one slot.

        Args:
            report: The slot's known channels and queues.
            state: What `serve` returned in the previous slot, or None in the first.
        """
        assert report.queues is not None
        known = report.channels.double() if scenario.is_certain else report.channels
        problem = Problem.from_estimate(NetworkEstimate.from_channels(known, scenario), scenario)
        if state is None:
            zeros = problem.weights.new_zeros(len(known), scenario.num_elements)
            plan = problem.create_state(zeros if scenario.num_elements else None)
        else:
            plan = state.plan
        options = compute_reuse_options(problem, plan.phases_rad)
        rates = options.rate.float() / scenario.traffic.packet_size
        mean_rate = rates.amax(-1)
        if state is not None:
            mean_rate = state.mean_rate.lerp(mean_rate, 1 / min(report.slot + 1, MEAN_RATE_SLOTS))
        return cls(report.slot, report.queues, problem, plan, options, rates, mean_rate)

    @property
    def useful(self) -> Float[Tensor, "S M B"]:
        """The packets that each pair would send on each block: `rates`, limited to its backlog."""
        return self.rates.minimum(self.queues.backlog[..., None])

    @property
    def was_served(self) -> Bool[Tensor, "S M"]:
        """Whether each pair had a block in the previous slot."""
        return self.plan.block[:, self.problem.scenario.num_cus :] != SILENT

    def apply_pair_weights(self, metric: Float[Tensor, "S M B"]) -> Float[Tensor, "S M B"]:
        """Return `metric` times each pair's weight, and zero where a pair would send nothing."""
        metric = metric * (self.useful > 0)
        if (weights := self.problem.scenario.queue_weights) is None:
            return metric
        min_weight = MIN_QUEUE_WEIGHT * max(weights)
        return metric * metric.new_tensor(weights).clamp_min(min_weight)[:, None]

    def serve(self, metric: Float[Tensor, "S M B"]) -> SchedulerState:
        """Return the slot's plan, and the state for the next slot.

        Args:
            metric: The utility of serving each pair on each block. A pair is served only where it
                is positive.
        """
        metric, problem = self.apply_pair_weights(metric), self.problem
        plan = self._plan_one_to_one(metric)
        if problem.scenario.block_limit > 1:
            packet_weights = metric.amax(-1) / self.useful.amax(-1).clamp_min(1e-20)
            shared_plan = search_shared_plan(problem, self.plan, packet_weights, self.slot)
            plan = select_plan(problem, [plan, shared_plan], packet_weights, self.queues.backlog)
        return SchedulerState(plan, self.mean_rate)

    def _plan_one_to_one(self, metric: Float[Tensor, "S M B"]) -> SolverState:
        """Return the plan of the maximum-weight matching, with the phases updated for it."""
        problem, block = self.problem, solve_assignment(metric)
        plan = build_plan(self.options, block, self.plan.phases_rad, problem)
        if plan.phases_rad is None:
            return plan
        phases_rad = update_phases(problem, plan, self.options, block)
        return build_plan(compute_reuse_options(problem, phases_rad), block, phases_rad, problem)
