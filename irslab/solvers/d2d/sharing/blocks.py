"""Moves of pairs between blocks: one pair leaves each block, and a matching fills the vacancies."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

from irslab.config.d2d import D2DScenario
from irslab.physics.link import compute_power_ratio, compute_rate
from irslab.physics.links import SILENT, compute_block_membership, compute_interference_mask
from irslab.solvers.assignment import solve_assignment
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState
from irslab.solvers.d2d.sharing.steps import compute_sinr_targets

BACK_OFF_DECADES = 0.25, 3.8  # the range from which the lower of a pair's two entry powers is drawn
KEEP_PROBABILITY = 0.15  # that no pair leaves a block which is below its capacity
MAX_MOVES = 6
NULL_COST, DIRECT_PRICE = 2.3, 0.5  # see `_compute_optimistic_gain`


def move_pairs(
    channel: EffectiveChannel,
    state: SolverState,
    rng: np.random.Generator,
    move_count: int,
    price: float | None,
    noise: float,
    share_random_numbers: bool,
) -> SolverState:
    """In each move, remove a random pair from each block, and add at most one to each block.

    Args:
        channel: The channels at `state`.
        state: The blocks, powers and dual weights to update.
        rng: The source of the random choices.
        move_count: The number of moves.
        price: If given, the moves anticipate nulls at this cost; see `CoolingSchedule`.
        noise: The standard deviation of the noise on the insertion values, in bit/s/Hz.
        share_random_numbers: Whether all draws use the same random numbers.
    """
    problem, scenario = channel.problem, channel.problem.scenario
    num_pairs, num_blocks = scenario.num_pairs, scenario.blocks
    gain = (channel.gain if price is None else _compute_optimistic_gain(channel, price)).detach()
    targets = compute_sinr_targets(channel, state, compute_interference_mask(state.block))
    cu_target = targets[:, : scenario.num_cus]
    excess_count = num_pairs - num_blocks * scenario.block_limit
    candidate_count = min(num_pairs, num_blocks + max(2, min(num_blocks, excess_count)))
    row_count = 1 if share_random_numbers else len(state)
    for _ in range(move_count):
        keys = torch.as_tensor(rng.random((row_count, num_pairs + num_blocks)), device=state.device)
        state, candidates = _remove_pairs(scenario, state, keys, candidate_count)
        levels = gain.new_tensor([1, 10 ** -rng.uniform(*BACK_OFF_DECADES)])
        insertions = _evaluate_insertions(problem, state, gain, cu_target, candidates, levels)
        normals = rng.standard_normal((row_count, candidate_count, num_blocks), np.float32)
        jitter = noise * torch.as_tensor(normals, device=state.device)
        state = _insert_pairs(scenario, state, candidates, insertions, jitter)
    return state


def _compute_optimistic_gain(channel: EffectiveChannel, price: float) -> Float[Tensor, "S L L"]:
    """Return the gains if each interfering channel can be nulled at a cost, in nats.

    A null takes a phase change of squared norm about `gain / reflected`, at `price` for each unit.
    Keeping it takes a degree of freedom (`NULL_COST`), and enough reflection to cancel the direct
    path (`DIRECT_PRICE`). A channel counts as the lesser of that cost and its gain with no null.
    """
    gain, direct, reflected = channel.gain, channel.direct_gain, channel.reflected
    cost = NULL_COST + (price * gain + DIRECT_PRICE * direct) / reflected.clamp_min(1e-30)
    nulled = cost.clamp_max(60).expm1() + (0 if channel.variance is None else channel.variance)
    optimistic = torch.minimum(torch.maximum(gain, direct + reflected), nulled)
    return optimistic.diagonal_scatter(gain.diagonal(dim1=1, dim2=2), dim1=1, dim2=2)


def _remove_pairs(
    scenario: D2DScenario, state: SolverState, keys: Float[Tensor, "S M+B"], candidate_count: int
) -> tuple[SolverState, Int[Tensor, "S C"]]:
    """Silence the pair with the highest random key on each block that does not keep its pairs.

    Returns:
        The new state, and the candidates' link indices: removed pairs first, then silent ones.
    """
    block = state.block[:, scenario.num_cus :]
    pair_keys, block_keys = keys.tensor_split([scenario.num_pairs], 1)
    member = compute_block_membership(block, scenario.blocks)
    is_kept = (block_keys < KEEP_PROBABILITY) & (member.sum(1) < scenario.block_limit)
    highest_key = (member * pair_keys[..., None]).amax(1).masked_fill(is_kept, 2)
    is_removed = pair_keys == pad(highest_key, (1, 0), value=2).gather(1, block + 1)
    priority = pair_keys + (block == SILENT) + 2 * is_removed
    candidates = scenario.num_cus + priority.topk(candidate_count, sorted=False).indices
    mask = pad(is_removed, (scenario.num_cus, 0))
    state = replace(state, block=state.block.masked_fill(mask, SILENT), power=state.power * ~mask)
    return state, candidates


class Insertions(NamedTuple):
    """The result of adding each of C candidates to each block, and in the last row of adding none.

    Attributes:
        value: The block's weighted served SE, in bit/s/Hz.
        pair_power, cu_power: The powers of the candidate and of the block's CU.
        back_off: The factor on the powers of the block's present pairs.
    """

    value: Float[Tensor, "S C1 B"]
    pair_power: Float[Tensor, "S C1 B"]
    cu_power: Float[Tensor, "S C1 K"]
    back_off: Float[Tensor, "S C1 B"]


def _evaluate_insertions(
    problem: Problem,
    state: SolverState,
    gain: Float[Tensor, "S L L"],
    cu_target: Float[Tensor, "S K"],
    candidates: Int[Tensor, "S C"],
    levels: Float[Tensor, " O"],
) -> Insertions:
    """Return each insertion at the best of several power options.

    The candidate sends one of `levels` times the most that the CU tolerates. All pairs then back
    off until the CU can meet `cu_target`, and the CU is at its limit or exactly at that target.
    Arrays have the axes (S, option, candidate, link or block).
    """
    cus, blocks = problem.scenario.num_cus, problem.scenario.blocks
    member, power = (
        compute_block_membership(state.block, blocks).to(gain.dtype),
        state.power.detach(),
    )
    desired, weights, min_sinr = (
        gain.diagonal(dim1=1, dim2=2),
        problem.weights,
        problem.min_sinr[-1],
    )
    index = candidates[..., None].expand(-1, -1, gain.shape[-1])
    outgoing, incoming = gain.mT.gather(1, index), gain.gather(1, index)
    pair_power = member * (power * ~problem.is_cu)[..., None]
    interference = (gain.diagonal_scatter(0 * desired, dim1=1, dim2=2) @ pair_power * member).sum(
        -1
    )
    outgoing, incoming, interference = _apply_antenna_nulls(
        problem.scenario, member, outgoing, incoming, interference
    )
    outgoing, interference = pad(outgoing, (0, 0, 0, 1))[:, None], interference[:, None, None]

    def pad_to_blocks(cu_values: Tensor, fill: float = 0) -> Tensor:
        return cu_values if blocks == cus else pad(cu_values, (0, blocks - cus), value=fill)

    def broadcast_to_links(block_values: Tensor) -> Tensor:
        return (block_values.flatten(1, 2) @ member.mT).unflatten(1, block_values.shape[1:3])

    def compute_served_rate(signal: Tensor, interference: Tensor) -> Tensor:
        sinr = compute_power_ratio(signal, interference)
        return compute_rate(sinr) * (sinr >= min_sinr)

    # The powers of each option.
    cu_gain, target = desired[:, None, None, :cus].clamp_min(1e-30), cu_target[:, None, None]
    tolerance = (cu_gain / target.clamp_min(1e-30) - 1).clamp(1e-30, 1e30)
    max_entry_power = pad_to_blocks(tolerance / outgoing[..., :cus].maximum(tolerance), 1)
    entry_power = max_entry_power * levels[:, None, None]
    cu_interference = interference[..., :cus] + entry_power[..., :cus] * outgoing[..., :cus]
    back_off = pad_to_blocks(tolerance / cu_interference.maximum(tolerance), 1)
    entry_power, link_back_off = entry_power * back_off, broadcast_to_links(back_off)
    interference = link_back_off * interference + broadcast_to_links(entry_power) * outgoing
    signal = link_back_off * (desired * power)[:, None, None]
    cu_power = (target * (1 + interference[..., :cus]) / cu_gain).clamp_max(1)
    if cus:
        cu_power = torch.cat([torch.ones_like(cu_power), cu_power], 1)
        interference, signal, entry_power, back_off = (
            torch.cat([tensor, tensor], 1)
            for tensor in (interference, signal, entry_power, back_off)
        )

    # The weighted rates of the CUs, of the present pairs and of the candidate.
    cu_sinr = compute_power_ratio(cu_power * cu_gain, interference[..., :cus])
    cu_rates = compute_rate(cu_sinr) * weights[:, None, None, :cus]
    from_cu = cu_power.flatten(1, 2) @ (gain[:, cus:, :cus] * member[:, cus:, :cus]).mT
    present_rates = compute_served_rate(
        signal[..., cus:].flatten(1, 2), interference[..., cus:].flatten(1, 2) + from_cu
    )
    present_rates = present_rates @ (member * weights[..., None])[:, cus:]
    present_rates = present_rates.unflatten(1, interference.shape[1:3])
    entry_rates = compute_served_rate(
        entry_power[:, :, :-1] * desired.gather(1, candidates)[:, None, :, None],
        pad_to_blocks(cu_power[:, :, :-1] * incoming[:, None, :, :cus])
        + back_off[:, :, :-1] * (incoming @ pair_power)[:, None],
    )
    entry_rates = pad(entry_rates * weights.gather(1, candidates)[:, None, :, None], (0, 0, 0, 1))
    total = present_rates + entry_rates + pad_to_blocks(cu_rates)
    value, best = (total * pad_to_blocks(cu_gain >= target, True)).max(1, keepdim=True)
    powers = entry_power.gather(1, best), cu_power.gather(1, best[..., :cus])
    return Insertions(*(tensor[:, 0] for tensor in (value, *powers, back_off.gather(1, best))))


def _apply_antenna_nulls(
    scenario: D2DScenario, member: Tensor, outgoing: Tensor, incoming: Tensor, interference: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Zero the interference with the A - 1 pairs of a block that a station with A antennas nulls.

    Takes and returns the gains from and to each candidate, and each link's present interference.
    """
    cus = scenario.num_cus
    if scenario.num_antennas == 1 or not cus:
        return outgoing, incoming, interference
    pair_count = member[:, cus:, :cus].sum(1)
    spare_count = pad(scenario.num_antennas - 1 - pair_count, (0, scenario.num_pairs), value=-1)
    if scenario.link == "uplink":
        return outgoing * (spare_count <= 0)[:, None], incoming, interference * (spare_count < 0)
    return outgoing, incoming * (spare_count <= 0)[:, None], interference


