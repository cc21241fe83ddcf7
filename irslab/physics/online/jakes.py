"""Jakes fading: each end of a link moves through plane waves that come from all directions.

An entry is `sum_m a_m exp(j k (u_m . d1 + v_m . d2))`, with Gaussian amplitudes a, the wavenumber
k, the displacements d1 and d2 of the two ends, and independent uniform directions u and v. It is
Gaussian, and has the autocorrelation `J0(k |d1|) J0(k |d2|)` at every lag (Akki and Haber, 1986).
"""

import math
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import torch
from jaxtyping import Complex, Int
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.physics.link_axes import align_ends, get_matrix_shape, insert_block_axis
from irslab.physics.normals import as_complex, draw_keyed_normals
from irslab.physics.panel import compute_phasor
from irslab.physics.spatial_correlation import apply_spatial_correlation

WAVE_COUNT = 32
RANDOM_STREAM = 2  # streams 0 and 1 are those of the slots


class Scatterers(NamedTuple):
    """The W waves of an episode: unit directions by role, and amplitudes by channel array.

    The blocks of an array share the directions, and have independent amplitudes.
    """

    directions: dict[str, Complex[Tensor, "S U W"]]
    amplitudes: dict[str, Complex[Tensor, "S *F X Y W"]]


def draw_scatterers(
    key: Int[Tensor, "S 2"], initial_fading: Mapping[str, Tensor], scenario: Scenario
) -> Scatterers:
    """Return the waves of the arrays that have a moving end.

    Args:
        key: The random key of each episode.
        initial_fading: The unit complex Gaussians of slot 0, which the amplitudes sum to.
    """
    names = [name for name in initial_fading if scenario.count_moving_ends(name)]
    node_shapes = {
        role: (nodes.size, WAVE_COUNT + 1) for role, nodes in scenario.moving_nodes.items()
    }
    wave_shapes = {name: (WAVE_COUNT, *scenario.shapes[name], 2) for name in names}
    node_normals, wave_normals = draw_keyed_normals(key, RANDOM_STREAM, node_shapes, wave_shapes)

    directions = {}
    for role, normals in node_normals.items():  # evenly spaced, in random order and rotation
        steps = normals[..., 1:].argsort() + torch.special.ndtr(normals[..., :1].double())
        directions[role] = compute_phasor(2 * math.pi / WAVE_COUNT * steps)

    amplitudes = {}
    for name, waves in apply_spatial_correlation(as_complex(wave_normals), scenario).items():
        waves = (waves - waves.mean(1, keepdim=True)) / math.sqrt(WAVE_COUNT)
        waves = (waves + initial_fading[name][:, None] / WAVE_COUNT).movedim(1, -1)
        amplitudes[name] = waves.contiguous().view(
            -1, *get_matrix_shape(name, scenario), WAVE_COUNT
        )
    return Scatterers(directions, amplitudes)


def compute_fading(
    scatterers: Scatterers,
    displacement_m: Mapping[str, Complex[Tensor, "S U"]],
    scenario: Scenario,
) -> dict[str, Tensor]:
    """Return the unit Gaussians of the arrays that fade, after each node's `displacement_m`."""
    wavenumber = 2 * math.pi / scenario.wavelength_m
    phasors = {
        role: compute_phasor(
            wavenumber * (displacement_m[role][..., None] * directions.conj()).real
        ).to(torch.complex64)
        for role, directions in scatterers.directions.items()
    }
    fading = {}
    for name, amplitudes in scatterers.amplitudes.items():
        link_phasors = reduce(torch.mul, align_ends(name, phasors, scenario))
        link_phasors = insert_block_axis(scenario.arrays[name], link_phasors)
        entries = torch.einsum("...w,...w->...", amplitudes, link_phasors)
        fading[name] = entries.reshape(-1, *scenario.shapes[name])
    return fading
