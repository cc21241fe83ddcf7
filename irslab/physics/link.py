"""Formulas for one link: its power gain, SINR and rate."""

import math

import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

RATE_TOLERANCE = 1e-6  # bit/s/Hz by which a rate may miss its minimum and still count


def power_gain(channel: Complex[Tensor, "..."]) -> Float[Tensor, "..."]:
    """Return `|channel|^2`. Unlike `abs`, it is smooth at zero and takes no square root."""
    return (channel * channel.conj()).real


def compute_power_ratio(signal: Tensor, interference: Tensor, noise: float = 1.0) -> Tensor:
    """Return the SINR `signal / (interference + noise)`, of three powers in the same unit."""
    return signal / (interference + noise)


def is_rate_sufficient(rate: Float[Tensor, "..."], min_rate: float) -> Bool[Tensor, "..."]:
    """Return whether each rate meets `min_rate`, in bit/s/Hz, within `RATE_TOLERANCE`."""
    return rate >= min_rate - RATE_TOLERANCE


def compute_rate(sinr: Float[Tensor, "..."]) -> Float[Tensor, "..."]:
    """Return the Shannon rate `log2(1 + sinr)` in bit/s/Hz, from a linear SINR."""
    return torch.log1p(sinr) / math.log(2)


def compute_jain_fairness(rates: Float[Tensor, "... U"]) -> Float[Tensor, "..."]:
    """Return Jain's index `(sum r)^2 / (U sum r^2)`: 1 for equal rates, and at least 1 / U."""
    return (rates.mean(-1).square() / rates.square().mean(-1)).nan_to_num(1.0)
