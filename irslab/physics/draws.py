"""Streams of channel draws: when layouts and fading change, and what a method knows of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, Literal, get_args

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from irslab.config.scenario import Knowledge, Mode, Scenario
from irslab.physics.arrays import map_tensors
from irslab.physics.estimation import get_estimate, infer_mean_gain
from irslab.physics.estimators import Measurement, build_snapshot_estimator
from irslab.physics.normals import NormalGroups, as_complex
from irslab.physics.online.world import InitialConditions
from irslab.physics.placement import Sites, compute_sites
from irslab.physics.propagation import (
    ChannelStatistics,
    apply_fading,
    build_rayleigh_statistics,
    compute_channel_statistics,
    list_layout_shapes,
)
from irslab.physics.spatial_correlation import apply_spatial_correlation
from irslab.physics.surface import draw_phase_errors
from irslab.physics.system import Channels, build_system

Purpose = Literal["train", "validation", "test"]


class Source(IntEnum):
    """The first entry of each random stream's seed."""

    LAYOUT, FADING, AGEING, ERROR, PHASE_NOISE = range(5)
    FILE_ORDER, PLUGIN, EPISODE = range(6, 9)


@dataclass(frozen=True)
class Draws:
    """S channel realisations. A method sees `known`, and its decision is evaluated on `true`.

    Attributes:
        layout: The index of each draw's layout.
        get_start: Defers indexing `start`, which would slow a static env's reset.
    """

    true: Channels
    known: Channels
    phase_error_rad: Float[Tensor, "S N"] | None
    layout: Int[Tensor, " S"]
    get_start: Callable[[], InitialConditions | None] | None = None

    @cached_property
    def start(self) -> InitialConditions | None:
        """What each draw's online episode starts from; None for stored channels."""
        return None if self.get_start is None else self.get_start()

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, draws: slice | Tensor) -> Draws:
        true = self.true[draws]
        known = true if self.known is self.true else self.known[draws]
        errors = None if self.phase_error_rad is None else self.phase_error_rad[draws]
        get_start = partial(_select_draws, self.start, draws)
        return Draws(true, known, errors, self.layout[draws], get_start)


def _select_draws(tree: Any, draws: slice | Tensor) -> Any:
    return map_tensors(lambda tensor: tensor[draws], tree)


