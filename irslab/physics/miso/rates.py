"""The users' rates under a beamformer, and the beamformer's transmit power."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.link import compute_power_ratio, compute_rate, power_gain
from irslab.physics.system import Decision


@dataclass(frozen=True)
class MisoDecision(Decision):
    """The phases and the beamformer of a downlink.

    Attributes:
        beamformer: Column k is user k's beam. Its squared norm is that user's power, in watts.
    """

    beamformer: Complex[Tensor, "S M K"]


class MisoOutcome(NamedTuple):
    """The rates that a decision achieves, in bit/s/Hz.

    Attributes:
        achieved: Each user's rate.
        weighted: Each user's rate times its weight.
    """

    achieved: Float[Tensor, "S K"]
    weighted: Float[Tensor, "S K"]

    def scores(self) -> dict[str, Tensor]:
        """Return each draw's weighted sum rate, as `sum_se`."""
        return {"sum_se": self.weighted.sum(-1)}

    def parts(self) -> Float[Tensor, "S K"]:
        """Return each user's contribution to `sum_se`."""
        return self.weighted


def compute_user_sinrs(
    received: Complex[Tensor, "... K K"], noise_w: float
) -> Float[Tensor, "... K"]:
    """Return `|r_kk|^2 / (noise_w + sum_{j != k} |r_kj|^2)` for each user k.

    This is the fast path of `irslab.physics.links` for links that all share one block at unit
    power: it needs no interference mask and no power vector, and takes any batch axes.

    Args:
        received: `effective @ beamformer`. Entry (k, j) is stream j's amplitude at user k.
        noise_w: The noise power, in the units of `|received|^2`.
    """
    power_w = power_gain(received)
    signal_w = power_w.diagonal(dim1=-2, dim2=-1)
    # Subtracting before the sum keeps a deep null exact.
    return compute_power_ratio(signal_w, (power_w - torch.diag_embed(signal_w)).sum(-1), noise_w)


def compute_user_rates(
    effective: Complex[Tensor, "... K M"], beamformer: Complex[Tensor, "... M K"], noise_w: float
) -> Float[Tensor, "... K"]:
    """Return each user's rate on the `effective` channels, in bit/s/Hz."""
    return compute_rate(compute_user_sinrs(effective @ beamformer, noise_w))


def get_user_weights(scenario: MisoScenario, like: Tensor) -> Float[Tensor, " K"]:
    """Return `scenario.user_weights`, or ones, on the device and in the precision of `like`."""
    return like.real.new_tensor(scenario.user_weights or (1.0,) * scenario.num_users)


def compute_sum_rate(
    effective: Complex[Tensor, "... K M"],
    beamformer: Complex[Tensor, "... M K"],
    scenario: MisoScenario,
) -> Float[Tensor, "..."]:
    """Return the weighted sum rate on the `effective` channels, in bit/s/Hz."""
    rates = compute_user_rates(effective, beamformer, scenario.noise_w)
    return rates @ get_user_weights(scenario, effective)


def compute_transmit_power(beamformer: Complex[Tensor, "... M K"]) -> Float[Tensor, "..."]:
    """Return the total power `trace(W W^H)` of the beamformer W, in watts."""
    return power_gain(beamformer).sum((-2, -1))


def scale_to_power(
    beamformer: Complex[Tensor, "... M K"], power_w: float
) -> Complex[Tensor, "... M K"]:
    """Return the beamformer scaled to the total power `power_w`. A zero beamformer stays zero."""
    total_w = compute_transmit_power(beamformer)[..., None, None]
    return beamformer * (power_w**0.5 * torch.where(total_w > 1e-30, total_w, 1.0).rsqrt())
