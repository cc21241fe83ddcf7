"""Beamformers for given effective channels.

All are differentiable. Those that take `effective` channels and a scenario return beams in
sqrt(W), in the precision of `effective`, and compute in float64. Those that take `normalised`
channels use the units of `normalise_channels`.
"""

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.link import power_gain
from irslab.physics.links import TINY, add_identity
from irslab.physics.miso.rates import (
    compute_sum_rate,
    compute_user_sinrs,
    get_user_weights,
    scale_to_power,
)
from irslab.solvers.miso.effective import normalise_channels
from irslab.solvers.starts import select_best_candidates


def compute_regularised_beams(
    effective: Complex[Tensor, "S K M"],
    dual: Float[Tensor, "S K"],
    power: Float[Tensor, "S K"],
    scenario: MisoScenario,
) -> Complex[Tensor, "S M K"]:
    """Return beams along `(noise I + P sum_j dual_j h_j^H h_j)^-1 h_k^H`, of power `P power_k`.

    Every optimal beamformer has this form (Bjornson, Bengtsson and Ottersten, IEEE Signal Process.
    Mag., 2014). A user whose channel h_k is zero gets a zero beam.

    Args:
        dual, power: Fractions of the power limit P. Each sums to 1 over the users.
    """
    directions = _compute_directions(normalise_channels(effective, scenario), dual.double())
    squared_norm = power_gain(directions).sum(-2)
    scale = (scenario.power_w * power.double()).clamp_min(TINY).sqrt()
    scale = scale * torch.where(squared_norm > TINY, squared_norm, 1.0).rsqrt()
    return (directions * scale[..., None, :]).to(effective.dtype)


def run_wmmse(
    effective: Complex[Tensor, "S K M"],
    scenario: MisoScenario,
    sweep_count: int,
    initial_beams: Complex[Tensor, "S M K"] | None = None,
) -> Complex[Tensor, "S M K"]:
    """Return the beams after sweeps of weighted minimum mean square error (WMMSE) beamforming.

    No sweep lowers the weighted sum rate (Shi, Razaviyayn, Luo and He, IEEE Trans. Signal Process.,
    2011). The noise is written as `noise * trace(W W^H) / P`, which makes the rate invariant to the
    scale of W, so a sweep needs no search for a multiplier. A zero beam stays zero.

    Args:
        initial_beams: By default, regularised zero forcing with powers proportional to the weights.
    """
    normalised = normalise_channels(effective, scenario)
    weights = get_user_weights(scenario, normalised)
    if initial_beams is None:
        shares = normalise_shares(weights).expand(effective.shape[:-1])
        initial_beams = compute_regularised_beams(effective, shares, shares, scenario)
    beams = scale_to_power(initial_beams.to(normalised.dtype) / scenario.power_w**0.5, 1.0)
    for _ in range(sweep_count):
        beams = run_wmmse_sweep(normalised, normalised @ beams, weights)
    return (beams * scenario.power_w**0.5).to(effective.dtype)


def run_wmmse_sweep(
    normalised: Complex[Tensor, "... K M"],
    received: Complex[Tensor, "... K K"],
    weights: Float[Tensor, " K"],
) -> Complex[Tensor, "... M K"]:
    """Return the beams of total power 1 that maximise the bound of `compute_mse_coefficients`."""
    linear, dual = compute_mse_coefficients(received, weights)
    total = dual.sum(-1, keepdim=True).clamp_min(TINY)
    directions = _compute_directions(normalised, dual / total)
    return scale_to_power(directions * (linear / total)[..., None, :], 1.0)


def update_powers(
    normalised: Complex[Tensor, "... K M"],
    beams: Complex[Tensor, "... M K"],
    weights: Float[Tensor, " K"],
) -> Complex[Tensor, "... M K"]:
    """Return the beams with each power scaled by `sqrt(marginal benefit / marginal cost)`.

    At a high SINR a WMMSE sweep moves almost no power between users. This step does, and it has the
    same fixed points.
    """
    received = normalised @ beams
    _, dual = compute_mse_coefficients(received, weights)
    gains = power_gain(received)
    signal = gains.diagonal(dim1=-2, dim2=-1)
    benefit = weights * signal / (1 + gains.sum(-1))
    interference_cost = (dual[..., None] * (gains - torch.diag_embed(signal))).sum(-2)
    cost = interference_cost + dual.sum(-1, keepdim=True) * power_gain(beams).sum(-2)
    return scale_to_power(beams * ((benefit + TINY) / (cost + TINY))[..., None, :] ** 0.25, 1.0)


def compute_mse_coefficients(
    received: Complex[Tensor, "... K K"], weights: Float[Tensor, " K"]
) -> tuple[Complex[Tensor, "... K"], Float[Tensor, "... K"]]:
    """Return the a and b of `sum_k 2 Re(conj(a_k) r_kk) - b_k sum_j |r_kj|^2`.

    Up to a constant, that is a lower bound on the weighted sum rate in nats, and it is tight at
    r = `received`. WMMSE and the quadratic transform of fractional programming both yield it.

    Args:
        received: `normalised @ beams`. Entry (k, j) is stream j's amplitude at user k.
    """
    equaliser = received.diagonal(dim1=-2, dim2=-1) / (power_gain(received).sum(-1) + 1)
    mse_weights = weights * (1 + compute_user_sinrs(received, 1.0))
    return mse_weights * equaliser, mse_weights * power_gain(equaliser)


def select_best_beams(
    effective: Complex[Tensor, "S K M"],
    scenario: MisoScenario,
    *candidates: Complex[Tensor, "S M K"],
) -> Complex[Tensor, "S M K"]:
    """Return, for each draw, the candidate beamformer with the highest weighted sum rate."""
    stacked = torch.stack(candidates, 1)
    sum_rates = compute_sum_rate(effective[:, None], stacked, scenario)
    return select_best_candidates(stacked, sum_rates)[:, 0]


def normalise_shares(values: Float[Tensor, "... K"]) -> Float[Tensor, "... K"]:
    """Return non-negative `values` scaled to sum to 1, or zeros if all are zero."""
    return values / values.sum(-1, keepdim=True).clamp_min(TINY)


def _compute_directions(
    normalised: Complex[Tensor, "... K M"], dual: Float[Tensor, "... K"]
) -> Complex[Tensor, "... M K"]:
    """Return `(I + H^H D H)^-1 H^H`, or the equal `((I + H H^H D)^-1 H)^H` if K < M."""
    weighted = dual[..., None] * normalised
    if normalised.shape[-2] < normalised.shape[-1]:
        return torch.linalg.solve_ex(add_identity(normalised @ weighted.mH), normalised).result.mH
    return torch.linalg.solve_ex(add_identity(normalised.mH @ weighted), normalised.mH).result
