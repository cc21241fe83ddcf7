"""Path loss in dB by named models, over the geometry of each link."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.units import LIGHT_M_PER_S

MIN_DISTANCE_M = 1.0


class Paths(NamedTuple):
    """Each link's horizontal length, and the heights of its higher and its lower end."""

    horizontal_m: Float[Tensor, "S ..."]
    high_m: Float[Tensor, "..."]
    low_m: Float[Tensor, "..."]

    @property
    def distance_m(self) -> Float[Tensor, "S ..."]:
        """The length in three dimensions, at least `MIN_DISTANCE_M`."""
        return torch.hypot(self.horizontal_m, self.high_m - self.low_m).clamp_min(MIN_DISTANCE_M)


def compute_two_ray_loss_db(paths: Paths, carrier_hz: float) -> Tensor:
    """Return the median loss of a line of sight along a street, as in ITU-R P.1411.

    At the breakpoint `R = 4 h h' / wavelength` it is `|20 log10(wavelength^2 / (8 pi h h'))| + 6`,
    and it changes by 20 dB a decade before that and 40 dB after.
    """
    wavelength_m, height_product = LIGHT_M_PER_S / carrier_hz, paths.high_m * paths.low_m
    breakpoint_loss_db = (
        20 * torch.log10(wavelength_m**2 / (8 * math.pi * height_product))
    ).abs() + 6
    decades = torch.log10(paths.distance_m * wavelength_m / (4 * height_product))
    return breakpoint_loss_db + 20 * decades + 20 * decades.clamp_min(0)


class UrbanModel(NamedTuple):
    """An outdoor model of 3GPP TR 38.901, Tables 7.4.1-1 and 7.4.2-1. Slopes are in dB a decade.

    The higher end of a link is its base station, and the effective environment height is 1 m.
    """

    los_intercept: float
    los_slope: float
    breakpoint_slope: float
    nlos_intercept: float
    nlos_slope: float
    nlos_carrier_slope: float
    nlos_height_db_per_m: float
    nlos_shadowing_db: float
    los_decay_m: float
    has_height_term: bool
    los_shadowing_db: float = 4.0

    def compute_loss_db(self, paths: Paths, carrier_hz: float, is_los: Tensor) -> Tensor:
        """Return the path loss of Table 7.4.1-1, for a line of sight where `is_los` is True."""
        log_distance, log_carrier = paths.distance_m.log10(), math.log10(carrier_hz / 1e9)
        breakpoint_m = 4 * (paths.high_m - 1) * (paths.low_m - 1) * carrier_hz / LIGHT_M_PER_S
        log_breakpoint = (breakpoint_m**2 + (paths.high_m - paths.low_m) ** 2).log10()
        far_db = 40 * log_distance - self.breakpoint_slope * log_breakpoint
        los_db = torch.where(
            paths.horizontal_m <= breakpoint_m, self.los_slope * log_distance, far_db
        )
        los_db = los_db + self.los_intercept + 20 * log_carrier
        nlos_db = self.nlos_intercept + self.nlos_slope * log_distance
        nlos_db = nlos_db + self.nlos_carrier_slope * log_carrier
        nlos_db = nlos_db - self.nlos_height_db_per_m * (paths.low_m - 1.5)
        return torch.where(is_los, los_db, torch.maximum(los_db, nlos_db))

    def compute_los_probability(self, paths: Paths) -> Tensor:
        """Return the line-of-sight probability of Table 7.4.2-1."""
        distance_m = paths.horizontal_m
        near_term = (18 / distance_m).clamp_max(1)
        probability = near_term + torch.exp(-distance_m / self.los_decay_m) * (1 - near_term)
        height_term = self.has_height_term * ((paths.low_m - 13) / 10).clamp_min(0) ** 1.5
        return probability * (
            1 + 1.25 * height_term * (distance_m / 100) ** 3 * (-distance_m / 150).exp()
        )


URBAN_MODELS = {
    "umi": UrbanModel(32.4, 21, 9.5, 22.4, 35.3, 21.3, 0.3, 7.82, 36, has_height_term=False),
    "uma": UrbanModel(28.0, 22, 9.0, 13.54, 39.08, 20, 0.6, 6.0, 63, has_height_term=True),
}
