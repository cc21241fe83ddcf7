"""The geometry of the surfaces: their orientation, and the line of sight to each element.

A panel's frame has the axes `across` (to the left of its normal), `up` and `ahead` (the normal).
Elements are numbered row by row, and those of several surfaces share one axis.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.physics.path_loss import MIN_DISTANCE_M
from irslab.physics.placement import Sites

GRAZING_COSINE = 1e-6  # below it a node is in the panel's plane, up to float32 rounding


class Direction(NamedTuple):
    """A unit vector in the frame of a panel or an antenna array."""

    across: Tensor
    up: Tensor
    ahead: Tensor

    @property
    def is_in_front(self) -> Bool[Tensor, "..."]:
        return self.ahead > GRAZING_COSINE


def compute_phasor(phase_rad: Tensor) -> Tensor:
    """Return `exp(j phase_rad)`."""
    return torch.complex(phase_rad.cos(), phase_rad.sin())


def compute_direction(
    offset_m: Complex[Tensor, "..."],
    rise_m: Float[Tensor, "..."],
    azimuth_rad: Tensor,
    tilt_rad: Tensor | None = None,
) -> Direction:
    """Return the direction of a point in the frame of an array.

    Args:
        offset_m: The horizontal offset of the point from the array, as x + jy.
        rise_m: Its vertical offset.
        azimuth_rad: The azimuth of the array's normal.
        tilt_rad: The angle of the normal below the horizontal. None is upright.
    """
    horizontal_m = offset_m.abs()
    distance_m = torch.hypot(horizontal_m, rise_m).clamp_min(1e-30)
    horizontal = torch.sgn(offset_m) * compute_phasor(-azimuth_rad) * (horizontal_m / distance_m)
    ahead, up = horizontal.real, rise_m / distance_m
    if tilt_rad is not None:
        cosine, sine = tilt_rad.cos(), tilt_rad.sin()
        ahead, up = ahead * cosine - up * sine, ahead * sine + up * cosine
    return Direction(horizontal.imag, up, ahead)


def compute_panel_direction(
    offset_m: Complex[Tensor, "S U P"],
    rise_m: Float[Tensor, "U P"],
    surfaces: Sites,
    scenario: Scenario,
) -> Direction:
    """Return the directions of U points in the frame of each of P surfaces, from their offsets."""
    panel, like = scenario.panel, offset_m.real
    if panel.facing_deg == "station":
        station_m = complex(*scenario.station.position_m[:2])
        azimuth_rad = (station_m - surfaces.plane_m).angle()[:, None]
    else:
        azimuth_rad = like.new_tensor(panel.facing_deg or (0.0,)).deg2rad()
    tilt_rad = like.new_tensor(panel.tilt_deg).deg2rad() if any(panel.tilt_deg) else None
    return compute_direction(offset_m, rise_m, azimuth_rad, tilt_rad)


def repeat_per_element(by_surface: Tensor, scenario: Scenario, axis: int = -1) -> Tensor:
    """Expand `axis` from surfaces to elements. An axis of size 1 is left to broadcast."""
    if by_surface.shape[axis] == 1:
        return by_surface
    counts = torch.tensor(scenario.elements_per_surface, device=by_surface.device)
    return by_surface.repeat_interleave(counts, axis, output_size=scenario.num_elements)


def list_grid_shapes(scenario: Scenario) -> tuple[tuple[int, int], ...]:
    """Return the (rows, columns) of each surface."""
    row_counts = map(scenario.panel.count_rows, counts := scenario.elements_per_surface)
    return tuple((rows, count // rows) for rows, count in zip(row_counts, counts, strict=True))


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def build_grid(shapes: tuple[tuple[int, int], ...], is_centred: bool) -> Float[Tensor, "2 N"]:
    """Return each element's row and column.

    Args:
        shapes: The (rows, columns) of each surface.
        is_centred: Whether to count from the surface's centre, and not from its first element.
    """
    grids = []
    for shape in shapes:
        axes = (torch.arange(size) - is_centred * (size - 1) / 2 for size in shape)
        grids.append(torch.cartesian_prod(*axes))
    return torch.cat(grids).T.contiguous()


def compute_plane_wave(direction: Direction, scenario: Scenario) -> Complex[Tensor, "S U N"]:
    """Return the far-field response `exp(j pi (column * across + row * up))` of each element."""
    across, up = (repeat_per_element(part.float(), scenario) for part in direction[:2])
    row, column = build_grid(list_grid_shapes(scenario), False).to(across.device)
    return compute_phasor(math.pi * column * across + math.pi * row * up)


def compute_aperture_bound(distance_m: Tensor, scenario: Scenario) -> Tensor:
    """Return `A / (4 pi d^2)`: the maximum power gain of a passive hop.

    It is the fraction of an isotropic transmitter's power that reaches the area
    `A = (wavelength / 2)^2` of one element at normal incidence.
    """
    spacing_m = scenario.wavelength_m / 2
    distance_m = distance_m.clamp_min(max(MIN_DISTANCE_M, spacing_m))
    return spacing_m**2 / (4 * math.pi) / distance_m.square()


def compute_spherical_wave(
    direction: Direction, distance_m: Float[Tensor, "S U P"], scenario: Scenario
) -> tuple[Complex[Tensor, "S U N"], Float[Tensor, "S U N"]]:
    """Return each element's line-of-sight phasor and power gain under the `aperture` model.

    At the element's distance d and angle psi from the normal, they are
    `exp(-2j pi d / wavelength)` and `A cos(psi) / (4 pi d^2)`, which is zero behind the panel. An
    isotropic element has the area `wavelength^2 / (4 pi)` in every direction.

    Args:
        direction: The directions of U points from the centre of each surface, in float64.
        distance_m: Their distances from those centres, in float64.
    """
    spacing_m = scenario.wavelength_m / 2
    centre_phase_rad = math.pi * (distance_m / spacing_m % 2)
    ahead_m = direction.ahead * direction.is_in_front * distance_m
    across, up, ahead_m, centre_m, centre_phase_rad = (
        repeat_per_element(part.float(), scenario)
        for part in (*direction[:2], ahead_m, distance_m, centre_phase_rad)
    )
    row_m, column_m = spacing_m * build_grid(list_grid_shapes(scenario), True).to(across.device)
    # d^2 - centre^2, from which d - centre follows without cancellation in float32.
    square_difference = row_m**2 + column_m**2 - 2 * centre_m * (column_m * across + row_m * up)
    element_m = (centre_m**2 + square_difference).clamp_min(1e-12).sqrt()
    phase_rad = centre_phase_rad + math.pi / spacing_m * square_difference / (element_m + centre_m)
    is_isotropic = scenario.panel.facing_deg is None
    pattern = 1 / math.pi if is_isotropic else (ahead_m / element_m).clamp_max(1)
    return compute_phasor(-phase_rad), pattern * compute_aperture_bound(element_m, scenario)
