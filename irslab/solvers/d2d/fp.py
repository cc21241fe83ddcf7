"""The `fp` solver: fractional programming over the powers, beams and phases in turn.

With no IRS it is FPLinQ (Shen and Yu, IEEE ISIT, 2017). One pair per block and shared blocks take
the same code path: the number of pairs per block is a parameter of each start.
"""

import math
from dataclasses import replace
from itertools import product, starmap
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.link import compute_power_ratio, compute_rate
from irslab.physics.links import SILENT, compute_block_membership, compute_interference_mask
from irslab.physics.surface import draw_random_phases
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.d2d.sharing.steps import compute_sinr_targets, enforce_minimum_rates
from irslab.solvers.fractional import (
    ITERATIONS_PER_EFFORT,
    PhaseOptimizer,
    QuadraticBound,
    solve_power_limited_beams,
)
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.starts import check_effort, select_best_arrays, split_into_chunks
from irslab.units import db_to_ratio

START_POWER_RATIOS_DB = (0, -16, 16, 32)
POWER_CAP_FRACTION = 0.8  # of the iterations, in which no power exceeds its initial value


class Start(NamedTuple):
    """The parameters of an initial allocation.

    Attributes:
        power_ratio_db: The pairs' power over the CUs', each as a fraction of its limit.
        pairs_per_block: The maximum number of pairs that it assigns to a block.
    """

    power_ratio_db: float
    pairs_per_block: int


def solve_fp(
    channels: D2DChannels, scenario: D2DScenario, rng: np.random.Generator, *, effort: float = 1.0
) -> D2DDecision:
    """Return the result of fractional programming from random phases and greedy blocks.

    The quadratic transform has no minimum rates. So each iteration raises a CU's power to its SINR
    target, and at the end the powers are adjusted to the same targets as in every solver.

    Args:
        channels: The known channels.
        effort: The iteration count, in units of `ITERATIONS_PER_EFFORT`.
    """
    check_effort(effort)
    estimate = NetworkEstimate.from_channels(channels.double(), scenario)
    problem = Problem.from_estimate(estimate, scenario)
    initial_rad = draw_random_phases((len(channels), scenario.num_elements), rng, channels.device)
    iteration_count, starts = math.ceil(ITERATIONS_PER_EFFORT * effort), _list_starts(scenario)
    solutions = [
        _solve_from_starts(problem[chunk], initial_rad[chunk], starts, iteration_count)
        for chunk in split_into_chunks(len(channels), len(starts) * scenario.draw_bytes)
    ]
    return SolverState.cat(solutions).decision(scenario)


def _list_starts(scenario: D2DScenario) -> list[Start]:
    """Return starts at several power ratios, with one pair per block and with full blocks.

    The iterations change no block and reactivate no silent link. From full power and full blocks
    alone, a higher power limit or a higher `pairs_per_block` would lower the score.
    """
    if not scenario.num_cus:
        return [Start(0, scenario.block_limit)]
    return list(starmap(Start, product(START_POWER_RATIOS_DB, sorted({1, scenario.block_limit}))))


def _solve_from_starts(
    problem: Problem, phases_rad: Tensor, starts: list[Start], iteration_count: int
) -> SolverState:
    """Return each draw's best result over the `starts`, which run as one batch."""
    direct_gain, initial_states = problem.compute_effective(problem.create_state(None)).gain, []
    for ratio_db, pairs_per_block in starts:
        cu_share, d2d_share = db_to_ratio(min(-ratio_db, 0)), db_to_ratio(min(ratio_db, 0))
        power = torch.where(problem.is_cu, cu_share, d2d_share).to(direct_gain)
        block = _assign_blocks_greedily(problem, direct_gain * power, pairs_per_block)
        state = problem.create_state(phases_rad, block)
        initial_states.append(replace(state, power=state.power * power))
    num_draws = len(phases_rad)
    problem = problem[torch.arange(num_draws).repeat(len(starts))]
    solution = _run_iterations(problem, SolverState.cat(initial_states), iteration_count)
    candidates = [solution[row : row + num_draws] for row in range(0, len(solution), num_draws)]
    return select_best_arrays(candidates, problem.evaluate(solution).view(-1, num_draws).T)


