"""Geometry diagnostics of `check`: nodes behind a panel, and gains above the aperture bound."""

import math
from collections.abc import Iterator, Mapping

import torch

from irslab.config.scenario import IRS, STATION, ChannelArray, Scenario
from irslab.physics.custom_path_loss import compute_custom_path_gain
from irslab.physics.panel import compute_aperture_bound, compute_panel_direction
from irslab.physics.placement import Sites
from irslab.physics.propagation import compute_geometry, compute_path_gain

ROLE_NAMES = {"cu": "CU", "tx": "transmitter", "rx": "receiver"}
MAX_LISTED_NODES = 8
MIN_EXCESS_DB = 0.05


def _iterate_hops(scenario: Scenario) -> Iterator[tuple[str, ChannelArray]]:
    return ((name, array) for name, array in scenario.needed_arrays.items() if array.is_hop)


def describe_nodes_behind(sites: Mapping[str, Sites], scenario: Scenario) -> list[str]:
    """Return a sentence on the nodes that are in front of no surface, if there are any."""
    if not sites or scenario.panel.facing_deg is None:
        return []
    phrases = {}
    for _, array in _iterate_hops(scenario):
        irs_index = array.roles.index(IRS)
        offsets_m = compute_geometry(array, sites).get_offsets_from(irs_index)
        direction = compute_panel_direction(*offsets_m, sites[IRS], scenario)
        if (is_behind := ~direction.is_in_front.any(-1)).any():
            role = array.roles[1 - irs_index]
            phrases[role] = _describe_nodes(role, is_behind)
    if not phrases:
        return []
    return [
        "Behind the panel or in its plane, and so with no reflection: "
        f"{'; '.join(phrases.values())}. panel.facing_deg, panel.tilt_deg and irs_positions_m "
        "decide that."
    ]


def _describe_nodes(role: str, is_behind: torch.Tensor) -> str:
    """List the nodes by index if they are the same in every draw, or else state their fraction."""
    noun, is_constant = ROLE_NAMES.get(role, role), bool((is_behind == is_behind[:1]).all())
    if role == STATION:
        share = f" in {is_behind.double().mean():.0%} of the draws"
        return "the base station" + share * (not is_constant)
    indices = is_behind[0].nonzero()[:, 0].tolist()
    if is_constant and len(indices) <= MAX_LISTED_NODES:
        return f"{noun}{'s' * (len(indices) > 1)} {', '.join(map(str, indices))}"
    return f"{is_behind.double().mean():.0%} of {noun}s"


def describe_excess_gain(sites: Mapping[str, Sites], scenario: Scenario) -> list[str]:
    """Return a sentence on the hops whose path loss gives more gain than an element captures."""
    if not sites:
        return []
    import_path, excess_db = scenario.propagation.path_loss, {}
    seed = {"layout": torch.zeros(len(next(iter(sites.values())).plane_m), 1)}
    custom_gain = None if import_path is None else compute_custom_path_gain(import_path, seed)
    for name, array in _iterate_hops(scenario):
        if (model := scenario.link_model(name)).model == "aperture":
            continue
        paths = compute_geometry(array, sites).paths
        line_of_sight_noise = {f"{name} sight": torch.tensor(-math.inf)}
        gain = compute_path_gain(
            name, model._replace(blockage=0), paths, line_of_sight_noise, scenario, custom_gain
        )
        ratio = (gain / compute_aperture_bound(paths.distance_m, scenario)).max()
        if (level_db := 10 * ratio.log10().item()) > MIN_EXCESS_DB:
            excess_db[name] = level_db
    if not excess_db:
        return []
    return [
        f"The path loss of {', '.join(excess_db)} gives up to {max(excess_db.values()):.1f} dB "
        f"more gain than the aperture of a half-wavelength element can capture at "
        f"{scenario.carrier_hz / 1e9:g} GHz, so the IRS's gain is overstated. "
        "propagation.links.irs.model: aperture gives hops that a real surface can have."
    ]
