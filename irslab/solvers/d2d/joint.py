"""The strongest solver: a multi-start annealing search over phases, blocks, powers and beams."""

import copy
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.solvers.d2d.relaxation import compute_interference_free_bound
from irslab.solvers.d2d.selection import select_strategy
from irslab.solvers.d2d.sharing.problem import Problem, SolverState
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.starts import check_effort, select_best_decision


def joint(
    channels: D2DChannels, scenario: D2DScenario, rng: np.random.Generator, *, effort: float = 1.0
) -> D2DDecision:
    """Return the decision with the highest expected served SE that the search finds.

    If blocks can be shared, the result for `pairs_per_block=1` is a candidate too. If the channels
    are so uncertain that the surface lowers the expected SE, it is switched off.

    Args:
        channels: The known channels.
        scenario: The scenario of `channels`.
        rng: The source of the search's random numbers.
        effort: A positive factor on the search time.
    """
    check_effort(effort)
    estimate = NetworkEstimate.from_channels(channels.double(), scenario)
    problem, strategy = Problem.from_estimate(estimate, scenario), select_strategy(scenario)
    unshared, unshared_rng = scenario.replace(pairs_per_block=1), copy.deepcopy(rng)
    candidates = [strategy.search(estimate, rng, effort)]
    if scenario.block_limit > 1:
        unshared_bound = compute_interference_free_bound(Problem.from_estimate(estimate, unshared))
        if (_evaluate_decision(candidates[0], problem) < unshared_bound).any():
            # `unshared` has no shape for the channels between pairs, so it cannot estimate them.
            subset = replace(channels, tx_other_rx=None).with_estimate(channels.estimate)
            candidates.append(joint(subset, unshared, unshared_rng, effort=effort))
    if scenario.num_elements and not scenario.is_certain:
        candidates.append(strategy.decide(estimate, None))
    if len(candidates) == 1:
        return candidates[0]
    values = [_evaluate_decision(candidate, problem) for candidate in candidates]
    return select_best_decision(candidates, torch.stack(values, 1))


def _evaluate_decision(decision: D2DDecision, problem: Problem) -> Float[Tensor, " S"]:
    """Return the expected served SE of `decision`, with the problem's normalised weights."""
    links = decision.build_links(problem.scenario)
    with_irs = problem.evaluate(SolverState.from_links(decision.phases_rad, links))
    if decision.irs_on is None:
        return with_irs
    return with_irs.where(decision.irs_on, problem.evaluate(SolverState.from_links(None, links)))
