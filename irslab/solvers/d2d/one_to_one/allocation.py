"""Optimal blocks and powers of one-to-one reuse at fixed phases. Rates are in bit/s/Hz."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.scenario import Surface
from irslab.physics.d2d.rates import build_d2d_links
from irslab.physics.link import power_gain
from irslab.physics.links import SILENT, Links
from irslab.solvers.assignment import solve_assignment
from irslab.solvers.d2d.one_to_one.gains import Gains, MatchLinks
from irslab.solvers.d2d.one_to_one.powers import (
    MatchPowers,
    compute_expected_unshared_rate,
    compute_optimal_powers,
    compute_robust_powers,
    compute_unshared_rate,
)
from irslab.solvers.network_estimate import NetworkEstimate


class SnrEstimate(NamedTuple):
    """Each channel's expected SNR at full power, and the error variance that it includes."""

    snr: Gains
    variance: Gains | None = None

    @classmethod
    def from_estimate(
        cls, estimate: NetworkEstimate, phases_rad: Tensor | None, surface: Surface
    ) -> SnrEstimate:
        """Return the SNRs at `phases_rad`, or with no IRS if that is None."""
        channels, variance = estimate.compute_moments(phases_rad, surface)
        if variance is None:
            return cls(Gains(power_gain(channels)))
        return cls(Gains(power_gain(channels) + variance), Gains(variance.expand_as(channels)))

    def compute_powers(
        self, select_matches: Callable[[Gains], MatchLinks], scenario: D2DScenario
    ) -> MatchPowers:
        """Return the powers that maximise the expected served SE of the selected matches."""
        snr = select_matches(self.snr)
        if self.variance is None:
            return compute_optimal_powers(*snr, scenario)
        return compute_robust_powers(snr, select_matches(self.variance), scenario, pair_first=False)

    def compute_unshared_rates(self, scenario: D2DScenario) -> Float[Tensor, "S K"]:
        """Return each CU's expected served rate on a block with no pair."""
        if self.variance is None:
            return compute_unshared_rate(self.snr.bs_cu, scenario)
        return compute_expected_unshared_rate(self.snr.bs_cu, self.variance.bs_cu, scenario)


def compute_reuse_gains(estimate: SnrEstimate, scenario: D2DScenario) -> Float[Tensor, "S M K"]:
    """Return the change in served SE when pair m joins block k, at the optimal powers."""
    shared = estimate.compute_powers(Gains.get_all_matches, scenario).sum_rate
    return shared - estimate.compute_unshared_rates(scenario)[:, None]


def is_admissible(snr: Gains, scenario: D2DScenario) -> Bool[Tensor, "S M K"]:
    """Return whether some powers meet the minimum rates of pair m and CU k on one block."""
    return compute_optimal_powers(*snr.get_all_matches(), scenario).sum_rate > 0


def assign_optimal_blocks(estimate: SnrEstimate, scenario: D2DScenario) -> Int[Tensor, "S M"]:
    """Return each pair's block in the maximum-weight matching of the reuse gains, or `SILENT`."""
    detached = (gains and gains.map(Tensor.detach) for gains in estimate)
    return solve_assignment(compute_reuse_gains(SnrEstimate._make(detached), scenario))


def allocate_powers(
    estimate: SnrEstimate, block: Int[Tensor, "S M"], scenario: D2DScenario
) -> Links:
    """Return the links with optimal powers on `block`. Pairs that cannot be served are silenced."""
    powers = estimate.compute_powers(lambda gains: gains.gather_matches(block), scenario)
    block = torch.where(powers.sum_rate > 0, block, SILENT)
    # A CU with no pair keeps full power. Silent pairs write to column 0, which is dropped.
    cu_share = powers.cu_share.new_ones(len(block), scenario.num_cus + 1)
    cu_share = cu_share.scatter(1, block + 1, powers.cu_share)[:, 1:]
    return build_d2d_links(block, cu_share, powers.d2d_share * (block >= 0), scenario)


def allocate_resources(estimate: SnrEstimate, scenario: D2DScenario) -> Links:
    """Return the links with the highest expected served SE. The powers are differentiable."""
    return allocate_powers(estimate, assign_optimal_blocks(estimate, scenario), scenario)


def compute_expected_se(
    estimate: SnrEstimate, scenario: D2DScenario, block: Int[Tensor, "S M"] | None = None
) -> Float[Tensor, " S"]:
    """Return the expected served SE at the optimal powers, on `block` or on the optimal blocks."""
    block = assign_optimal_blocks(estimate, scenario) if block is None else block
    shared = estimate.compute_powers(lambda gains: gains.gather_matches(block), scenario).sum_rate
    unshared = estimate.compute_unshared_rates(scenario)
    reuse_gains = (shared - unshared.gather(1, block.clamp_min(0))).clamp_min(0) * (block >= 0)
    return unshared.sum(-1) + reuse_gains.sum(-1)
