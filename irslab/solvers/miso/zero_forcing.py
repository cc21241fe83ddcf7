"""The `fp-zf` solver: fractional programming over the phases, with zero-forcing beams.

Zero forcing gives a served user the SINR `p_k / c_k`, where the cost c is the diagonal of
`(H H^H)^-1` over the served users. `normalised` is H in the units of `normalise_channels`.
"""

from functools import partial

import numpy as np
import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.link import compute_rate, power_gain
from irslab.physics.links import MAX_CONDITION, TINY
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision, get_user_weights, scale_to_power
from irslab.solvers.miso.ascent import ALTERNATING_STEPS, run_phase_ascent
from irslab.solvers.miso.beamforming import select_best_beams
from irslab.solvers.miso.driver import run_solver
from irslab.solvers.miso.effective import (
    apply_phases,
    compute_effective_by_start,
    normalise_channels,
    normalise_user_hops,
)
from irslab.solvers.starts import select_best_candidates

USER_SET_COUNT = 3
MIN_RESIDUAL_FRACTION = 1e-9  # of a user's gain, outside the span of the served users' channels


def solve_fp_zf(
    channels: MisoChannels, scenario: MisoScenario, rng: np.random.Generator
) -> MisoDecision:
    """Return the best run of alternating water-filling and phase steps, one for each user set.

    A phase step lowers a weighted sum of the costs, with the weights of the quadratic transform of
    the ratios `p_k / c_k`. Optimised phases support more users than random ones do, so each set
    from `select_user_sets` has a run.
    """
    solve = partial(_solve_chunk, scenario=scenario)
    return run_solver(solve, channels, scenario, rng, USER_SET_COUNT)


def _solve_chunk(
    channels: MisoChannels, initial_rad: Tensor, scenario: MisoScenario
) -> MisoDecision:
    scaled, surface = normalise_user_hops(channels, scenario), scenario.surface
    weights = get_user_weights(scenario, initial_rad)
    is_served = select_user_sets(apply_phases(scaled, initial_rad, scenario)[1], weights)
    phases_rad = initial_rad[:, None].expand(-1, USER_SET_COUNT, -1)
    compute_gradient = partial(_compute_cost_gradient, weights=weights)
    phases_rad, _ = run_phase_ascent(
        scaled, phases_rad, is_served, compute_gradient, surface, ALTERNATING_STEPS
    )
    _, cost = _invert_gram(compute_effective_by_start(scaled, phases_rad, surface), is_served)
    sum_rates = _compute_water_filling_rate(cost, weights)
    best_rad = select_best_candidates(phases_rad, sum_rates)[:, 0]
    best_rad, effective = apply_phases(channels, best_rad, scenario)
    user_sets = (
        select_best_candidates(is_served, sum_rates)[:, 0],
        select_user_sets(normalise_channels(effective, scenario), weights)[:, 0],
    )
    candidates = (compute_zero_forcing_beams(effective, users, scenario) for users in user_sets)
    return MisoDecision(best_rad, select_best_beams(effective, scenario, *candidates))


