"""Large-scale propagation: what a layout fixes about each channel, before fading.

A *site* is a node, a surface or the base station. Loss, shadowing and blockage hold between two
sites. The line of sight differs among a site's elements or antennas, and so does the gain of an
`aperture` hop.
"""

import cmath
import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.propagation import LinkModel
from irslab.config.scenario import IRS, OTHER_END, STATION, ChannelArray, Scenario
from irslab.physics.custom_path_loss import PathGain, compute_custom_path_gain
from irslab.physics.link import power_gain
from irslab.physics.link_axes import convert_to_array_layout, insert_block_axis
from irslab.physics.panel import (
    compute_direction,
    compute_panel_direction,
    compute_phasor,
    compute_plane_wave,
    compute_spherical_wave,
    repeat_per_element,
)
from irslab.physics.path_loss import URBAN_MODELS, Paths, compute_two_ray_loss_db
from irslab.physics.placement import Shapes, Sites, list_placement_shapes
from irslab.units import db_to_ratio


class ChannelStatistics(NamedTuple):
    """The distribution `CN(mean, std^2)` of a channel array's entries. Both parts broadcast to it.

    Attributes:
        mean: The line of sight.
        std: The standard deviation of the scattered part.
    """

    mean: Complex[Tensor, "..."]
    std: Float[Tensor, "..."]

    @property
    def mean_gain(self) -> Float[Tensor, "..."]:
        """The power gain, averaged over the fading."""
        return power_gain(self.mean) + self.std**2


def build_rayleigh_statistics(gain: Tensor) -> ChannelStatistics:
    """Return the statistics of a channel with the mean power `gain` and no line of sight."""
    return ChannelStatistics(gain.new_zeros((), dtype=gain.dtype.to_complex()), gain.sqrt())


