"""Wiener filters that predict a link from its last reports.

Relative to its mean gain, a link has the autocorrelation `(K exp(j w t) + F(t)) D(t) / (K + 1)`,
with the Rician factor K, the Doppler shift w of its line of sight, the fading's autocorrelation F,
and that of the shadowing's amplitude, D. Each report adds white error.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Complex, Float
from torch import Tensor
from torch.special import bessel_j0

from irslab.config.scenario import Scenario
from irslab.physics.estimation import MIN_CORRELATION
from irslab.physics.panel import compute_phasor

WINDOW_SLOTS = 12
DIAGONAL_LOADING = 1e-5  # bounds the weights where reports have no error
NOMINAL_SHADOWING_DB = 6.0  # of a 3GPP model, whose value depends on the line-of-sight state


class Filters(NamedTuple):
    """Two filters over a window of P reports, newest first.

    Column 0 predicts the present channel. Column 1 gives the innovation: the part of the newest
    report that the others do not predict.

    Attributes:
        variance: The variances of the prediction error and of the innovation, relative to the
            link's mean gain.
    """

    weights: Complex[Tensor, "... P 2"]
    variance: Float[Tensor, "... 2"]


def list_ages(scenario: Scenario) -> Float[Tensor, " P+1"]:
    """Return the ages, in slots, of the present channel and of each report in the window."""
    delay = scenario.time.report_delay_slots
    return torch.tensor([0, *range(delay, delay + WINDOW_SLOTS)], dtype=torch.float64)


def compute_shadowing_variance(name: str, scenario: Scenario) -> float:
    """Return the variance of the log amplitude of the shadowing of array `name`."""
    if not scenario.has_layout:
        return 0.0
    shadowing_db = scenario.link_model(name).shadowing_db
    return (
        (NOMINAL_SHADOWING_DB if shadowing_db is None else shadowing_db) * math.log(10) / 20
    ) ** 2


def compute_autocorrelation(
    name: str,
    scenario: Scenario,
    tracks_m: Sequence[Tensor],
    doppler_rad: Float[Tensor, "..."],
    doppler_variance: float,
) -> Complex[Tensor, "... P+1 P+1"]:
    """Return `E[h_i conj(h_j)]` over the mean gain, between the times of `list_ages`.

    Args:
        tracks_m: For each moving end, its positions (..., P + 1) at those times.
        doppler_rad: The phase by which the line of sight rotates in a slot.
        doppler_variance: The variance of the error in `doppler_rad`, which is an estimate.
    """
    time, ages = scenario.time, list_ages(scenario).to(doppler_rad.device)
    lag = ages - ages[:, None]
    distances_m = [_compute_distances(track) for track in tracks_m]
    line_of_sight = compute_phasor(doppler_rad[..., None, None] * lag)
    line_of_sight = line_of_sight * (-doppler_variance * lag**2 / 2).exp()
    if time.fading_model == "markov":
        fading = scenario.compute_fading_correlation(name, 1) ** lag.abs()
    else:
        wavenumber, fading = 2 * math.pi / scenario.wavelength_m, torch.ones_like(lag)
        for track, distance_m in zip(tracks_m, distances_m, strict=True):
            fading = fading * bessel_j0(wavenumber * distance_m)
            # `doppler_rad` follows the mean velocity, and the rest of the motion is at an unknown
            # angle to the line of sight.
            residual_m = track - (track[..., -1:] - track[..., :1]) * (ages / ages[-1])
            line_of_sight = line_of_sight * bessel_j0(wavenumber * _compute_distances(residual_m))
    decay = (-sum(distances_m, 0 * lag) / time.shadowing_distance_m).expm1()
    shadowing = (compute_shadowing_variance(name, scenario) * decay).exp()
    scattered_share = scenario.scattered_share(name)
    return ((1 - scattered_share) * line_of_sight + scattered_share * fading) * shadowing


def _compute_distances(track_m: Tensor) -> Tensor:
    return (track_m[..., None] - track_m[..., None, :]).abs()


def design_filters(autocorrelation: Complex[Tensor, "... P+1 P+1"], error_ratio: float) -> Filters:
    """Return the filters of least mean square error, in single precision.

    Args:
        autocorrelation: The result of `compute_autocorrelation`.
        error_ratio: The variance of a report's error, divided by the link's mean gain.
    """
    identity = torch.eye(WINDOW_SLOTS, device=autocorrelation.device).double()
    covariance = autocorrelation[..., 1:, 1:] + error_ratio * identity
    cross = autocorrelation[..., :1, 1:]
    targets = torch.cat([cross, identity[:1].expand_as(cross)], -2)
    loaded = covariance + DIAGONAL_LOADING * identity
    predictor, innovation = torch.linalg.solve_ex(loaded, targets, left=False).result.unbind(-2)
    is_uninformative = predictor.abs().sum(-1, keepdim=True) < MIN_CORRELATION
    predictor = predictor.where(~is_uninformative, MIN_CORRELATION * identity[0])
    weights = torch.stack([predictor, innovation / innovation[..., :1]], -2)

    output_power = ((weights @ covariance) * weights.conj()).sum(-1).real
    explained = (predictor * cross[..., 0, :].conj()).sum(-1).real
    variance = torch.stack([1 - 2 * explained + output_power[..., 0], output_power[..., 1]], -1)
    return Filters(weights.mT.to(torch.complex64), variance.clamp_min(0).float())
