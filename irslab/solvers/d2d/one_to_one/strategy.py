"""The `ReuseStrategy` of one-to-one reuse."""

from typing import override

import numpy as np
import torch
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.link import power_gain
from irslab.physics.links import Links
from irslab.physics.surface import draw_random_phases
from irslab.solvers.d2d.one_to_one.allocation import (
    SnrEstimate,
    allocate_resources,
    compute_expected_se,
    is_admissible,
)
from irslab.solvers.d2d.one_to_one.bound import (
    compute_per_channel_bound,
    compute_shared_surface_bound,
)
from irslab.solvers.d2d.one_to_one.gains import Gains
from irslab.solvers.d2d.one_to_one.incremental import OneToOneIncrementalSolver
from irslab.solvers.d2d.one_to_one.search import search_phases
from irslab.solvers.d2d.strategy import ReuseStrategy
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.starts import map_chunks


class OneToOneStrategy(ReuseStrategy):
    """Blocks and powers are exact for given phases, so only the phases are searched."""

    admission_criterion = "can share some CU's block with both minimum rates met"

    @override
    def allocate(self, estimate: NetworkEstimate, phases_rad: Tensor | None) -> Links:
        snr_estimate = SnrEstimate.from_estimate(estimate, phases_rad, self.scenario.surface)
        return allocate_resources(snr_estimate, self.scenario)

    @override
    def search(
        self, estimate: NetworkEstimate, rng: np.random.Generator, effort: float
    ) -> D2DDecision:
        if not (num_elements := self.scenario.num_elements):
            return self.decide(estimate, None)
        # `random-phases` draws the same phases, so it never scores higher.
        initial_rad = draw_random_phases((len(estimate), num_elements), rng, estimate.device)
        phases_rad = search_phases(estimate, initial_rad, self.scenario, rng, effort)
        return self.decide(estimate, phases_rad)

    @override
    def count_trials(self) -> int:
        return self.scenario.num_cus * self.scenario.num_pairs

    @override
    def search_settings(self, estimate: NetworkEstimate, settings_rad: Tensor) -> D2DDecision:
        draws = (estimate[draw : draw + 1] for draw in range(len(estimate)))
        best = torch.stack([self._evaluate_settings(draw, settings_rad).argmax() for draw in draws])
        return self.decide(estimate, settings_rad[best])

    def _evaluate_settings(self, draw: NetworkEstimate, settings_rad: Tensor) -> Tensor:
        def evaluate_chunk(chunk: slice) -> Tensor:
            snr = SnrEstimate.from_estimate(draw, settings_rad[chunk], self.scenario.surface)
            return compute_expected_se(snr, self.scenario)

        return map_chunks(evaluate_chunk, len(settings_rad), self.scenario.draw_bytes)

    @override
    def compute_upper_bound(self, estimate: NetworkEstimate) -> Tensor:
        bound = compute_per_channel_bound(estimate, self.scenario)
        if not self.scenario.num_elements:
            return bound
        return torch.minimum(bound, compute_shared_surface_bound(estimate, self.scenario))

    @override
    def compute_admissible_fraction(
        self, estimate: NetworkEstimate, admitted_count: Tensor
    ) -> Tensor:
        snr = Gains(power_gain(estimate.direct))
        return is_admissible(snr, self.scenario).any(-1).double().mean()

    @override
    def create_incremental_solver(self, settings: EnvSettings) -> OneToOneIncrementalSolver:
        return OneToOneIncrementalSolver(self.scenario, settings)
