"""The dual uplink, in which the optimal beamformer has a closed form.

A downlink achieves exactly the SINRs that its users would achieve by transmitting to the base
station with the same total power (Viswanath and Tse, IEEE Trans. Inf. Theory, 2003). There MMSE
receivers are optimal, so K uplink powers determine the whole beamformer.

`dual` is those powers, as fractions of the limit. `normalised` is the effective channels H in the
units of `normalise_channels`. With `G = diag(dual)^0.5 H`, the MSE matrix is `E = (I + G G^H)^-1`.
"""

import math

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.link import compute_rate, power_gain
from irslab.physics.links import TINY, add_identity
from irslab.physics.miso.rates import get_user_weights
from irslab.solvers.miso.beamforming import (
    compute_mse_coefficients,
    compute_regularised_beams,
    normalise_shares,
    run_wmmse,
)
from irslab.solvers.miso.effective import normalise_channels
from irslab.solvers.starts import select_best_candidates

DUAL_STEPS = 60
DUAL_STEP_SIZE = 0.5  # full steps switch users off too early
INITIAL_SWEEPS = 20
FINAL_SWEEPS = 10
MIN_DUAL = 1e-9  # a multiplicative update could not raise a power of zero


def compute_uplink_rate(
    normalised: Complex[Tensor, "... K M"],
    dual: Float[Tensor, "... K"],
    weights: Float[Tensor, " K"],
) -> Float[Tensor, "..."]:
    """Return the weighted sum rate in bit/s/Hz, with `1 + sinr_k = 1 / E_kk`."""
    _, gram, mse = _compute_mse_matrix(normalised, dual)
    # E G G^H is I - E without the cancellation that would lose a low SINR.
    explained = (mse * gram.mT).sum(-1).real.clamp_min(0)
    return compute_rate(explained / _get_user_mse(mse)) @ weights


def compute_uplink_gradient(
    normalised: Complex[Tensor, "... K M"],
    dual: Float[Tensor, "... K"],
    weights: Float[Tensor, " K"],
) -> tuple[Complex[Tensor, "... K M"], Float[Tensor, "... K"]]:
    """Return the derivative of the uplink rate, in nats, by `conj(H)`; and the updated dual.

    Each power moves towards itself times its marginal rate, so fixed points are stationary points.
    """
    scaled, _, mse = _compute_mse_matrix(normalised, dual)
    gradient = (mse * (weights / _get_user_mse(mse))[..., None, :]) @ (mse @ scaled)
    target = torch.linalg.vecdot(scaled, gradient).real.clamp_min(0)
    next_dual = dual.lerp(normalise_shares(target), DUAL_STEP_SIZE).clamp_min(MIN_DUAL)
    return gradient * dual.sqrt()[..., None], next_dual


def compute_rate_upper_bound(
    normalised: Complex[Tensor, "... K M"], weights: Float[Tensor, " K"]
) -> Float[Tensor, "..."]:
    """Return a weighted sum rate, in bit/s/Hz, that no beamformer exceeds.

    The sum capacity is the maximum over the dual of `log det(I + G G^H)`, which is concave and so
    lies below its tangent at equal powers.
    """
    _, gram, mse = _compute_mse_matrix(normalised, normalise_shares(torch.ones_like(weights)))
    marginal = len(weights) * (1 - _get_user_mse(mse))
    log_det = torch.linalg.slogdet(add_identity(gram)).logabsdet
    return weights.max() * (log_det + marginal.amax(-1) - marginal.mean(-1)) / math.log(2)


def optimize_dual(
    normalised: Complex[Tensor, "... K M"],
    dual: Float[Tensor, "... K"],
    weights: Float[Tensor, " K"],
    step_count: int,
) -> Float[Tensor, "... K"]:
    """Return the dual after `step_count` updates of `compute_uplink_gradient`."""
    for _ in range(step_count):
        _, dual = compute_uplink_gradient(normalised, dual, weights)
    return dual


def compute_downlink_beams(
    effective: Complex[Tensor, "S K M"], dual: Float[Tensor, "S K"], scenario: MisoScenario
) -> Complex[Tensor, "S M K"]:
    """Return the beamformer, in sqrt(W), that gives each user its uplink SINR under `dual`."""
    dual = torch.where(dual > MIN_DUAL, dual, 0.0)
    directions = compute_regularised_beams(effective, dual, torch.ones_like(dual), scenario)
    gains = power_gain(effective @ directions) / scenario.noise_w * dual[..., None]
    interference = gains - torch.diag_embed(gains.diagonal(dim1=-2, dim2=-1))
    coupling = add_identity(torch.diag_embed(interference.sum(-2)) - interference)
    power = torch.linalg.solve_ex(coupling, dual[..., None]).result[..., 0]
    return directions * normalise_shares(power.clamp_min(0)).sqrt()[..., None, :]


def find_wmmse_fixed_point(
    effective: Complex[Tensor, "S K M"], scenario: MisoScenario
) -> Complex[Tensor, "S M K"]:
    """Return a beamformer, in sqrt(W), that further WMMSE sweeps do not improve.

    At a high SNR, WMMSE takes thousands of sweeps to allocate the power, so the powers are
    optimised in the uplink. One start is proportional to the weights, and one is the result of
    `INITIAL_SWEEPS` sweeps. The two may switch off different users, and the better is kept.
    """
    normalised = normalise_channels(effective, scenario)[:, None]
    weights = get_user_weights(scenario, effective)
    received = effective @ run_wmmse(effective, scenario, INITIAL_SWEEPS) / scenario.noise_w**0.5
    _, wmmse_dual = compute_mse_coefficients(received, weights)
    duals = normalise_shares(torch.stack([weights.expand_as(wmmse_dual), wmmse_dual], 1))
    duals = optimize_dual(normalised, duals, weights, DUAL_STEPS)
    dual = select_best_candidates(duals, compute_uplink_rate(normalised, duals, weights))[:, 0]
    beams = compute_downlink_beams(effective, dual, scenario)
    return run_wmmse(effective, scenario, FINAL_SWEEPS, beams)


def _compute_mse_matrix(normalised: Tensor, dual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return G, `G G^H` and E."""
    scaled = normalised * dual.sqrt()[..., None]
    gram = scaled @ scaled.mH
    return scaled, gram, torch.linalg.inv_ex(add_identity(gram)).inverse


def _get_user_mse(mse: Tensor) -> Tensor:
    return mse.diagonal(dim1=-2, dim2=-1).real.clamp_min(TINY)