def _insert_pairs(
    scenario: D2DScenario,
    state: SolverState,
    candidates: Int[Tensor, "S C"],
    insertions: Insertions,
    jitter: Float[Tensor, "S C B"],
) -> SolverState:
    """Apply the maximum-weight matching of silent candidates to blocks below their capacity."""
    cus, old_block = scenario.num_cus, state.block.gather(1, candidates)
    load = compute_block_membership(state.block[:, cus:], scenario.blocks).sum(1)
    is_allowed = (old_block == SILENT)[..., None] & (load < scenario.block_limit)[:, None]
    value_change = insertions.value[:, :-1] - insertions.value[:, -1:]
    new_block = solve_assignment((value_change + jitter) * is_allowed)
    is_inserted = compute_block_membership(new_block, scenario.blocks)
    is_selected = torch.cat([is_inserted, ~is_inserted.any(1, keepdim=True)], 1)
    back_off = pad((insertions.back_off * is_selected).sum(1), (1, 0)).gather(1, state.block + 1)
    entry_power = (insertions.pair_power[:, :-1] * is_inserted).sum(-1)
    power = (state.power * back_off).scatter_add(1, candidates, entry_power)
    power = torch.cat([(insertions.cu_power * is_selected[..., :cus]).sum(1), power[:, cus:]], 1)
    block = state.block.scatter(1, candidates, torch.maximum(old_block, new_block))
    dual_weight = state.dual_weight.masked_fill(block != state.block, 1)
    return replace(state, block=block, power=power, dual_weight=dual_weight)


def count_moves_per_round(problem: Problem) -> int:
    """Return enough moves to reconsider each sending pair about every second round.

    If all pairs fit on the only block and no rate has a minimum, power control does most of that.
    """
    scenario = problem.scenario
    num_pairs, num_blocks, limit = scenario.num_pairs, scenario.blocks, scenario.block_limit
    if num_blocks == 1 and limit == num_pairs and not problem.min_sinr.any():
        return 1
    return min(max(2, min(num_pairs // num_blocks, limit) // 2), MAX_MOVES)


def assign_round_robin(rank: Int[Tensor, "S M"], scenario: D2DScenario) -> Int[Tensor, "S M"]:
    """Return block `rank mod B` for each pair, or `SILENT` once all blocks are at capacity."""
    capacity = scenario.blocks * scenario.block_limit
    return torch.where(rank < capacity, rank % scenario.blocks, SILENT)
