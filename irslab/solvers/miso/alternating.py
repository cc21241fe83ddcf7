"""The `wmmse` solver: WMMSE beamforming, alternating with gradient steps on the phases."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision, compute_sum_rate, get_user_weights
from irslab.solvers.miso.ascent import ALTERNATING_STEPS, draw_start_phases, run_phase_ascent
from irslab.solvers.miso.beamforming import (
    compute_mse_coefficients,
    run_wmmse,
    run_wmmse_sweep,
    select_best_beams,
    update_powers,
)
from irslab.solvers.miso.driver import run_solver
from irslab.solvers.miso.effective import apply_phases, normalise_channels, normalise_user_hops
from irslab.solvers.miso.uplink import FINAL_SWEEPS, find_wmmse_fixed_point
from irslab.solvers.starts import select_best_candidates

START_COUNT = 3  # a nearly rank-one hop has a local optimum for each user that it could serve


def solve_wmmse(
    channels: MisoChannels, scenario: MisoScenario, rng: np.random.Generator
) -> MisoDecision:
    """Return the best of `START_COUNT` runs of alternating optimisation.

    Each iteration is a WMMSE sweep, a power update, and a phase step that lowers the weighted MSE.
    """
    solve = partial(_solve_chunk, scenario=scenario, rng=rng)
    return run_solver(solve, channels, scenario, rng, START_COUNT)


def _solve_chunk(
    channels: MisoChannels, initial_rad: Tensor, scenario: MisoScenario, rng: np.random.Generator
) -> MisoDecision:
    weights = get_user_weights(scenario, initial_rad)
    phases_rad = draw_start_phases(initial_rad, START_COUNT, rng)
    by_start = channels.map(lambda tensor: tensor[:, None])
    _, effective = apply_phases(by_start, phases_rad, scenario)
    phases_rad, received = run_phase_ascent(
        normalise_user_hops(channels, scenario),
        phases_rad,
        effective @ run_wmmse(effective, scenario, 0) / scenario.noise_w**0.5,
        partial(_compute_mse_gradient, weights=weights),
        scenario.surface,
        ALTERNATING_STEPS,
    )
    phases_rad, effective = apply_phases(by_start, phases_rad, scenario)
    beams = run_wmmse_sweep(normalise_channels(effective, scenario), received, weights)
    beams = run_wmmse(effective, scenario, FINAL_SWEEPS, beams * scenario.power_w**0.5)
    sum_rates = compute_sum_rate(effective, beams, scenario)
    phases_rad, effective, beams = (
        select_best_candidates(tensor, sum_rates)[:, 0] for tensor in (phases_rad, effective, beams)
    )
    fixed_point = find_wmmse_fixed_point(effective, scenario)
    return MisoDecision(phases_rad, select_best_beams(effective, scenario, beams, fixed_point))


def _compute_mse_gradient(
    normalised: Tensor, received: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Update the beams, and return the MSE bound's gradient in the channels and the new state."""
    beams = update_powers(normalised, run_wmmse_sweep(normalised, received, weights), weights)
    received = normalised @ beams
    linear, dual = compute_mse_coefficients(received, weights)
    return (torch.diag_embed(linear) - dual[..., None] * received) @ beams.mH, received
