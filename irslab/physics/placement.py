"""Node positions, as functions of unit normals. A horizontal position is x + jy, in metres.

The functions are continuous, so slowly changing normals give slowly moving nodes.
"""

from collections.abc import Mapping
from itertools import cycle, repeat
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

from irslab.config.geometry import Nodes, Placement, Point
from irslab.config.scenario import IRS, STATION, Scenario

RETRY_COUNT = 15  # of the rejection sampling of a node that has a boundary
RETRY_SUFFIX = " again"  # part of the name that seeds a random stream, so the draws depend on it

Shapes = dict[str, tuple[int, ...]]


class Sites(NamedTuple):
    """The U nodes of one role.

    Attributes:
        plane_m: The horizontal positions.
        height_m: The height of each node, or one height for all.
    """

    plane_m: Complex[Tensor, "S U"]
    height_m: Float[Tensor, " U"]


def list_placement_shapes(scenario: Scenario) -> tuple[Shapes, Shapes]:
    """Return the shapes of the unit normals for the first position samples, and for the retries."""
    shapes: Shapes = {}
    retry_shapes: Shapes = {}
    for role, nodes in scenario.nodes.items():
        shapes[role] = nodes.size, 3
        if nodes.boundary:
            retry_shapes[role + RETRY_SUFFIX] = nodes.size, RETRY_COUNT, 3
    return shapes, retry_shapes


def compute_sites(normals: Mapping[str, Tensor], scenario: Scenario) -> dict[str, Sites]:
    """Return the sites of each role that a needed channel array has.

    They are in float64 if a hop's phase follows its length, which can be 100,000 wavelengths.

    Args:
        normals: Unit normals, with the shapes of `list_placement_shapes` after S.
    """
    if scenario.has_aperture_hops:
        normals = {name: values.double() for name, values in normals.items()}
    plane_m: dict[str, Tensor] = {}
    for role, nodes in scenario.nodes.items():
        if nodes.placement.shape is None:
            anchors_m, retry_normals = plane_m[str(nodes.near)], normals.get(role + RETRY_SUFFIX)
            plane_m[role] = _sample_near_anchors(anchors_m, nodes, normals[role], retry_normals)
        else:
            plane_m[role] = sample_region(nodes.placement, normals[role])
    served_m, irs_points = plane_m[scenario.irs_near], scenario.irs_positions_m
    plane_m[STATION] = _repeat_points((scenario.station.position_m,), served_m)
    if irs_points is None:
        plane_m[IRS] = served_m.mean(-1, keepdim=True)
    else:
        plane_m[IRS] = _repeat_points(irs_points, served_m)
    used_roles = {role for array in scenario.needed_arrays.values() for role in array.roles}
    roles = (STATION, IRS, *scenario.nodes)
    return build_sites({role: plane_m[role] for role in roles if role in used_roles}, scenario)


def build_sites(plane_m: Mapping[str, Tensor], scenario: Scenario) -> dict[str, Sites]:
    """Return the sites at the horizontal positions `plane_m`, with the scenario's heights."""
    return {
        role: Sites(positions_m, positions_m.real.new_tensor(scenario.heights_m(role)))
        for role, positions_m in plane_m.items()
    }


def build_layout_columns(
    sites: Mapping[str, Sites], blocks: Mapping[str, Tensor], draw: int = 0
) -> dict[str, list[Any]]:
    """Return the columns of `layout.parquet`, with a row per node. They are empty without `sites`.

    Args:
        blocks: The resource block (U,) of each node, for the roles that have one. Others get -1.
        draw: The index of the draw in `sites`.
    """
    rows = []
    for role, (plane_m, height_m) in sites.items():
        node_blocks = blocks[role].tolist() if role in blocks else repeat(-1)
        nodes = zip(plane_m[draw].tolist(), cycle(height_m.tolist()), node_blocks, strict=False)
        rows += [
            (role, index, position_m.real, position_m.imag, z_m, block)
            for index, (position_m, z_m, block) in enumerate(nodes)
        ]
    columns = map(list, zip(*rows, strict=True))
    return dict(zip(("role", "index", "x_m", "y_m", "z_m", "block"), columns, strict=False))


def sample_region(region: Placement, normals: Float[Tensor, "S U 3"]) -> Complex[Tensor, "S U"]:
    """Return positions that are uniform by area in `region`, or its `positions_m` if it has any."""
    if region.positions_m is not None:
        return _repeat_points(region.positions_m, normals)
    if region.radius_m is not None:
        offsets_m = _sample_annulus(normals, region.inner_radius_m, region.radius_m)
        return offsets_m + _compute_centre(region)
    low, high = normals.new_tensor([region.x_range_m, region.y_range_m]).T
    return torch.view_as_complex(low + torch.special.ndtr(normals[..., 1:]) * (high - low))


def is_inside(points_m: Complex[Tensor, "..."], region: Placement) -> Bool[Tensor, "..."]:
    """Return whether each point is in `region`, which is an annulus or a rectangle."""
    if region.radius_m is not None:
        radius_m = (points_m - _compute_centre(region)).abs()
        return (radius_m >= region.inner_radius_m) & (radius_m <= region.radius_m)
    low, high = points_m.real.new_tensor([region.x_range_m, region.y_range_m]).T
    coordinates_m = torch.view_as_real(points_m)
    return ((coordinates_m >= low) & (coordinates_m <= high)).all(-1)


def _repeat_points(points: tuple[Point, ...], like: Tensor) -> Complex[Tensor, "S U"]:
    positions_m = [complex(*point[:2]) for point in points]
    return like.new_tensor(positions_m, dtype=like.dtype.to_complex()).expand(len(like), -1)


def _sample_near_anchors(
    anchors_m: Complex[Tensor, "S U"], nodes: Nodes, normals: Tensor, retry_normals: Tensor | None
) -> Complex[Tensor, "S U"]:
    """Return positions at a uniform distance and direction from `anchors_m`.

    With a boundary, the first sample inside it is accepted. If there is none, the node is at the
    minimum distance, towards the boundary's centre.
    """
    if nodes.boundary is None or retry_normals is None:
        return anchors_m + _sample_annulus(normals, *nodes.distance_m, exponent=1)
    normals = torch.cat([normals[:, :, None], retry_normals], 2)
    samples_m = anchors_m[..., None] + _sample_annulus(normals, *nodes.distance_m, exponent=1)
    is_accepted, index = is_inside(samples_m, nodes.boundary).max(-1, keepdim=True)
    inward = torch.sgn(_compute_centre(nodes.boundary) - anchors_m)
    fallback_m = anchors_m + nodes.distance_m[0] * inward
    return torch.where(is_accepted[..., 0], samples_m.gather(-1, index)[..., 0], fallback_m)


def _sample_annulus(
    normals: Float[Tensor, "... 3"], inner_m: float, outer_m: float, exponent: int = 2
) -> Complex[Tensor, "..."]:
    """Return points around the origin, uniform by area (or by distance, with `exponent` 1)."""
    quantile = torch.special.ndtr(normals[..., 0])
    low, high = inner_m**exponent, outer_m**exponent
    radius_m = (low + quantile * (high - low)) ** (1 / exponent)
    return radius_m * torch.sgn(torch.complex(normals[..., 1], normals[..., 2]))


def _compute_centre(region: Placement) -> complex:
    if region.x_range_m is None or region.y_range_m is None:
        return complex(*region.centre_m)
    return complex(sum(region.x_range_m), sum(region.y_range_m)) / 2
