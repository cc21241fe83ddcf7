"""Quantised phases: the grid, gradual rounding to it, and coordinate ascent on it."""

import math
from collections.abc import Callable

import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

from irslab.config.scenario import Surface
from irslab.physics.surface import compute_reflection, quantise_phases

MAX_TRIAL_BITS = 3
FREEZE_START = 0.6  # the progress of a run from which phases are fixed on the grid
GRID_SMOOTHING = 0.3  # rad^2, times the squared grid size: deeper nulls do not survive rounding


def build_phase_grid(bits: int, like: Tensor) -> Float[Tensor, " Q"]:
    """Return the `2^bits` multiples of `2 pi / 2^bits`, with the dtype and device of `like`."""
    return torch.arange(2**bits, dtype=like.dtype, device=like.device) * (2 * math.pi / 2**bits)


def compute_min_smoothing(surface: Surface) -> float:
    """Return the phase-error variance, in rad^2, that allows for rounding to the surface's grid."""
    return 0 if surface.phase_bits is None else GRID_SMOOTHING / 4**surface.phase_bits


def freeze_on_grid(
    phases_rad: Float[Tensor, "S N"], surface: Surface, progress: float
) -> tuple[Float[Tensor, "S N"], Bool[Tensor, "S N"]]:
    """Round the phases nearest to the grid: none up to `FREEZE_START`, and all at `progress` 1.

    Returns:
        The phases, and a mask of those that are still free.
    """
    nearest_rad = quantise_phases(phases_rad, surface)
    order = (phases_rad - nearest_rad).abs().argsort(descending=True)
    is_free = order.argsort() < (1 - progress) / (1 - FREEZE_START) * phases_rad.shape[1]
    return torch.where(is_free, phases_rad, nearest_rad), is_free


def _build_trial_offsets(surface: Surface, like: Tensor) -> Float[Tensor, " Q"]:
    """Return the phase offsets to try, from zero: a coarse grid, and a fine grid's neighbours."""
    bits = surface.phase_bits or MAX_TRIAL_BITS
    offsets_rad = build_phase_grid(min(bits, MAX_TRIAL_BITS), like)
    if bits <= MAX_TRIAL_BITS:
        return offsets_rad
    return torch.cat([offsets_rad, like.new_tensor([-1, 1]) * (2 * math.pi / 2**bits)])


def search_elementwise(
    phases_rad: Float[Tensor, "S N"],
    links: Complex[Tensor, "S *L"],
    cascade: Callable[[int], Complex[Tensor, "S *L"]],
    objective: Callable[[Complex[Tensor, "S Q *L"]], Float[Tensor, "S Q"]],
    surface: Surface,
    sweeps: int = 1,
) -> Float[Tensor, "S N"]:
    """Return the phases after coordinate ascent, which never decreases `objective`.

    Args:
        phases_rad: The initial phases, which are first rounded to the surface's grid.
        links: The effective channels at `compute_reflection(phases_rad, surface)`.
        cascade: Maps n to the derivative of `links` by element n's reflection coefficient.
        objective: Evaluates Q trial values of `links` at once.
        surface: The hardware model.
        sweeps: The maximum number of passes over the elements. A pass with no change is the last.
    """
    phases_rad = quantise_phases(phases_rad, surface).clone()
    offsets_rad = _build_trial_offsets(surface, phases_rad)
    draws = torch.arange(len(links), device=links.device)
    link_axes = (1,) * (links.ndim - 1)
    for _ in range(sweeps):
        trials_rad = phases_rad[..., None] + offsets_rad
        coefficients = compute_reflection(trials_rad, surface).to(links.dtype)
        changes = (coefficients - coefficients[..., :1]).reshape(*trials_rad.shape, *link_axes)
        best_trials = []
        for element, change in enumerate(changes.unbind(1)):
            trials = torch.addcmul(links[:, None], change, cascade(element)[:, None])
            best_trials.append(objective(trials).argmax(1))
            links = trials[draws, best_trials[-1]]
        step_rad = offsets_rad[torch.stack(best_trials, 1)]
        phases_rad += step_rad
        if not step_rad.any():
            break
    return phases_rad