def apply_fading(
    statistics: Mapping[str, ChannelStatistics], fading: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return the channels `mean + std * z`, for the unit complex Gaussians z in `fading`."""
    return {name: mean + std * fading[name] for name, (mean, std) in statistics.items()}


def list_layout_shapes(scenario: Scenario) -> tuple[Shapes, Shapes]:
    """Return the shapes of the unit normals that determine one layout, by name.

    The names seed the random streams, so changing one changes the draws.

    Returns:
        The shapes in the shared stream of `NormalGroups`, for the node positions and the shadowing
        of the required direct links; and those that each have a separate stream.
    """
    shared, separate = list_placement_shapes(scenario)
    site_counts = {role: nodes.size for role, nodes in scenario.nodes.items()}
    site_counts |= {STATION: 1, IRS: len(scenario.elements_per_surface)}
    for name, array in scenario.needed_arrays.items():
        first_count, second_count = (site_counts[role] for role in array.roles)
        shape = first_count, 1 if array.is_one_to_one else second_count
        model = scenario.link_model(name)
        if not (array.is_hop or array.optional):
            shared[name] = shape
        elif model.shadowing_db != 0:
            separate[name] = shape
        is_enabled = {
            "sight": model.model in URBAN_MODELS,
            "blockage": model.blockage,
            "phase": model.rician_factor and not array.is_hop,
        }
        separate |= {f"{name} {effect}": shape for effect in is_enabled if is_enabled[effect]}
    return shared, separate


def compute_channel_statistics(
    normals: Mapping[str, Tensor],
    sites: Mapping[str, Sites],
    scenario: Scenario,
    initial_normals: Mapping[str, Tensor] | None = None,
) -> dict[str, ChannelStatistics]:
    """Return the line-of-sight mean and the scattering standard deviation of each needed array.

    Args:
        normals: The layout's unit normals, with the shapes of `list_layout_shapes` after S.
        sites: By role. If it is empty, every channel is Rayleigh with unit variance.
        initial_normals: The `normals` of an episode's first slot, which seed a custom path loss.
    """
    import_path, like = scenario.propagation.path_loss, next(iter(normals.values()))
    custom_gain = None
    if import_path is not None:
        custom_gain = compute_custom_path_gain(import_path, initial_normals or normals)
    statistics = {}
    for name, shape in scenario.shapes.items():
        if (is_blank := name in scenario.blank_arrays) or not sites:
            statistics[name] = build_rayleigh_statistics(like.new_tensor(float(not is_blank)))
            continue
        array = scenario.arrays[name]
        mean, std = (
            convert_to_array_layout(insert_block_axis(array, part), 1 + len(shape))
            if part.ndim
            else part
            for part in _compute_flat_statistics(name, normals, sites, scenario, custom_gain)
        )
        statistics[name] = ChannelStatistics(mean, std)
    return statistics


def _compute_flat_statistics(
    name: str,
    normals: Mapping[str, Tensor],
    sites: Mapping[str, Sites],
    scenario: Scenario,
    custom_gain: PathGain | None,
) -> ChannelStatistics:
    """Return the statistics of one block of array `name`, which broadcast as (S, X, Y)."""
    array, model = scenario.arrays[name], scenario.link_model(name)
    geometry = compute_geometry(array, sites)
    gain = compute_path_gain(name, model, geometry.paths, normals, scenario, custom_gain).float()
    if OTHER_END in array.link_axes:  # its diagonal belongs to another array
        gain = gain * (1 - torch.eye(gain.shape[-1], device=gain.device))
    if array.is_hop:
        return _compute_hop_statistics(array, model, gain, geometry, sites[IRS], scenario)
    mean, std = _split_rician(
        gain, model, _list_station_responses(array, model, geometry, scenario)
    )
    if (phase_normals := normals.get(f"{name} phase")) is not None:
        mean = mean * compute_phasor(2 * math.pi * torch.special.ndtr(phase_normals))
    return ChannelStatistics(mean, std)


class Geometry(NamedTuple):
    """The offsets from each site of an array's second role to each of its first role.

    Attributes:
        offset_m: The horizontal offset, as x + jy.
        rise_m: The vertical offset.
    """

    offset_m: Complex[Tensor, "S U V"]
    rise_m: Float[Tensor, "U V"]
    paths: Paths

    @property
    def distance_m(self) -> Float[Tensor, "S U V"]:
        return torch.hypot(self.paths.horizontal_m, self.rise_m)

    def get_offsets_from(self, role_index: int) -> tuple[Tensor, Tensor]:
        """Return the horizontal and vertical offsets from the sites of one of the two roles, with
        those sites on the last axis.
        """
        if role_index:
            return self.offset_m, self.rise_m
        return -self.offset_m.mT, -self.rise_m.mT


def compute_geometry(array: ChannelArray, sites: Mapping[str, Sites]) -> Geometry:
    """Return the geometry of the links of `array`. V is 1 if the array is one-to-one."""
    first, second = (sites[role] for role in array.roles)
    axis = -1 if array.is_one_to_one else -2
    offset_m = first.plane_m[..., None] - second.plane_m.unsqueeze(axis)
    heights_m = first.height_m[:, None], second.height_m.unsqueeze(axis)
    paths = Paths(offset_m.abs(), torch.maximum(*heights_m), torch.minimum(*heights_m))
    return Geometry(offset_m, heights_m[0] - heights_m[1], paths)


def compute_path_gain(
    name: str,
    model: LinkModel,
    paths: Paths,
    normals: Mapping[str, Tensor],
    scenario: Scenario,
    custom_gain: PathGain | None,
) -> Tensor:
    """Return the power gain between sites: path loss, then log-normal shadowing and blockage.

    For the `aperture` model it leaves out the path loss, which differs between elements.

    Args:
        name: The channel array.
        normals: The layout's unit normals, for shadowing, line-of-sight state and blockage.
        custom_gain: The `propagation.path_loss` plug-in, which replaces the power law.
    """
    carrier_hz = scenario.carrier_hz
    shadowing_db: Tensor | float | None = model.shadowing_db
    if model.is_3gpp:
        environment, _, los_state = model.model.partition("-")
        urban, is_los = (
            URBAN_MODELS[environment],
            torch.tensor(los_state == "los", device=paths.horizontal_m.device),
        )
        if not los_state:
            is_los = torch.special.ndtr(normals[f"{name} sight"]) < urban.compute_los_probability(
                paths
            )
        gain = 10 ** (-urban.compute_loss_db(paths, carrier_hz, is_los) / 10)
        if shadowing_db is None:
            shadowing_db = torch.where(is_los, urban.los_shadowing_db, urban.nlos_shadowing_db)
    elif model.model == "two-ray":
        gain = 10 ** (-compute_two_ray_loss_db(paths, carrier_hz) / 10)
    elif model.model == "aperture":
        gain = torch.ones_like(paths.horizontal_m)
    elif custom_gain is not None:
        gain = custom_gain(paths.distance_m, model.exponent)
    else:
        gain = model.gain_at_1m * paths.distance_m**-model.exponent
    gain = model.gain * gain
    if name in normals and shadowing_db is not None:
        gain = gain * 10 ** (shadowing_db / 10 * normals[name])
    if model.blockage:
        is_blocked = torch.special.ndtr(normals[f"{name} blockage"]) <= model.blockage
        gain = gain * torch.where(is_blocked, db_to_ratio(-model.blockage_db), 1.0)
    return gain


def _compute_hop_statistics(
    array: ChannelArray,
    model: LinkModel,
    gain: Float[Tensor, "S U V"],
    geometry: Geometry,
    surfaces: Sites,
    scenario: Scenario,
) -> ChannelStatistics:
    """Return the statistics at each element, from the `gain` between sites."""
    irs_index = array.roles.index(IRS)

    def transpose(tensor: Tensor) -> Tensor:
        """Convert between the array's order of axes and that with the surfaces last."""
        return tensor if irs_index else tensor.mT

    offset_m, rise_m = geometry.get_offsets_from(irs_index)
    if model.model == "aperture":
        if STATION in array.roles:
            offset_m = offset_m + _compute_antenna_offsets(array, offset_m, scenario)[:, None]
        direction = compute_panel_direction(offset_m, rise_m, surfaces, scenario)
        phasor, aperture_gain = compute_spherical_wave(
            direction, torch.hypot(offset_m.abs(), rise_m), scenario
        )
        gain = repeat_per_element(transpose(gain), scenario) * aperture_gain
        return _split_rician(transpose(gain), model, [transpose(phasor)])

    direction = compute_panel_direction(offset_m, rise_m, surfaces, scenario)
    if scenario.panel.facing_deg is not None:
        gain = gain * transpose(direction.is_in_front)
    station_responses = _list_station_responses(array, model, geometry, scenario)
    gain, *station_responses = (
        repeat_per_element(by_site, scenario, irs_index - 2)
        for by_site in (gain, *station_responses)
    )
    plane_wave = transpose(compute_plane_wave(direction, scenario))
    return _split_rician(gain, model, [plane_wave, *station_responses])


def _count_antennas(array: ChannelArray, scenario: Scenario) -> int:
    return getattr(scenario, scenario.sizes[array.get_axis(STATION)])


def _compute_antenna_offsets(
    array: ChannelArray, like: Tensor, scenario: Scenario
) -> Complex[Tensor, " A"]:
    """Return each antenna's horizontal offset from the station's position, in metres."""
    step_m = cmath.rect(scenario.wavelength_m / 2, math.radians(scenario.station.facing_deg + 90))
    return step_m * torch.arange(_count_antennas(array, scenario), device=like.device).to(like)


def _list_station_responses(
    array: ChannelArray, model: LinkModel, geometry: Geometry, scenario: Scenario
) -> list[Tensor]:
    """Return the far-field response `exp(j pi antenna * across)` of the station, in the array's
    order of axes, if it is an end of a line-of-sight path.
    """
    if STATION not in array.roles or not model.rician_factor:
        return []
    station_index = array.roles.index(STATION)
    offset_m, rise_m = geometry.get_offsets_from(station_index)
    azimuth_rad = offset_m.real.new_tensor(scenario.station.facing_deg).deg2rad()
    across = compute_direction(offset_m, rise_m, azimuth_rad).across.float()
    antenna = torch.arange(_count_antennas(array, scenario), device=across.device)
    response = compute_phasor(math.pi * antenna * across)
    return [response if station_index else response.mT]


def _split_rician(gain: Tensor, model: LinkModel, phasors: list[Tensor]) -> ChannelStatistics:
    """Split `gain` into a line of sight with the product of `phasors`, and a scattered part.

    With the Rician factor K, their powers are `gain * K / (K + 1)` and `gain / (K + 1)`.
    """
    if not model.rician_factor:
        return build_rayleigh_statistics(gain)
    std = (gain / (model.rician_factor + 1)).sqrt()
    amplitude = (
        gain.sqrt() if math.isinf(model.rician_factor) else math.sqrt(model.rician_factor) * std
    )
    return ChannelStatistics(math.prod(phasors, start=amplitude) + 0j, std)