def _compute_cost_gradient(
    normalised: Tensor, is_served: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the direction in which the channels lower the weighted costs, and `is_served`."""
    inverse, cost = _invert_gram(normalised, is_served)
    sinr = compute_water_filling(cost, weights) / cost
    cost_weights = weights * sinr / (1 + sinr) / cost
    return (inverse * cost_weights[..., None, :]) @ (inverse @ normalised), is_served


def compute_zero_forcing_beams(
    effective: Complex[Tensor, "S K M"], is_served: Bool[Tensor, "S K"], scenario: MisoScenario
) -> Complex[Tensor, "S M K"]:
    """Return beams, in sqrt(W), with water-filled powers and no interference among served users."""
    normalised = normalise_channels(effective, scenario)
    inverse, cost = _invert_gram(normalised, is_served)
    sinr = compute_water_filling(cost, get_user_weights(scenario, normalised)) / cost
    return scale_to_power((inverse @ normalised).mH * sinr.sqrt()[..., None, :], scenario.power_w)


def compute_water_filling(
    cost: Float[Tensor, "... K"], weights: Float[Tensor, " K"]
) -> Float[Tensor, "... K"]:
    """Return the powers p, of sum 1, that maximise `sum_k weights_k log(1 + p_k / cost_k)`.

    A cost may be infinite.
    """
    order = (cost / weights).argsort(-1)
    levels = (1 + cost.gather(-1, order).cumsum(-1)) / weights[order].cumsum(-1)
    return (weights * levels.amin(-1, keepdim=True) - cost).nan_to_num(0.0).clamp_min(0)


def select_user_sets(
    normalised: Complex[Tensor, "S K M"], weights: Float[Tensor, " K"]
) -> Bool[Tensor, "S R K"]:
    """Return masks of `USER_SET_COUNT` nested sets of users to serve.

    Users are added greedily while any is linearly independent of those already served. The sets are
    evenly spaced in that sequence, from the one with the highest rate to the last.
    """
    draws = torch.arange(len(normalised), device=normalised.device)
    residual = normalised @ normalised.mH  # the Gram matrix outside the served users' span
    min_gain = MIN_RESIDUAL_FRACTION * power_gain(normalised).sum(-1) + TINY
    coordinates = torch.zeros_like(residual)  # row j: user j's projection onto the served channels
    identity = torch.eye(len(weights), dtype=torch.bool, device=normalised.device)
    cost = torch.full_like(min_gain, torch.inf)
    masks, sum_rates = [], []
    for _ in range(min(normalised.shape[1:])):
        gain = residual.diagonal(dim1=1, dim2=2).real
        is_candidate = (gain > min_gain) & (weights > 0) & cost.isinf()
        gain = torch.where(is_candidate, gain, torch.inf)[..., None]
        costs = torch.where(identity, 1 / gain, cost[:, None] + power_gain(coordinates) / gain)
        costs = torch.where(is_candidate[..., None], costs, cost[:, None])
        candidate_rates = _compute_water_filling_rate(costs, weights)
        user = torch.where(is_candidate, candidate_rates, -1.0).argmax(1)
        cost = costs[draws, user]
        projection = (residual[draws, :, user] / gain[draws, user])[..., None]
        residual = residual - projection * residual[draws, user][:, None]
        new_direction = identity[user].to(coordinates.dtype) - coordinates[draws, user]
        coordinates = coordinates + projection * new_direction[:, None]
        masks.append(cost.isfinite())
        sum_rates.append(candidate_rates[draws, user])
        if not is_candidate.any():
            break
    best_index = torch.stack(sum_rates, 1).argmax(1, keepdim=True)
    spacing = torch.arange(USER_SET_COUNT, device=normalised.device)
    indices = best_index + (len(masks) - 1 - best_index) * spacing // (USER_SET_COUNT - 1)
    return torch.stack(masks, 1)[draws[:, None], indices]


def _compute_water_filling_rate(cost: Tensor, weights: Tensor) -> Tensor:
    return compute_rate(compute_water_filling(cost, weights) / cost) @ weights


def _invert_gram(normalised: Tensor, is_served: Tensor) -> tuple[Tensor, Tensor]:
    """Return `(H H^H)^-1` and the costs of the served users. Other users have 0 and infinity."""
    mask = is_served[..., None] & is_served[..., None, :]
    ridge = torch.where(is_served, power_gain(normalised).sum(-1) / MAX_CONDITION + TINY, 1.0)
    gram = normalised @ normalised.mH * mask + torch.diag_embed(ridge)
    inverse = torch.linalg.inv_ex(gram).inverse * mask
    return inverse, torch.where(is_served, inverse.diagonal(dim1=-2, dim2=-1).real, torch.inf)
