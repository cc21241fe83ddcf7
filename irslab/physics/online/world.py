"""The exogenous state of each episode, slot by slot: node positions, shadowing and fading.

It does not depend on any decision. A slot's random numbers are a function of the episode's key and
the slot index, so the state is only tensors, which can be copied and stored.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.physics.link_axes import convert_to_array_layout, expand_to_entries
from irslab.physics.normals import Shapes, as_complex, count_normals, mix_innovation, split_normals
from irslab.physics.online.jakes import Scatterers, compute_fading, draw_scatterers
from irslab.physics.online.motion import MobilityState, advance_nodes, initialize_mobility
from irslab.physics.panel import compute_phasor
from irslab.physics.placement import Sites, build_sites
from irslab.physics.propagation import (
    ChannelStatistics,
    compute_channel_statistics,
    compute_geometry,
)
from irslab.physics.spatial_correlation import apply_spatial_correlation

# After an array's name, these name the layout's normals that decorrelate with the distance moved:
# those of shadowing, the line-of-sight state and blockage.
LARGE_SCALE_SUFFIXES = ("", " sight", " blockage")


class InitialConditions(NamedTuple):
    """The static draw from which an episode starts.

    Attributes:
        key: The episode's random key.
        plane_m: The horizontal positions (S, U), by role. It is empty without a layout.
        layout: The unit normals of the layout, by the names of `list_layout_shapes`.
        fading: The unit complex Gaussians of the scattered parts, by channel array.
    """

    key: Int[Tensor, "S 2"]
    plane_m: dict[str, Tensor]
    layout: dict[str, Tensor]
    fading: dict[str, Tensor]


class SlotNoise(NamedTuple):
    """One slot's random numbers. All are unit Gaussians, apart from the phase errors.

    Attributes:
        arrivals: For the packet arrivals of each queue.
        mobility: For the movement of the nodes, (S, U, 3) by role.
        large_scale: The innovations of `World.large_scale`.
        fading: The innovations of `markov` fading, by channel array. It is empty for `jakes`.
        errors: The estimation errors, by channel array. It is empty without `knowledge.error_db`.
        phase_error_rad: None without `surface.phase_noise_kappa`.
    """

    arrivals: Float[Tensor, "S Q"]
    mobility: dict[str, Tensor]
    large_scale: dict[str, Tensor]
    fading: dict[str, Tensor]
    errors: dict[str, Tensor]
    phase_error_rad: Float[Tensor, "S N"] | None

    @classmethod
    def draw(cls, start: InitialConditions, slot: int, scenario: Scenario) -> SlotNoise:
        """Return the random numbers of `slot`, which is negative before the episode.

        Estimation errors are drawn last, so that all other values are equal with and without them.
        """
        groups = _list_noise_shapes(start, scenario)
        error_offset, kappa = count_normals(*groups[:-1]), scenario.surface.phase_noise_kappa
        keys, key_index = np.unique(start.key.numpy(force=True), axis=0, return_inverse=True)
        key_normals = np.empty((len(keys), error_offset + count_normals(groups[-1])), np.float32)
        key_phases_rad = np.empty((len(keys), scenario.num_elements), np.float32)
        for key, row, phases_rad in zip(keys.tolist(), key_normals, key_phases_rad, strict=True):
            rng = np.random.default_rng([*key, slot < 0, abs(slot)])
            rng.standard_normal(dtype=np.float32, out=row[:error_offset])
            if kappa is not None:
                phases_rad[:] = rng.vonmises(0, kappa, len(phases_rad))
            rng.standard_normal(dtype=np.float32, out=row[error_offset:])
        normals, phase_error_rad = (
            torch.as_tensor(by_key[key_index.ravel()], device=start.key.device)
            for by_key in (key_normals, key_phases_rad)
        )
        queue_normals, mobility, large_scale, fading, errors = split_normals(normals, *groups)
        return cls(
            queue_normals["arrivals"],
            mobility,
            large_scale,
            apply_spatial_correlation(as_complex(fading), scenario),
            as_complex(errors),
            None if kappa is None else phase_error_rad,
        )


def _list_noise_shapes(start: InitialConditions, scenario: Scenario) -> list[Shapes]:
    """Return the shapes of the Gaussians of `SlotNoise`, in the order of its fields."""
    channel_shapes = {name: (*shape, 2) for name, shape in scenario.shapes.items()}
    moving_roles = [role for role in scenario.moving_nodes if role in start.plane_m]
    names = [name + suffix for name in channel_shapes for suffix in LARGE_SCALE_SUFFIXES]
    large_scale_names = [name for name in names if name in start.layout and start.plane_m]
    return [
        {"arrivals": (scenario.num_queues,)},
        {role: (start.plane_m[role].shape[1], 3) for role in moving_roles},
        {name: start.layout[name].shape[1:] for name in large_scale_names},
        channel_shapes if scenario.time.fading_model == "markov" else {},
        channel_shapes if scenario.knowledge.error_db is not None else {},
    ]


class World(NamedTuple):
    """The exogenous state in one slot.

    Attributes:
        mobility: By moving role.
        large_scale: The current values of those `start.layout` normals that change with motion.
        fading: The current values of `start.fading`.
        scatterers: None for `markov` fading.
    """

    start: InitialConditions
    slot: int
    mobility: dict[str, MobilityState]
    large_scale: dict[str, Tensor]
    fading: dict[str, Tensor]
    scatterers: Scatterers | None

    @classmethod
    def from_start(cls, start: InitialConditions, noise: SlotNoise, scenario: Scenario) -> World:
        """Return the state in slot 0, whose random numbers are `noise`."""
        positions_m = {role: start.plane_m[role] for role in noise.mobility}
        mobility = initialize_mobility(positions_m, noise.mobility, scenario)
        large_scale = {name: start.layout[name] for name in noise.large_scale}
        scatterers = None
        if scenario.time.fading_model == "jakes":
            scatterers = draw_scatterers(start.key, start.fading, scenario)
        return cls(start, 0, mobility, large_scale, start.fading, scatterers)

    def advance(self, noise: SlotNoise, scenario: Scenario) -> World:
        """Return the state in the next slot, whose random numbers are `noise`."""
        mobility = advance_nodes(self.mobility, noise.mobility, self.slot, scenario)
        large_scale = self._advance_large_scale(mobility, noise, scenario)
        world = World(
            self.start, self.slot + 1, mobility, large_scale, self.fading, self.scatterers
        )
        return world._update_fading(noise, scenario)

    def rewind(self, noise: SlotNoise, scenario: Scenario) -> World:
        """Return the state in the previous slot, with the same shadowing.

        Under `jakes` the nodes move back along straight lines; under `markov` they do not move.
        """
        step_s = 0.0 if self.scatterers is None else scenario.time.slot_s
        mobility = {
            role: MobilityState(position_m - step_s * velocity, velocity, remaining_m)
            for role, (position_m, velocity, remaining_m) in self.mobility.items()
        }
        world = World(
            self.start, self.slot - 1, mobility, self.large_scale, self.fading, self.scatterers
        )
        return world._update_fading(noise, scenario)

    def _advance_large_scale(
        self, next_mobility: Mapping[str, MobilityState], noise: SlotNoise, scenario: Scenario
    ) -> dict[str, Tensor]:
        """Return the next normals of shadowing, line-of-sight state and blockage.

        They have the correlation `exp(-d / time.shadowing_distance_m)` with the current ones, where
        d is the sum of the distances that the two ends of the link move.
        """
        step_m = {
            role: (state.position_m - self.mobility[role].position_m).abs()
            for role, state in next_mobility.items()
        }
        large_scale = {}
        for name, normals in self.large_scale.items():
            array, zero_m = scenario.arrays[name.partition(" ")[0]], normals.new_zeros(1, 1)
            first_m, second_m = (step_m.get(role, zero_m) for role in array.roles)
            distance_m = first_m[..., None] + second_m.unsqueeze(-1 if array.is_one_to_one else -2)
            rho = (-distance_m / scenario.time.shadowing_distance_m).exp()
            innovation = (1 - rho**2).sqrt().float() * noise.large_scale[name]
            large_scale[name] = rho.float() * normals + innovation
        return large_scale

    def _update_fading(self, noise: SlotNoise, scenario: Scenario) -> World:
        if self.scatterers is None:  # the Markov process is reversible
            rho = scenario.time.compute_jakes_factor(scenario.carrier_hz, 1)
            fading = {
                name: mix_innovation(normals, noise.fading[name], rho)
                for name, normals in self.fading.items()
            }
        else:
            displacements_m = self.compute_displacements(scenario)
            fading = self.fading | compute_fading(self.scatterers, displacements_m, scenario)
        return self._replace(fading=fading)

    def compute_displacements(self, scenario: Scenario) -> dict[str, Complex[Tensor, "S U"]]:
        """Return each moving node's offset from its initial position, in metres.

        Without a layout, all nodes move along the x axis at `time.speed_m_per_s`.
        """
        straight_m = self.start.key.new_ones(1, 1, dtype=torch.complex128) * (
            self.slot * scenario.time.step_m
        )
        return dict.fromkeys(scenario.moving_nodes, straight_m) | {
            role: state.position_m - self.start.plane_m[role]
            for role, state in self.mobility.items()
        }

    def get_sites(self, scenario: Scenario) -> dict[str, Sites]:
        """Return the current sites by role, in the precision of `start.plane_m`."""
        current_m = {
            role: state.position_m.to(self.start.plane_m[role])
            for role, state in self.mobility.items()
        }
        return build_sites(self.start.plane_m | current_m, scenario)

    def compute_statistics(self, scenario: Scenario) -> dict[str, ChannelStatistics]:
        """Return the current statistics of each needed array.

        Under `jakes`, the phase of a line of sight follows its link's length. Under `markov` it
        keeps its initial value.
        """
        layout, sites = self.start.layout, self.get_sites(scenario)
        statistics = compute_channel_statistics(layout | self.large_scale, sites, scenario, layout)
        for name in scenario.shapes if sites else ():
            # The phase of an `aperture` hop follows its length already, so `markov` cancels that.
            sign = (self.scatterers is not None) - (scenario.link_model(name).model == "aperture")
            mean, std = statistics[name]
            if sign and mean.ndim and scenario.count_moving_ends(name):
                phase_rad = -2 * math.pi * sign * self._compute_length_change(name, scenario)
                phasor = expand_to_entries(name, compute_phasor(phase_rad), scenario).to(mean)
                mean = mean * convert_to_array_layout(phasor, mean.ndim)
                statistics[name] = ChannelStatistics(mean, std)
        return statistics

    def _compute_length_change(self, name: str, scenario: Scenario) -> Float[Tensor, "S U V"]:
        """Return the change in each link's length since slot 0, in wavelengths."""
        initial_m = {role: plane.to(torch.complex128) for role, plane in self.start.plane_m.items()}
        current_m = initial_m | {role: state.position_m for role, state in self.mobility.items()}
        initial_length_m, length_m = (
            compute_geometry(scenario.arrays[name], build_sites(plane_m, scenario)).distance_m
            for plane_m in (initial_m, current_m)
        )
        return (length_m - initial_length_m) / scenario.wavelength_m
