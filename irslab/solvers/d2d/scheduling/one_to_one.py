"""Beams, powers and phases for one pair per block, with any antennas and either link direction.

A beam or a combiner reduces a pair and a block to four scalar channels, for which the best powers
have a closed form. A block with no CU is treated as one whose CU needs no protection.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import torch
from jaxtyping import Bool, Complex, Float, Int
from torch import Tensor
from torch.nn.functional import pad

from irslab.config.d2d import D2DScenario
from irslab.physics.arrays import Arrays
from irslab.physics.d2d.rates import build_d2d_links
from irslab.physics.link import power_gain
from irslab.physics.links import SILENT, TINY, compute_block_membership
from irslab.solvers.d2d.one_to_one.active import (
    ActiveLinks,
    StepParameters,
    build_gradient_function,
)
from irslab.solvers.d2d.one_to_one.powers import compute_pair_first_powers, compute_robust_powers
from irslab.solvers.d2d.sharing.problem import Problem, SolverState
from irslab.solvers.discrete import compute_min_smoothing

ABSENT_CU_SNR = 1e24  # so high that any minimum rate holds at a negligible power
SMOOTHING_SCHEDULE = (2.0, 0.6, 0.2, 0.06)  # the phase error variance that each step assumes


@dataclass(frozen=True)
class ReuseOptions(Arrays):
    """The best powers and antenna weights for each of M pairs on each of B blocks.

    Attributes:
        rate: The pair's expected served rate, in bit/s/Hz.
        cu_share, d2d_share: The powers, as fractions of their limits.
        is_nulled: Whether the station's antennas null the pair.
        weights: The station's beam or combiner, of unit norm, on each of the K CUs' blocks.
    """

    rate: Float[Tensor, "S M B"]
    cu_share: Float[Tensor, "S M B"]
    d2d_share: Float[Tensor, "S M B"]
    is_nulled: Bool[Tensor, "S M B"]
    weights: Complex[Tensor, "S M K A"] | None


class RoleViews(NamedTuple):
    """A matrix between antennas, split by the roles of its endpoints.

    Attributes:
        cu: Between the station and each CU.
        pair: Between the station and each pair: its receiver, or on the uplink its transmitter.
        cross: Between each pair and each CU.
        d2d: Between each pair's transmitter and its receiver.
    """

    cu: Tensor  # (S, 1, K, A)
    pair: Tensor  # (S, M, 1, A)
    cross: Tensor  # (S, M, K)
    d2d: Tensor  # (S, M, 1)

    @classmethod
    def from_matrix(cls, matrix: Tensor, scenario: D2DScenario) -> Self:
        """Return the views of a `matrix` (S, R, T) of channels or of their variances."""
        matrix, num_cus = matrix.mT if scenario.link == "uplink" else matrix, scenario.num_cus
        station, devices = matrix.tensor_split([matrix.shape[-1] - scenario.num_pairs], -1)
        cu, pair = station[:, None, :num_cus], station[:, num_cus:, None]
        d2d = devices[:, num_cus:].diagonal(dim1=1, dim2=2)[..., None]
        return cls(cu, pair, devices[:, :num_cus].mT, d2d)


def compute_reuse_options(
    problem: Problem, phases_rad: Float[Tensor, "S N"] | None
) -> ReuseOptions:
    """Return the options at `phases_rad`, or with None for no IRS.

    A station with several antennas either matches the CU's channel or nulls the pair's, whichever
    gives the pair the higher rate.
    """
    scenario = problem.scenario
    mean, variance = problem.estimate.compute_moments(phases_rad, scenario.surface)
    channels = RoleViews.from_matrix(mean, scenario)
    errors = None if variance is None else RoleViews.from_matrix(variance, scenario)
    if channels.cu.shape[-1] <= 1:
        return _evaluate_weights(None, False, channels, errors, scenario)

    matched = channels.cu.conj().expand(-1, scenario.num_pairs, -1, -1)
    noise = 1 if errors is None or scenario.link == "uplink" else 1 + errors.pair.mean(-1, True)
    leakage = (channels.pair * matched).sum(-1, True)
    nulling = matched - channels.pair.conj() * leakage / (noise + _sum_power(channels.pair))
    matched_options, nulling_options = (
        _evaluate_weights(_normalize(weights), is_nulled, channels, errors, scenario)
        for weights, is_nulled in ((matched, False), (nulling, True))
    )
    is_better = nulling_options.rate > matched_options.rate

    def select_better(matched_value: Tensor, nulling_value: Tensor) -> Tensor:
        mask = is_better[..., : scenario.num_cus, None] if nulling_value.ndim == 4 else is_better
        return nulling_value.where(mask, matched_value)

    return matched_options.map(select_better, nulling_options)


def _sum_power(vectors: Tensor) -> Tensor:
    return power_gain(vectors).sum(-1, True)


def _normalize(vectors: Tensor) -> Tensor:
    nonzero = vectors.to(torch.complex128) + TINY**0.5  # a zero channel still gets a direction
    return (nonzero * _sum_power(nonzero).rsqrt()).to(vectors.dtype)


def _evaluate_weights(
    weights: Tensor | None,
    is_nulled: bool,
    channels: RoleViews,
    errors: RoleViews | None,
    scenario: D2DScenario,
) -> ReuseOptions:
    """Return the options for these antenna `weights`, which are None for a single antenna."""

    def list_links(cu: Tensor, pair: Tensor, cross: Tensor, d2d: Tensor) -> list[Tensor]:
        """Return the CU's and the pair's desired link, and then the interfering link of each."""
        interfering = [pair, cross] if scenario.link == "uplink" else [cross, pair]
        if padding := scenario.blocks - scenario.num_cus:
            cu, *interfering = (
                pad(link.expand_as(cross), (0, padding)) for link in (cu, *interfering)
            )
        return [cu, d2d, *interfering]

    def combine_antennas(vectors: Tensor) -> Tensor:
        return power_gain((vectors if weights is None else vectors * weights).sum(-1))

    snr = list_links(*map(combine_antennas, channels[:2]), *map(power_gain, channels[2:]))
    if scenario.blocks > scenario.num_cus:
        snr[0][..., scenario.num_cus :] = ABSENT_CU_SNR
    if errors is None:
        powers = compute_pair_first_powers(snr[0], snr[1], snr[2], snr[3], scenario)
    else:
        cu_error, pair_error = (error.mean(-1).nan_to_num() for error in errors[:2])
        if is_nulled and scenario.link == "uplink":
            # The combiner nulls the true channel, so the error moves the null and leaks nothing.
            relative_error = pair_error / (_sum_power(channels.pair)[..., 0] + pair_error + 1)
            cu_error = cu_error + relative_error * snr[0][..., : scenario.num_cus]
            pair_error = 0 * pair_error
        variance = list_links(cu_error, pair_error, *errors[2:])
        expected_snr = list(map(torch.add, snr, variance, strict=True))
        powers = compute_robust_powers(expected_snr, variance, scenario, pair_first=True)
    cu_share, d2d_share, rate = torch.broadcast_tensors(*powers)
    nulled_mask = torch.full_like(rate, is_nulled, dtype=torch.bool)
    return ReuseOptions(rate, cu_share, d2d_share, nulled_mask, weights)


def build_plan(
    options: ReuseOptions, block: Int[Tensor, "S M"], phases_rad: Tensor | None, problem: Problem
) -> SolverState:
    """Return the state that serves each pair on its `block`, with the powers of `options`.

    A pair whose rate there is zero is silent. A CU with no pair has full power and a matched beam.
    """
    scenario, num_cus = problem.scenario, problem.scenario.num_cus
    is_served = compute_block_membership(block, scenario.blocks) & (options.rate > 0)
    is_reused = is_served.any(1)[:, :num_cus]
    cu_share = (options.cu_share * is_served).sum(1)[:, :num_cus].where(is_reused, 1)
    d2d_share, beams = (options.d2d_share * is_served).sum(-1), None
    if scenario.has_beams:
        matched = problem.create_state(phases_rad).beams
        assert options.weights is not None and matched is not None
        selected = (options.weights * is_served[..., :num_cus, None]).sum(1).mT
        beams = selected.where(is_reused[:, None], matched)
    block = block.where(is_served.any(-1), SILENT)
    return SolverState.from_links(
        phases_rad, build_d2d_links(block, cu_share, d2d_share, scenario, beams)
    )


def update_phases(
    problem: Problem, plan: SolverState, options: ReuseOptions, block: Int[Tensor, "S M"]
) -> Float[Tensor, "S N"]:
    """Return the plan's phases after Gauss-Newton steps on the sum rate of the scheduled pairs."""
    assert plan.phases_rad is not None
    scenario, surface = problem.scenario, problem.relax_phases().surface
    active = _select_active_links(problem, plan, options, block)
    gradient = build_gradient_function(partial(active.compute_pair_se, scenario=scenario))
    steps = [
        StepParameters(compute_min_smoothing(scenario.surface) + smoothing)
        for smoothing in SMOOTHING_SCHEDULE
    ]
    return active.optimize_phases(plan.phases_rad, 0 * plan.phases_rad, gradient, surface, steps)[0]


