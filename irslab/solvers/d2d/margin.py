"""The SINR margins and outage model that all allocations use when channels are uncertain."""

import torch
from torch import Tensor

from irslab.units import rate_to_sinr

MIN_RELATIVE_VARIANCE = 1e-12  # keeps a margin above float32's rounding error
MAX_SINR_RATIO = 1e12  # its square still fits float32


def compute_relative_variance(
    signal: Tensor, signal_variance: Tensor, interference: Tensor, interference_variance: Tensor
) -> Tensor:
    """Return the error's fraction of a link's signal, plus that of its interference and noise.

    Args:
        signal, interference: Expected powers, in units of the noise, with their error variances.
        signal_variance, interference_variance: Those error variances alone.
    """
    signal_fraction = signal_variance / signal.clamp_min(1e-30)
    return signal_fraction + interference_variance / (1 + interference) + MIN_RELATIVE_VARIANCE


def compute_margin_unit(relative_variance: Tensor) -> Tensor:
    """Return `relative_variance^(1/3)`, of which SINR margins in nats are multiples.

    The cube root balances the rate that a margin costs against the outage that it prevents.
    """
    return relative_variance.detach() ** (1 / 3)


def compute_success_probability(
    expected_sinr: Tensor, min_rate: float, relative_variance: Tensor
) -> Tensor:
    """Return the probability that a link achieves at least `min_rate`, in bit/s/Hz.

    The true SINR over `expected_sinr` is modelled as the ratio of two Rayleigh-faded powers with
    the correlation `1 - v`, where v is `relative_variance`. That ratio is below 1 / r with the
    probability `1/2 - (r - 1) / (2 sqrt((r - 1)^2 + 4 v r))`, which for v = 0 is a step at r = 1.
    """
    if not min_rate:
        return torch.ones_like(expected_sinr)
    excess = (expected_sinr / rate_to_sinr(min_rate)).clamp_max(MAX_SINR_RATIO) - 1
    radicand = excess.square() + 4 * relative_variance * (excess + 1) + MIN_RELATIVE_VARIANCE**2
    return 0.5 + 0.5 * excess * radicand.rsqrt()
