"""The two classical schemes, after the outlines in the D2D paper. Both fix the blocks first."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import softplus

from irslab.config.d2d import D2DScenario
from irslab.errors import IrslabError
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.link import compute_rate
from irslab.physics.links import SILENT, Links
from irslab.physics.surface import draw_random_phases, project_phases
from irslab.solvers.assignment import solve_assignment
from irslab.solvers.d2d.one_to_one.active import ActiveLinks, StepParameters
from irslab.solvers.d2d.one_to_one.allocation import (
    SnrEstimate,
    allocate_powers,
    compute_expected_se,
    compute_reuse_gains,
    is_admissible,
)
from irslab.solvers.d2d.one_to_one.gains import Gains, compute_full_power_rate
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.starts import select_best_candidates

MAX_ITERATIONS = 30
RELATIVE_TOLERANCE = 1e-4  # iterations stop when no draw's served SE grows by this fraction
FIRST_STEPS = [StepParameters(smoothing) for smoothing in np.geomspace(3, 1e-6, 100).tolist()]
LATER_STEPS = [StepParameters(smoothing) for smoothing in np.geomspace(1e-5, 1e-8, 30).tolist()]
GRID_SWEEPS = 3


def check_scheme(name: str, scenario: D2DScenario) -> None:
    """Raise an `IrslabError` if the scheme `name` is not defined for `scenario`."""
    if key := scenario.one_to_one_violation:
        raise IrslabError(
            f"{name}: requires one-to-one reuse (one CU and at most one pair on each block, a "
            f"single-antenna downlink, no weights), but {key}={getattr(scenario, key)!r}; use fp"
        )
    if name == "scheme-1" and not scenario.num_elements:
        raise IrslabError("scheme-1: requires an IRS, but num_elements=0; use scheme-2")


def scheme_1(channels: D2DChannels, scenario: D2DScenario, rng: np.random.Generator) -> D2DDecision:
    """Match by relative channel strength, then optimise phases and powers alternately."""
    check_scheme("scheme-1", scenario)
    estimate = NetworkEstimate.from_channels(channels.double(), scenario)
    initial_rad = draw_random_phases((len(channels), scenario.num_elements), rng, channels.device)
    phases_rad, block = optimize_alternately(estimate, initial_rad, scenario)
    snr_estimate = SnrEstimate.from_estimate(estimate, phases_rad, scenario.surface)
    links = _allocate_beneficial_powers(snr_estimate, block, scenario)
    return D2DDecision.from_links(phases_rad, links, scenario)


def optimize_alternately(
    estimate: NetworkEstimate, phases_rad: Float[Tensor, "S N"], scenario: D2DScenario
) -> tuple[Float[Tensor, "S N"], Int[Tensor, "S M"]]:
    """Return the phases that `scheme-1` reaches from `phases_rad`, and its blocks."""
    surface = scenario.surface
    relaxed = surface.replace(phase_bits=None)
    block = _match_by_strength(SnrEstimate.from_estimate(estimate, None, surface).snr, scenario)
    full_power = ActiveLinks.from_estimate(estimate, block)

    def estimate_snr(phases_rad: Float[Tensor, "S N"]) -> SnrEstimate:
        return SnrEstimate.from_estimate(estimate, phases_rad, surface)

    value = compute_expected_se(estimate_snr(phases_rad), scenario, block)
    active, steps = full_power, FIRST_STEPS
    for iteration in range(MAX_ITERATIONS):
        gradient = active.compute_sum_se_gradient
        trial_rad, _ = active.optimize_phases(phases_rad, 0 * phases_rad, gradient, relaxed, steps)
        if surface.phase_bits is not None:
            trial_rad = active.search_grid(trial_rad, active.compute_sum_se, surface, GRID_SWEEPS)
        trial_value = compute_expected_se(estimate_snr(trial_rad), scenario, block)
        values = torch.stack([value, trial_value], 1)
        phases_rad = select_best_candidates(torch.stack([phases_rad, trial_rad], 1), values)[:, 0]
        if iteration and (trial_value <= (1 + RELATIVE_TOLERANCE) * value).all():
            break
        value = select_best_candidates(values, values)[:, 0]
        links = _allocate_beneficial_powers(estimate_snr(phases_rad), block, scenario)
        active, steps = full_power.apply_powers(links), LATER_STEPS
    return project_phases(phases_rad, surface), block


def scheme_2(channels: D2DChannels, scenario: D2DScenario, rng: np.random.Generator) -> D2DDecision:
    """With no IRS, match by the sum rate at full power, then optimise the powers."""
    check_scheme("scheme-2", scenario)
    estimate = NetworkEstimate.from_channels(channels.double(), scenario)
    snr_estimate = SnrEstimate.from_estimate(estimate, None, scenario.surface)
    snr = snr_estimate.snr
    gains = compute_full_power_rate(*snr.get_all_matches()) - compute_rate(snr.bs_cu)[:, None]
    # Power control can turn a loss at full power into a gain, so a loss still ranks above no block.
    block = solve_assignment(softplus(gains) * is_admissible(snr, scenario))
    links = _allocate_beneficial_powers(snr_estimate, block, scenario)
    return D2DDecision.from_links(None, links, scenario)


def _match_by_strength(snr: Gains, scenario: D2DScenario) -> Int[Tensor, "S M"]:
    """Return the blocks. An inadmissible match ranks last, as the IRS may make it admissible."""
    _, tx_rx, tx_cu, bs_rx = snr.get_all_matches()
    strength = 1 + compute_rate(tx_rx / ((1 + tx_cu) * (1 + bs_rx)))
    return solve_assignment(strength * torch.where(is_admissible(snr, scenario), 1, 1e-3))


def _allocate_beneficial_powers(
    estimate: SnrEstimate, block: Int[Tensor, "S M"], scenario: D2DScenario
) -> Links:
    """Return the optimal powers, after silencing each pair whose reuse gain is not positive."""
    gain = compute_reuse_gains(estimate, scenario).gather(2, block.clamp_min(0)[..., None])[..., 0]
    return allocate_powers(estimate, torch.where(gain > 0, block, SILENT), scenario)