def _select_active_links(
    problem: Problem, plan: SolverState, options: ReuseOptions, block: Int[Tensor, "S M"]
) -> ActiveLinks:
    """Return the four links of each block, through the plan's beams or combiners."""
    scenario, effective = problem.scenario, problem.compute_effective(plan)
    membership = compute_block_membership(block, scenario.blocks)
    has_pair, pair = membership.max(1)
    block_index = torch.arange(scenario.blocks, device=block.device).expand_as(pair)
    has_cu = block_index < scenario.num_cus
    cu, d2d, has_both = block_index * has_cu, scenario.num_cus + pair, has_cu & has_pair
    receiver, sender = torch.cat([cu, d2d, cu, d2d], 1), torch.cat([cu, d2d, d2d, cu], 1)

    # The antennas maintain their null as the phases change, so the surface need not.
    needs_null = has_both & ~(options.is_nulled & membership).any(1)
    interfering = (needs_null, has_both) if scenario.link == "uplink" else (has_both, needs_null)
    exists = torch.cat([has_cu, has_pair, has_both, has_both], 1)
    is_optimized = torch.cat([has_cu, has_pair, *interfering], 1)

    def gather_links(matrix: Tensor) -> Tensor:
        return matrix.flatten(1).gather(1, receiver * matrix.shape[-1] + sender) * exists

    direct = gather_links(effective.combine_channels(problem.estimate.direct))
    direct = direct.where(is_optimized, gather_links(effective.amplitude))
    direct[:, scenario.num_cus : scenario.blocks] = ABSENT_CU_SNR**0.5
    cascade = effective.build_network().gather_cascades(receiver, sender) * is_optimized[..., None]
    reflected = gather_links(effective.reflected) * is_optimized
    variance = 0 * reflected if effective.variance is None else gather_links(effective.variance)
    return ActiveLinks(direct, cascade, variance, reflected, block_index, pair)
