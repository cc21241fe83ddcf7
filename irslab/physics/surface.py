"""A passive element's hardware: from a requested phase to the reflection coefficient."""

import math
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Complex, Float
from scipy.special import i0e, i1e
from torch import Tensor

from irslab.config.scenario import Scenario, Surface

AVERAGING_BITS = 6  # the finest grid on which `compute_mean_power` averages


def quantise_phases(phases_rad: Tensor, surface: Surface) -> Tensor:
    """Return the nearest multiples of `2 pi / 2^phase_bits`, with a straight-through gradient."""
    if surface.phase_bits is None:
        return phases_rad
    step_rad = 2 * math.pi / 2**surface.phase_bits
    return (phases_rad / step_rad).round().detach() * step_rad + (phases_rad - phases_rad.detach())


def project_phases(phases_rad: Tensor, surface: Surface) -> Tensor:
    """Return phases as a decision stores them: in float64, quantised, and in (0, 2 pi]."""
    gap_rad = torch.remainder(-quantise_phases(phases_rad.double(), surface), 2 * math.pi)
    return 2 * math.pi - gap_rad % (2 * math.pi)  # rounding can make the first remainder 2 pi


def compute_amplitude(phases_rad: Tensor, surface: Surface) -> Tensor:
    """Return the phase-dependent amplitude `(1 - b) ((sin(theta - c) + 1) / 2)^a + b`.

    b is `min_amplitude`, c `amplitude_offset_rad` and a `amplitude_steepness` (Abeywickrama, Zhang,
    Wu and Yuen, IEEE Transactions on Communications, 2020).
    """
    base = (torch.sin(phases_rad - surface.amplitude_offset_rad) + 1) / 2
    shape = base.clamp_min(1e-12) ** surface.amplitude_steepness
    return (1 - surface.min_amplitude) * shape + surface.min_amplitude


def compute_reflection(
    phases_rad: Float[Tensor, "... N"],
    surface: Surface,
    phase_error_rad: Float[Tensor, "... N"] | None = None,
) -> Complex[Tensor, "... N"]:
    """Return each element's coefficient, after quantisation, amplitude loss and phase noise.

    Args:
        phase_error_rad: The phase noise, which only the simulator has. With None, the result is
            the mean over that noise, which a method can plan with.
    """
    phases_rad = quantise_phases(phases_rad, surface)
    actual_rad = phases_rad if phase_error_rad is None else phases_rad + phase_error_rad
    coefficient = torch.complex(actual_rad.cos(), actual_rad.sin())
    if surface.min_amplitude < 1:
        coefficient = coefficient * compute_amplitude(phases_rad, surface)
    if surface.phase_noise_kappa is not None and phase_error_rad is None:
        coefficient = coefficient * compute_coherence(surface)
    return coefficient


def compute_coherence(surface: Surface) -> float:
    """Return `E[exp(j error)] = I1(kappa) / I0(kappa)` of the phase noise, or 1 without any."""
    kappa = surface.phase_noise_kappa
    return 1.0 if kappa is None else float(i1e(kappa) / i0e(kappa))


@lru_cache
def compute_mean_power(surface: Surface) -> float:
    """Return an element's squared amplitude, averaged over the phases that it can take."""
    level_count = 2 ** min(surface.phase_bits or AVERAGING_BITS, AVERAGING_BITS)
    grid_rad = torch.arange(level_count, dtype=torch.float64) * (2 * math.pi / level_count)
    return compute_amplitude(grid_rad, surface).square().mean().item()


def compute_reflection_slope(
    phases_rad: Float[Tensor, "... N"], coefficients: Complex[Tensor, "... N"], surface: Surface
) -> Complex[Tensor, "... N"]:
    """Return the derivative of the mean reflection `coefficients` with respect to the phase."""
    log_derivative: Tensor | complex = 1j
    if surface.min_amplitude < 1:
        spacing_rad = 1e-2  # a secant stays finite where a steepness below 1/2 makes a cusp
        centre_rad = quantise_phases(phases_rad, surface)
        above = compute_amplitude(centre_rad + spacing_rad, surface)
        below = compute_amplitude(centre_rad - spacing_rad, surface)
        amplitude = compute_amplitude(centre_rad, surface).clamp_min(1e-30)
        log_derivative = 1j + (above - below) / (2 * spacing_rad * amplitude)
    return log_derivative * coefficients


def draw_random_phases(
    shape: tuple[int, ...], rng: np.random.Generator, device: torch.device
) -> Float[Tensor, "..."]:
    """Return uniform phases in radians, in float64, and equal on every device."""
    return torch.as_tensor(rng.uniform(0, 2 * math.pi, shape), device=device)


def draw_phase_errors(
    num_draws: int, scenario: Scenario, rng: np.random.Generator, device: torch.device
) -> Float[Tensor, "S N"] | None:
    """Return von Mises phase noise in radians, or None if the surface has none."""
    if (kappa := scenario.surface.phase_noise_kappa) is None:
        return None
    errors_rad = rng.vonmises(0, kappa, (num_draws, scenario.num_elements))
    return torch.as_tensor(errors_rad, dtype=torch.float32, device=device)
