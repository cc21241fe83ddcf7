"""Scheduling where a block can carry several pairs."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from irslab.physics.links import SILENT
from irslab.solvers.d2d.sharing.anneal import Schedule, update_beams_and_powers
from irslab.solvers.d2d.sharing.problem import Problem, SolverState
from irslab.solvers.d2d.sharing.steps import enforce_minimum_rates
from irslab.solvers.starts import select_best_arrays

SCHEDULE = Schedule((0.03, 0.03), price=(3.0, 3.0), nulls=(0.9, 0.9), noise=0.0)
MOVE_ROUNDS, POWER_STEPS = 2, 4
CU_WEIGHT, MIN_PAIR_WEIGHT = 0.02, 1e-4  # relative to the highest weight of a pair


def search_shared_plan(
    problem: Problem, previous_plan: SolverState, packet_weights: Float[Tensor, "S M"], slot: int
) -> SolverState:
    """Return `previous_plan` after one round of `joint`'s search on the pairs' weighted rates.

    Args:
        packet_weights: The utility of one packet of each pair. A pair with zero stays silent.
        slot: Seeds the search.
    """
    scenario, cu_padding = problem.scenario, (problem.scenario.num_cus, 0)
    is_idle = pad(packet_weights <= 0, cu_padding)
    weights = packet_weights / packet_weights.amax(-1, True).clamp_min(1e-30)
    weights = pad(weights.clamp_min(MIN_PAIR_WEIGHT), cu_padding, value=CU_WEIGHT) * ~is_idle
    problem = Problem.from_estimate(problem.estimate, scenario, weights)

    def disable_idle_pairs(plan: SolverState) -> SolverState:
        block = plan.block.masked_fill(is_idle, SILENT)
        return replace(plan, block=block, power=plan.power * ~is_idle)

    plan, rng = disable_idle_pairs(previous_plan), np.random.default_rng(slot)
    effective = problem.relax_phases().compute_effective(plan)
    plan = disable_idle_pairs(
        SCHEDULE.move_pairs(effective, plan, 0.0, rng, MOVE_ROUNDS, share_random_numbers=True)
    )
    if plan.phases_rad is not None:
        plan = SCHEDULE.step_continuous(effective, plan, 0.0, 1)
    return enforce_minimum_rates(
        *update_beams_and_powers(problem.compute_effective(plan), plan, POWER_STEPS)
    )


def select_plan(
    problem: Problem,
    plans: list[SolverState],
    packet_weights: Float[Tensor, "S M"],
    backlog: Float[Tensor, "S M"],
) -> SolverState:
    """Return, for each episode, the plan that is expected to send the most weighted packets.

    Args:
        packet_weights: The utility of one packet of each pair.
        backlog: The packets that each pair has to send.
    """
    scenario, utilities = problem.scenario, []
    for plan in plans:
        rates = problem.compute_effective(plan).compute_expected_rates(plan) / problem.weights
        packets = (rates[:, scenario.num_cus :] / scenario.traffic.packet_size).minimum(backlog)
        utilities.append((packets * packet_weights).sum(-1))
    return select_best_arrays(plans, torch.stack(utilities, 1))