def _run_iterations(problem: Problem, state: SolverState, iteration_count: int) -> SolverState:
    assert state.phases_rad is not None
    scenario, mask = problem.scenario, compute_interference_mask(state.block)
    optimizer = PhaseOptimizer(state.phases_rad, scenario.surface, iteration_count)
    problem, initial_power = problem.relax_phases(), state.power

    def build_bound(effective: EffectiveChannel, power: Tensor) -> QuadraticBound:
        return QuadraticBound.from_amplitudes(
            effective.amplitude, effective.gain, power, mask, problem.weights
        )

    for iteration in range(iteration_count):
        effective = problem.compute_effective(state)
        bound = build_bound(effective, state.power)
        state = replace(state, power=bound.optimize_powers(effective.gain))
        if scenario.has_beams:
            state = _optimize_beams(effective, state, bound)
            moments = effective.channels, effective.channel_variance
            effective = EffectiveChannel(problem, state, *moments)
        if iteration < POWER_CAP_FRACTION * iteration_count:
            state = replace(state, power=state.power.minimum(initial_power))
        state = _raise_cu_powers(effective, state, mask)
        if scenario.num_elements:
            bound = build_bound(effective, state.power)
            optimizer.step(bound, effective.build_network(), state.power)
            state = replace(state, phases_rad=optimizer.phases_rad)
    return enforce_minimum_rates(problem.compute_effective(state), state)


def _raise_cu_powers(
    effective: EffectiveChannel, state: SolverState, interference_mask: Bool[Tensor, "S L L"]
) -> SolverState:
    """Return `state` with each CU at least at the power of its SINR target, up to its limit."""
    interference = (effective.gain * interference_mask * state.power[:, None]).sum(-1)
    full_power_sinr = compute_power_ratio(effective.gain.diagonal(dim1=1, dim2=2), interference)
    min_power = compute_sinr_targets(effective, state, interference_mask) / full_power_sinr
    min_power = min_power.nan_to_num().clamp_max(1) * effective.problem.is_cu
    return replace(state, power=state.power.maximum(min_power))


def _optimize_beams(
    effective: EffectiveChannel, state: SolverState, bound: QuadraticBound
) -> SolverState:
    """Return `state` with the beam and the power of each CU that maximise `bound`."""
    assert state.beams is not None
    scenario = effective.problem.scenario
    num_cus, station = scenario.num_cus, effective.channels[..., : scenario.num_antennas]
    loads = bound.is_coupled.mT[:, :num_cus] * bound.z[:, None]
    targets = (bound.y[:, :num_cus, None] * station[:, :num_cus].conj())[..., None]
    beams = solve_power_limited_beams(station[:, None], loads, targets)[..., 0]
    norm = torch.linalg.vector_norm(beams, dim=-1)
    beams = torch.where(norm[:, None] > 0, (beams / norm[..., None]).mT, state.beams)
    power = torch.cat([norm.square().clamp_max(1), state.power[:, num_cus:]], 1)
    return replace(state, beams=beams, power=power)


def _assign_blocks_greedily(
    problem: Problem, gain: Float[Tensor, "S L L"], pairs_per_block: int
) -> Int[Tensor, "S M"]:
    """Return each pair's block, by repeatedly adding the pair that raises the sum rate most.

    Pairs are added until the blocks are full, even at a loss: power control silences them later.

    Args:
        gain: The received power at each link (row) from each link, in units of the noise.
    """
    scenario, num_cus = problem.scenario, problem.scenario.num_cus
    block, draws = (
        problem.create_state(None).block.clone(),
        torch.arange(len(gain), device=gain.device),
    )
    if scenario.blocks == 1 and pairs_per_block == scenario.num_pairs:
        return 0 * block[:, num_cus:]
    for _ in range(min(scenario.num_pairs, scenario.blocks * pairs_per_block)):
        membership = compute_block_membership(block, scenario.blocks).to(gain.dtype)
        has_capacity = membership[:, num_cus:].sum(1, True) < pairs_per_block
        is_allowed = (block[:, num_cus:, None] == SILENT) & has_capacity
        rate_changes = _compute_rate_changes(problem, gain, block, membership)
        best = rate_changes.masked_fill(~is_allowed, -torch.inf).flatten(1).argmax(1)
        block[draws, num_cus + best // scenario.blocks] = best % scenario.blocks
    return block[:, num_cus:]


def _compute_rate_changes(
    problem: Problem,
    gain: Float[Tensor, "S L L"],
    block: Int[Tensor, "S L"],
    membership: Float[Tensor, "S L B"],
) -> Float[Tensor, "S M B"]:
    """Return the change of the weighted sum rate if each silent pair joined each block."""
    num_cus, weights = problem.scenario.num_cus, problem.weights[..., None]
    signal = gain.diagonal(dim1=1, dim2=2)[..., None]
    interference = (gain * compute_interference_mask(block)).sum(-1, keepdim=True)
    rate_before = compute_rate(compute_power_ratio(signal, interference))
    rate_after = compute_rate(compute_power_ratio(signal, interference + gain[..., num_cus:]))
    pair_sinr = compute_power_ratio(signal[:, num_cus:], gain[:, num_cus:] @ membership)
    rate_loss = ((rate_before - rate_after) * weights).mT @ membership
    return compute_rate(pair_sinr) * weights[:, num_cus:] - rate_loss
