"""Effective channels for the solvers, and their normalised units.

In normalised units the noise power and the power limit are both 1, so only the SNR matters.
"""

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.config.scenario import Surface
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.surface import compute_reflection, project_phases


def normalise_channels(
    channels: Complex[Tensor, "..."], scenario: MisoScenario
) -> Complex[Tensor, "..."]:
    """Return `channels` in normalised units, as complex128."""
    return channels.to(torch.complex128) * (scenario.power_w / scenario.noise_w) ** 0.5


def normalise_user_hops(channels: MisoChannels, scenario: MisoScenario) -> MisoChannels:
    """Return `channels` scaled so that their effective channels are in normalised units."""
    hops = (normalise_channels(hop, scenario) for hop in (channels.irs_user, channels.bs_user))
    return MisoChannels(channels.bs_irs, *hops)


def apply_phases(
    channels: MisoChannels, phases_rad: Float[Tensor, "S N"], scenario: MisoScenario
) -> tuple[Float[Tensor, "S N"], Complex[Tensor, "S K M"]]:
    """Return the nearest phases that the surface can apply, and the effective channels at them."""
    phases_rad = project_phases(phases_rad, scenario.surface)
    return phases_rad, channels.compute_effective(compute_reflection(phases_rad, scenario.surface))


def compute_effective_by_start(
    channels: MisoChannels, phases_rad: Float[Tensor, "S R N"], surface: Surface
) -> Complex[Tensor, "S R K M"]:
    """Return the effective channels at the phases of each of a draw's R starts."""
    reflection = compute_reflection(phases_rad, surface)
    return channels.map(lambda tensor: tensor[:, None]).compute_effective(reflection)