class DrawStream:
    """The draws of one scenario, seed and purpose.

    They depend neither on how many are taken at a time nor on the device, and the true channels
    depend neither on the surface's hardware nor on `knowledge`.

    Args:
        num_envs: The number of independent sequences, whose draws alternate.
        worker: The index of a parallel worker, each of which has its own draws.
        stored: Channels to repeat in order, or for training to sample with replacement.
        estimate: The known channels of every draw, whose true channels are then sampled from it.

    Attributes:
        sites: The nodes' positions in the draws last taken, by role.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int = 0,
        purpose: Purpose = "test",
        *,
        num_envs: int = 1,
        worker: int = 0,
        stored: Mapping[str, np.ndarray] | None = None,
        estimate: Channels | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.scenario, self.num_envs, self.stored = scenario, num_envs, stored
        self.device = torch.device(device)
        self.channels_type, self.shapes = build_system(scenario).channels_type, scenario.shapes
        self.estimator = build_snapshot_estimator(scenario)
        self.estimate = None if estimate is None else estimate.to(device)
        self.draw_count = 0
        self.sites: dict[str, Sites] = {}

        def build_seed(source: Source, mode: Mode = "independent") -> list[int]:
            if mode == "fixed":  # training, validation and test share what is fixed
                return [int(source), 0, 0, scenario.fixed_seed]
            return [int(source), 1 + get_args(Purpose).index(purpose), worker, seed]

        optional = {
            name: (*s, 2) for name, s in self.shapes.items() if scenario.arrays[name].optional
        }
        required = {name: (*s, 2) for name, s in self.shapes.items() if name not in optional}
        self.normals = {
            "layout": NormalGroups(
                *list_layout_shapes(scenario),
                build_seed(Source.LAYOUT, scenario.layouts),
                num_envs,
                scenario.layouts,
                scenario.layout_correlation,
                scenario.draws_per_layout,
            ),
            "fading": NormalGroups(
                required,
                optional,
                build_seed(Source.FADING, scenario.fading),
                num_envs,
                scenario.fading,
                scenario.fading_correlation,
            ),
            "ageing": NormalGroups(required, optional, build_seed(Source.AGEING), num_envs),
            "error": NormalGroups(required, optional, build_seed(Source.ERROR), num_envs),
        }
        self.phase_rng = np.random.default_rng(build_seed(Source.PHASE_NOISE))
        self.episode_seed = int(np.random.default_rng(build_seed(Source.EPISODE)).integers(2**63))
        self.plugin_seed = build_seed(Source.PLUGIN)
        self.order_seed = build_seed(Source.FILE_ORDER) if purpose == "train" else None

    def take(self, steps: int = 1) -> Draws:
        """Return the next `steps` draws of each environment: S = steps * num_envs."""
        index = self.draw_count + torch.arange(steps * self.num_envs)
        self.draw_count += len(index)
        if self.estimate is not None:
            return self._sample_from_estimate(self.estimate[0 * index], steps)
        start = None
        if self.stored is None:
            start, statistics = self._draw_start(steps, index)
            true = self.channels_type(**apply_fading(statistics, start.fading))
            layout = index // (self.num_envs * self.scenario.draws_per_layout) * self.num_envs
            layout = (layout + index % self.num_envs) * (self.scenario.layouts != "fixed")
        else:
            true, statistics = self._read_stored(self.stored, index)
            layout = index // self.scenario.draws_per_layout
        measured = self.estimator.measure(true, statistics, partial(self._take_noise, steps=steps))
        # A file's mean gains are those of each draw, and would reveal the true channels.
        measurement = Measurement(measured, statistics if self.stored is None else None)
        known, _ = self.estimator.estimate(measurement, None)
        errors_rad = draw_phase_errors(len(index), self.scenario, self.phase_rng, self.device)
        return Draws(true, known, errors_rad, layout, partial(_select_draws, start, slice(None)))

    def _sample_from_estimate(self, known: Channels, steps: int) -> Draws:
        estimate = get_estimate(known, self.scenario)
        true = estimate.add_errors(self.channels_type(**self._take_noise("error", steps)))
        errors_rad = draw_phase_errors(len(known), self.scenario, self.phase_rng, self.device)
        return Draws(true, known, errors_rad, torch.zeros(len(known), dtype=torch.long))

    def _draw_start(
        self, steps: int, index: Tensor
    ) -> tuple[InitialConditions, dict[str, ChannelStatistics]]:
        normals = self.normals["layout"].take(steps, self.device)
        self.sites = compute_sites(normals, self.scenario) if self.scenario.has_layout else {}
        key = torch.stack([torch.full_like(index, self.episode_seed), index], 1).to(self.device)
        plane_m = {role: sites.plane_m for role, sites in self.sites.items()}
        start = InitialConditions(key, plane_m, normals, self._take_noise("fading", steps))
        return start, compute_channel_statistics(normals, self.sites, self.scenario)

    def _read_stored(
        self, stored: Mapping[str, np.ndarray], index: Tensor
    ) -> tuple[Channels, dict[str, ChannelStatistics]]:
        """A file has no layout, so a link's mean gain is taken to be its gain in that draw."""
        row_count = len(next(iter(stored.values())))
        rows = index.numpy() % row_count
        if self.order_seed is not None:
            rng = np.random.default_rng([*self.order_seed, self.draw_count])
            rows = rng.integers(row_count, size=len(rows))
        true, statistics = {}, {}
        for name in self.shapes:
            true[name] = torch.as_tensor(stored[name][rows], device=self.device)
            mean_gain = infer_mean_gain(name, true[name], self.scenario)
            statistics[name] = build_rayleigh_statistics(mean_gain)
        return self.channels_type(**true), statistics

    def _take_noise(self, source: str, steps: int) -> dict[str, Tensor]:
        white = as_complex(self.normals[source].take(steps, self.device))
        is_scattering = source != "error" and self.stored is None
        return apply_spatial_correlation(white, self.scenario) if is_scattering else white

    def get_state(self) -> dict[str, Any]:
        sources = {name: normals.get_state() for name, normals in self.normals.items()}
        return sources | {"taken": self.draw_count, "phase_rng": self.phase_rng.bit_generator.state}

    def set_state(self, state: Mapping[str, Any]) -> None:
        for name, normals in self.normals.items():
            normals.set_state(state[name])
        self.draw_count, self.phase_rng.bit_generator.state = state["taken"], state["phase_rng"]


def get_fixed_estimate(scenario: Scenario, test_seed: int) -> Channels | None:
    """Return the first test draw's known channels, if there is one imperfectly known channel.

    Training and validation then use the test's own channel, so they get this estimate and no more:
    rewards on the true channel, or new estimates of it, would reveal it.
    """
    if scenario.has_one_channel and scenario.knowledge != Knowledge():
        return DrawStream(scenario, test_seed).take().known
    return None
