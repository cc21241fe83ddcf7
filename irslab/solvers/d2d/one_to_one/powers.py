"""Optimal powers of a CU and a pair on one block: exact, or with a margin for uncertainty.

The arguments `bs_cu`, `tx_rx`, `tx_cu` and `bs_rx` are linear SNRs at full power, of any shapes
that broadcast. Rates are in bit/s/Hz.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from irslab.config.d2d import D2DScenario
from irslab.physics.link import compute_power_ratio, compute_rate, is_rate_sufficient
from irslab.solvers.d2d.margin import (
    compute_margin_unit,
    compute_relative_variance,
    compute_success_probability,
)
from irslab.units import rate_to_sinr

MIN_SNR = 1e-12  # keeps quotients and their gradients finite on zero channels
MARGINS = (1.2, 2.2, 3.6, 6.0, 10.0)  # in the units of `compute_margin_unit`


class MatchPowers(NamedTuple):
    """The powers of a CU and a pair, as fractions of their limits, and the objective at those.

    `sum_rate` is zero where no powers meet both minimum rates.
    """

    cu_share: Tensor
    d2d_share: Tensor
    sum_rate: Tensor


def compute_optimal_powers(
    bs_cu: Tensor, tx_rx: Tensor, tx_cu: Tensor, bs_rx: Tensor, scenario: D2DScenario
) -> MatchPowers:
    """Return the powers that maximise the sum rate subject to both minimum rates.

    Scaling both powers up raises both SINRs, so one power is at its limit. On either such edge, the
    sum rate peaks at an end of the feasible interval of the other power.
    """
    bs_cu, tx_rx, tx_cu, bs_rx = (snr.clamp_min(MIN_SNR) for snr in (bs_cu, tx_rx, tx_cu, bs_rx))
    cu_target, d2d_target = rate_to_sinr(scenario.cu_min_rate), rate_to_sinr(scenario.d2d_min_rate)
    d2d_share, cu_edge_value = _maximize_on_edge(
        bs_cu, cu_target, tx_cu, compute_power_ratio(tx_rx, bs_rx), d2d_target
    )
    cu_share, d2d_edge_value = _maximize_on_edge(
        tx_rx, d2d_target, bs_rx, compute_power_ratio(bs_cu, tx_cu), cu_target
    )
    is_cu_at_limit = cu_edge_value >= d2d_edge_value
    return MatchPowers(
        torch.where(is_cu_at_limit, 1.0, cu_share),
        torch.where(is_cu_at_limit, d2d_share, 1.0),
        compute_rate(torch.maximum(cu_edge_value, d2d_edge_value)),
    )


def compute_pair_first_powers(
    bs_cu: Tensor, tx_rx: Tensor, tx_cu: Tensor, bs_rx: Tensor, scenario: D2DScenario
) -> MatchPowers:
    """Return the powers that maximise the pair's rate, with the CU at exactly its minimum rate."""
    bs_cu, tx_cu = bs_cu.clamp_min(MIN_SNR), tx_cu.clamp_min(MIN_SNR)
    cu_target = max(rate_to_sinr(scenario.cu_min_rate), MIN_SNR)
    cu_share = (cu_target / compute_power_ratio(bs_cu, tx_cu)).clamp_max(1)
    d2d_share = (bs_cu / cu_target - 1).clamp_min(0).minimum(tx_cu) / tx_cu
    rate = compute_rate(compute_power_ratio(d2d_share * tx_rx, cu_share * bs_rx))
    return MatchPowers(cu_share, d2d_share, rate * is_rate_sufficient(rate, scenario.d2d_min_rate))


def _maximize_on_edge(
    fixed_snr: Tensor,
    fixed_target: float,
    interference: Tensor,
    free_sinr: Tensor,
    free_target: float,
) -> tuple[Tensor, Tensor]:
    """Optimise one link's power while the other link's is fixed at its limit.

    `interference` at the fixed link and `free_sinr` are the values at the free link's limit.

    Returns:
        The free link's power fraction, and `(1 + sinr)(1 + sinr') - 1`, or zero if infeasible.
    """
    low = free_target / free_sinr
    high = (fixed_snr / max(fixed_target, MIN_SNR**1.5) - 1).clamp_max(interference) / interference
    is_feasible = low <= high
    low, high = low.clamp_max(1), high.clamp_min(0)

    def compute_joint_sinr(share: Tensor) -> Tensor:
        fixed, free = compute_power_ratio(fixed_snr, share * interference), share * free_sinr
        return fixed + free + fixed * free

    at_low, at_high = compute_joint_sinr(low), compute_joint_sinr(high)
    return torch.where(at_low > at_high, low, high), torch.maximum(at_low, at_high) * is_feasible


