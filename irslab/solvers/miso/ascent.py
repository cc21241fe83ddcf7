"""Multi-start gradient ascent on the phases, alternating with any beamformer update."""

import math
from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.scenario import Surface
from irslab.physics.links import TINY
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.surface import compute_reflection, compute_reflection_slope, draw_random_phases

type GradientFunction = Callable[
    [Complex[Tensor, "S R K M"], Tensor], tuple[Complex[Tensor, "S R K M"], Tensor]
]
"""From the effective channels and a beamformer's state to the objective's gradient in those
channels, up to a positive factor, and the next state."""

ALTERNATING_STEPS = 200  # of `wmmse` and `fp-zf`
QUANTISATION_PENALTY = 3.0


def draw_start_phases(
    initial_rad: Float[Tensor, "S N"], start_count: int, rng: np.random.Generator
) -> Float[Tensor, "S R N"]:
    """Return the phases of `start_count` starts: `initial_rad`, and then random ones."""
    num_draws, num_elements = initial_rad.shape
    shape = num_draws, start_count - 1, num_elements
    return torch.cat([initial_rad[:, None], draw_random_phases(shape, rng, initial_rad.device)], 1)


def run_phase_ascent(
    channels: MisoChannels,
    phases_rad: Float[Tensor, "S R N"],
    state: Tensor,
    compute_gradient: GradientFunction,
    surface: Surface,
    step_count: int,
    step_size_rad: float = 0.7,
    momentum: float = 0.6,
) -> tuple[Float[Tensor, "S R N"], Tensor]:
    """Return the phases and the beamformer's state after gradient ascent with momentum.

    Each gradient is scaled to unit mean square, so the channels' scale does not matter. On a
    quantised surface the phases are continuous, and a growing penalty moves them towards the grid.

    Args:
        channels: In the units that `compute_gradient` expects.
        phases_rad: The initial phases of each of a draw's R starts.
        state: The initial state of `compute_gradient`.
        step_size_rad: The first step size. It decays to zero on a cosine schedule.
    """
    continuous_surface = surface.model_copy(update={"phase_bits": None})
    velocity = torch.zeros_like(phases_rad)
    network = channels.build_network().map(lambda tensor: tensor[:, None])
    for step in range(step_count):
        reflection = compute_reflection(phases_rad, continuous_surface)
        channel_gradient, state = compute_gradient(network.apply_reflection(reflection), state)
        slope = compute_reflection_slope(phases_rad, reflection, continuous_surface)
        gradient = (network.sum_cascades(channel_gradient.conj()) * slope).real
        gradient = gradient * gradient.square().mean(-1, keepdim=True).clamp_min(TINY).rsqrt()
        if surface.phase_bits is not None:
            level_count = 2**surface.phase_bits
            penalty = QUANTISATION_PENALTY / level_count * (step / step_count) ** 2
            gradient -= penalty * torch.sin(level_count * phases_rad)
        velocity.lerp_(gradient, max(1 - momentum, 1 / (step + 1)))
        decay = (1 + math.cos(math.pi * step / step_count)) / 2
        phases_rad = phases_rad + step_size_rad * decay * velocity
    return phases_rad, state
