"""Conversions between the entries of a channel array and the links between its sites.

Three tensor layouts occur:

- *array*: (S, *scenario.shapes[name]), as a method sees it.
- *matrix*: (S, X, Y), with X for the entries of the first role and Y for those of the second. Y has
  size 1 where the array is one-to-one or omits a squeezed axis. With blocks it is (S, F, X, Y).
- *link*: (S, U, V), with a value for each pair of sites.

Large-scale quantities are equal on all blocks and have no block axis. The functions here insert it
with size 1 and average over it, so the rest of the channel model treats all arrays alike.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from irslab.config.scenario import IRS, STATION, ChannelArray, Scenario
from irslab.physics.panel import repeat_per_element


def get_matrix_shape(name: str, scenario: Scenario) -> tuple[int, ...]:
    """Return (X, Y) for array `name`, or (F, X, Y) if it has blocks."""
    return (*scenario.shapes[name], 1)[: len(scenario.arrays[name].blocks) + 2]


def insert_block_axis(array: ChannelArray, tensor: Tensor) -> Tensor:
    """Return `tensor` (S, ...) as (S, 1, ...) if `array` has blocks, and otherwise unchanged."""
    return tensor[:, None] if array.blocks else tensor


def average_over_blocks(array: ChannelArray, tensor: Tensor) -> Tensor:
    """Return the mean (S, ...) of `tensor` (S, F, ...). For a flat `array`, return `tensor`."""
    return tensor.mean(1) if array.blocks else tensor


def convert_to_array_layout(matrix: Tensor, array_rank: int) -> Tensor:
    """Return a tensor in the matrix layout without its axis Y, if the array has none.

    Args:
        array_rank: The number of axes of the array, including S.
    """
    return matrix[..., 0] if matrix.ndim > array_rank else matrix


def align_ends(name: str, by_role: Mapping[str, Tensor], scenario: Scenario) -> list[Tensor]:
    """Return the values (S, U, ...) of those ends that `by_role` has, to broadcast as (S, X, Y)."""
    array = scenario.arrays[name]
    new_axes = 2, 2 if array.is_one_to_one else 1
    ends = zip(array.roles, new_axes, strict=True)
    return [by_role[role].unsqueeze(axis) for role, axis in ends if role in by_role]


def average_by_link(name: str, entries: Tensor, scenario: Scenario) -> Tensor:
    """Convert from the matrix to the link layout: average over blocks, antennas and elements."""
    array = scenario.arrays[name]
    entries = average_over_blocks(array, entries)
    for axis, role in enumerate(array.roles, 1):
        if role == IRS:
            surfaces = entries.split(scenario.elements_per_surface, axis)
            entries = torch.cat([surface.mean(axis, True) for surface in surfaces], axis)
        elif role == STATION:
            entries = entries.mean(axis, True)
    return entries


def expand_to_entries(name: str, by_link: Tensor, scenario: Scenario) -> Tensor:
    """Return values (S, U, V, ...) of links so that they broadcast to the matrix layout."""
    array = scenario.arrays[name]
    if array.is_hop:
        by_link = repeat_per_element(by_link, scenario, 1 + array.roles.index(IRS))
    return insert_block_axis(array, by_link)