def compute_unshared_rate(bs_cu: Tensor, scenario: D2DScenario) -> Tensor:
    """Return a CU's served rate on a block with no pair."""
    rate = compute_rate(bs_cu)
    return rate * is_rate_sufficient(rate, scenario.cu_min_rate)


def compute_expected_unshared_rate(
    bs_cu: Tensor, variance: Tensor, scenario: D2DScenario
) -> Tensor:
    """Return the mean of `compute_unshared_rate`, where `bs_cu` includes an error `variance`."""
    relative_variance = variance / bs_cu.clamp_min(MIN_SNR)
    probability = compute_success_probability(bs_cu, scenario.cu_min_rate, relative_variance)
    return compute_rate(bs_cu) * probability


def compute_robust_powers(
    snr: Sequence[Tensor], variance: Sequence[Tensor], scenario: D2DScenario, pair_first: bool
) -> MatchPowers:
    """Return the powers with the highest expected served SE, and that SE as `sum_rate`.

    Exact powers often leave a link at its minimum rate, where any error causes an outage half of
    the time. So the power ratio is shifted in favour of that link by the best of `MARGINS`, or both
    powers are at their limits. The margin vanishes with the variances.

    Args:
        snr: The expected `bs_cu`, `tx_rx`, `tx_cu` and `bs_rx`.
        variance: The error variance that each of those includes.
        scenario: Gives the minimum rates.
        pair_first: Whether the objective is the pair's rate alone.
    """
    snr = [link.clamp_min(MIN_SNR)[..., None] for link in snr]
    variance = [link[..., None] for link in variance]
    cu_min_rate, d2d_min_rate = scenario.cu_min_rate, scenario.d2d_min_rate

    def estimate_sinr(link: int, share: Tensor, other_share: Tensor) -> tuple[Tensor, Tensor]:
        """Return the expected SINR of the CU (0) or the pair (1), and its relative variance."""
        interference, error = other_share * snr[2 + link], other_share * variance[2 + link]
        relative = compute_relative_variance(snr[link], variance[link], interference, error)
        return compute_power_ratio(share * snr[link], interference), relative

    solve = compute_pair_first_powers if pair_first else compute_optimal_powers
    exact = solve(snr[0], snr[1], snr[2], snr[3], scenario)
    cu_share, d2d_share = (
        share.where(exact.sum_rate > 0, 1).clamp_min(1e-30) for share in exact[:2]
    )
    cu_sinr, cu_variance = estimate_sinr(0, cu_share, d2d_share)
    d2d_sinr, d2d_variance = estimate_sinr(1, d2d_share, cu_share)
    is_cu_tighter = cu_sinr * rate_to_sinr(d2d_min_rate) <= d2d_sinr * rate_to_sinr(cu_min_rate)
    unit = compute_margin_unit(torch.where(is_cu_tighter, cu_variance, d2d_variance))
    shifts = torch.where(is_cu_tighter, unit, -unit) * unit.new_tensor(MARGINS)
    log_ratio = pad(cu_share.log() - d2d_share.log() + shifts, (0, 1))
    cu_share, d2d_share = log_ratio.clamp_max(0).exp(), log_ratio.clamp_min(0).neg().exp()

    cu_sinr, cu_variance = estimate_sinr(0, cu_share, d2d_share)
    d2d_sinr, d2d_variance = estimate_sinr(1, d2d_share, cu_share)
    d2d_probability = compute_success_probability(d2d_sinr, d2d_min_rate, d2d_variance)
    d2d_value = compute_rate(d2d_sinr) * d2d_probability
    value = d2d_value if pair_first else compute_rate(cu_sinr) + d2d_value
    value = value * compute_success_probability(cu_sinr, cu_min_rate, cu_variance)
    best = value.argmax(-1, keepdim=True)
    return MatchPowers(
        *(tensor.gather(-1, best)[..., 0] for tensor in (cu_share, d2d_share, value))
    )
