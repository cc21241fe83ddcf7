"""Local ascent steps on the weighted sum rate: of the powers, the beams and the phases.

`smoothing` raises each gain as if by phase errors of that variance, in rad^2, which keeps a null
from locking the phases too early.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.link import compute_power_ratio, compute_rate
from irslab.physics.links import (
    SILENT,
    compute_interference_mask,
    compute_max_sinr_directions,
    compute_received_powers,
    sum_received_power,
)
from irslab.physics.surface import compute_reflection, compute_reflection_slope
from irslab.solvers.d2d.margin import compute_margin_unit
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, SolverState
from irslab.solvers.steering import MOMENTUM, compute_network_step

POWER_EXPONENT = 1.3
MIN_POWER = 1e-9
MAX_DUAL_WEIGHT = 100.0
DUAL_EXPONENT = 0.5
TARGET_SLACK = 1e-4  # nats by which a target exceeds its minimum, since powers converge gradually
MARGIN = 1.4  # in the units of `compute_margin_unit`, for each cube root of the nats at risk
COMBINER_NULL_WEIGHT = 0.003
FEASIBILITY_STEPS = 12
ADMISSION_FRACTION = 0.8  # a pair below this fraction of its minimum rate is silenced
IDLE_RATE = 1e-3  # bit/s/Hz up to which a pair counts as not served


class Marginals(NamedTuple):
    """The derivatives of each link's weighted rate `w ln(1 + S / (1 + I))`, in nats.

    The marginal utility of signal power S is `w / (1 + S + I)`. The `price` of interference I is
    the negated derivative by I: that utility times the link's SINR.
    """

    utility: Float[Tensor, "S L"]
    price: Float[Tensor, "S L"]

    @classmethod
    def from_gains(
        cls, gain: Tensor, power: Tensor, interference_mask: Tensor, weights: Tensor
    ) -> Marginals:
        return cls.from_powers(*compute_received_powers(gain, power, interference_mask), weights)

    @classmethod
    def from_powers(
        cls, signal: Tensor, interference: Tensor, weights: Tensor | float
    ) -> Marginals:
        utility = weights / (1 + signal + interference)
        return cls(utility, utility * compute_power_ratio(signal, interference))

    def compute_cost(self, cross_gain: Float[Tensor, "S L L"]) -> Float[Tensor, "S L"]:
        """Return the nats that other links lose for each unit of a link's power.

        `cross_gain` is the gain matrix times the interference mask.
        """
        return (self.price[:, None] @ cross_gain)[:, 0]


def compute_sinr_targets(
    channel: EffectiveChannel, state: SolverState, interference_mask: Tensor
) -> Float[Tensor, "S L"]:
    """Return each sending link's minimum SINR, with a margin for the uncertainty of its SINR.

    The margin grows with the rate that an outage loses: a pair's own, or all of a CU's block.
    """
    margin: Tensor | float = 0.0
    if (variance := channel.compute_sinr_variance(state, interference_mask)) is not None:
        cus = channel.problem.scenario.num_cus
        nats = channel.compute_rates(state, interference_mask).detach() * math.log(2)
        pair_nats = (nats[:, None] * interference_mask[:, :cus]).sum(-1)
        outage_loss = torch.cat([pair_nats, 0 * nats[:, cus:]], 1) + nats
        margin = MARGIN * compute_margin_unit(variance * outage_loss)
    return channel.problem.min_sinr * (state.block != SILENT) * torch.e ** (TARGET_SLACK + margin)


def update_powers(channel: EffectiveChannel, state: SolverState, step_count: int) -> SolverState:
    """Multiply each power by `(marginal utility / marginal cost)^POWER_EXPONENT` in each step.

    A power stays above what its SINR target needs, and where that binds, its dual weight grows. The
    bound is dropped for a pair whose minimum rate is less than the cost of its interference.
    """
    problem, mask = channel.problem, compute_interference_mask(state.block)
    power, dual_weight = state.power, state.dual_weight
    desired, cross = channel.gain.diagonal(dim1=1, dim2=2), channel.gain * mask
    noise_limited = compute_sinr_targets(channel, state, mask) / desired.clamp_min(1e-30)
    is_sending = state.block != SILENT
    for _ in range(step_count):
        marginals = Marginals.from_powers(
            desired * power, sum_received_power(cross, power), problem.weights * dual_weight
        )
        cost = marginals.compute_cost(cross)
        ratio = (marginals.utility * desired + 1e-30) / (cost + 1e-30)
        power = (power * ratio.clamp(1e-4, 1e4) ** POWER_EXPONENT).clamp(MIN_POWER, 1) * is_sending
        if problem.min_sinr.any():
            floor = noise_limited * (1 + sum_received_power(cross, power))
            is_beneficial = floor * cost < problem.weights * problem.min_sinr.log1p()
            floor = floor * (problem.is_cu | is_beneficial)
            shortfall = (floor / power.clamp_min(MIN_POWER)).detach().clamp(1e-2, 1e2)
            dual_weight = (dual_weight * shortfall**DUAL_EXPONENT).clamp(1, MAX_DUAL_WEIGHT)
            power = torch.maximum(power, floor.clamp_max(1))
    return replace(state, power=power, dual_weight=dual_weight)


def enforce_minimum_rates(
    channel: EffectiveChannel, state: SolverState, step_count: int = FEASIBILITY_STEPS
) -> SolverState:
    """Return `state` with powers that meet the SINR targets, and unserved pairs silenced.

    Each step raises the powers to their targets, then scales down the pairs whose CU is short.
    """
    problem, mask = channel.problem, compute_interference_mask(state.block)
    cus, is_cu = problem.scenario.num_cus, problem.is_cu
    desired, cross = channel.gain.diagonal(dim1=1, dim2=2).clamp_min(1e-30), channel.gain * mask
    target = compute_sinr_targets(channel, state, mask)
    admission_rate = ADMISSION_FRACTION * compute_rate(problem.min_sinr)
    state = _silence_links(state, (channel.compute_rates(state, mask) < admission_rate) & ~is_cu)
    power, target = state.power, target * (state.block != SILENT)
    occupancy = Occupancy(state.block, problem.scenario)
    for _ in range(step_count if problem.min_sinr.any() else 0):
        required = target * (1 + sum_received_power(cross, power)) / desired
        power = torch.maximum(power, required.clamp_max(1))
        interference = sum_received_power(cross[:, :cus], power)
        required = target[:, :cus] * (1 + interference) / desired[:, :cus]
        cu_power = torch.maximum(power[:, :cus], required.clamp_max(1))
        # A CU that misses its target even with no interference has no headroom for pairs.
        headroom = cu_power * desired[:, :cus] / target[:, :cus].clamp_min(1e-20) - 1
        scale = (headroom / interference.clamp_min(1e-20)).clamp(0, 1).where(target[:, :cus] > 0, 1)
        power = torch.cat([cu_power, power[:, cus:] * occupancy.gather_cu_values(scale, 1)], 1)
    state = replace(state, power=power)
    is_idle = channel.compute_expected_rates(state) <= IDLE_RATE * problem.weights
    return _silence_links(state, is_idle & ~is_cu)


def _silence_links(state: SolverState, mask: Bool[Tensor, "S L"]) -> SolverState:
    return replace(state, block=state.block.masked_fill(mask, SILENT), power=state.power * ~mask)


def update_beams(
    channel: EffectiveChannel, state: SolverState, smoothing: float = 0.0
) -> EffectiveChannel:
    """Return the channels with new beams or, on the uplink, with the MMSE combiners of `state`.

    Each beam trades its CU's signal against the priced interference at the pairs on its block.
    """
    problem, scenario = channel.problem, channel.problem.scenario
    if not scenario.has_beams:
        return channel if channel.combiners is None else channel.with_state(state)
    cus, antennas = scenario.num_cus, scenario.num_antennas
    mask = compute_interference_mask(state.block)
    gain = channel.gain + smoothing * channel.reflected if smoothing else channel.gain
    marginals = Marginals.from_gains(gain, state.power, mask, problem.weights * state.dual_weight)
    loads = mask.mT[:, :cus] * marginals.price[:, None]
    power_utility = (marginals.utility * gain.diagonal(dim1=1, dim2=2))[:, :cus]
    variance = smoothing * problem.estimate.reflected + (
        0 if channel.channel_variance is None else channel.channel_variance
    )
    floor = power_utility + (loads * variance[..., :antennas].mean(-1)[:, None]).sum(-1)
    beams = compute_max_sinr_directions(channel.channels[..., :antennas], loads, floor)
    return channel.with_state(replace(state, beams=beams))


def compute_phase_step(
    channel: EffectiveChannel,
    state: SolverState,
    smoothing: float,
    nulls_per_element: float,
    is_free: Bool[Tensor, "S N"] | None = None,
) -> Float[Tensor, "S N"]:
    """Return a reweighted Gauss-Newton step of the phases in `is_free`, in radians."""
    assert state.phases_rad is not None
    problem, scenario = channel.problem, channel.problem.scenario
    mask, gain = (
        compute_interference_mask(state.block),
        channel.gain + smoothing * channel.reflected,
    )
    weights = problem.weights * state.dual_weight
    utility, price = Marginals.from_gains(gain, state.power, mask, weights)
    weight = (torch.diag_embed(utility) - price[..., None] * mask) * state.power[:, None]
    coefficients = compute_reflection(state.phases_rad, problem.surface)
    slope = compute_reflection_slope(state.phases_rad, coefficients, problem.surface)
    null_weight = _compute_null_weights(channel, weight, mask)
    null_count = max(1, min(_count_interferers(scenario), count_nulls(scenario, nulls_per_element)))
    return compute_network_step(
        channel.build_network(), slope, weight, null_weight, channel.reflected, null_count, is_free
    )


def _count_interferers(scenario: D2DScenario) -> int:
    """Return the maximum number of interfering channels in any assignment."""
    link_count, limit = scenario.num_cus + scenario.num_pairs, scenario.block_limit
    return min(link_count * (link_count - 1), scenario.blocks * (limit + 1) * limit)


def count_nulls(scenario: D2DScenario, nulls_per_element: float) -> int:
    """Return the number of channels that a phase step may null."""
    return round(nulls_per_element * max(scenario.num_elements, 8))


def _compute_null_weights(channel: EffectiveChannel, weight: Tensor, mask: Tensor) -> Tensor:
    """Return `weight`, reduced where a combiner has enough antennas to track its own nulls."""
    if channel.combiners is None:
        return weight
    problem = channel.problem
    has_spare_antennas = problem.is_cu & (mask.sum(-1) < problem.scenario.num_antennas)
    return weight * torch.where(has_spare_antennas, COMBINER_NULL_WEIGHT, 1.0)[..., None]


def apply_phase_step(state: SolverState, step_rad: Float[Tensor, "S N"]) -> SolverState:
    """Return `state` after the step and Nesterov's look-ahead, where the next step is computed."""
    assert state.phases_rad is not None and state.velocity is not None
    velocity = MOMENTUM * state.velocity + step_rad
    phases_rad = state.phases_rad + step_rad + MOMENTUM * velocity
    return replace(state, phases_rad=phases_rad, velocity=velocity)
