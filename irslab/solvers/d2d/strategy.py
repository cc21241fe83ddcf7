"""The interface behind which one-to-one reuse and shared blocks differ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jaxtyping import Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.env import EnvSettings
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.links import Links
from irslab.physics.surface import project_phases
from irslab.solvers.d2d.incremental import IncrementalSolver
from irslab.solvers.network_estimate import NetworkEstimate


@dataclass(frozen=True)
class ReuseStrategy(ABC):
    """The algorithms for one kind of block reuse. Each `estimate` is in float64."""

    scenario: D2DScenario

    admission_criterion: ClassVar[str]
    """What `compute_admissible_fraction` counts, as the predicate of "N% of pairs ..."."""

    def decide(
        self, estimate: NetworkEstimate, phases_rad: Float[Tensor, "S N"] | None
    ) -> D2DDecision:
        """Return the best decision at the nearest supported phases, or with no IRS for None."""
        if phases_rad is not None:
            phases_rad = project_phases(phases_rad, self.scenario.surface)
        links = self.allocate(estimate, phases_rad)
        return D2DDecision.from_links(phases_rad, links, self.scenario)

    @abstractmethod
    def allocate(self, estimate: NetworkEstimate, phases_rad: Float[Tensor, "S N"] | None) -> Links:
        """Return the best blocks, powers and beams at fixed phases, deterministically."""

    @abstractmethod
    def search(
        self, estimate: NetworkEstimate, rng: np.random.Generator, effort: float
    ) -> D2DDecision:
        """Return the best decision of a multi-start search whose cost is about `effort`."""

    @abstractmethod
    def count_trials(self) -> int:
        """Return the allocations that `search_settings` evaluates for each phase setting."""

    @abstractmethod
    def search_settings(
        self, estimate: NetworkEstimate, settings_rad: Float[Tensor, "Q N"]
    ) -> D2DDecision:
        """Return each draw's best decision among Q phase settings, by enumeration."""

    @abstractmethod
    def compute_upper_bound(self, estimate: NetworkEstimate) -> Float[Tensor, " S"]:
        """Return a bound on the served SE on exact channels, in bit/s/Hz."""

    @abstractmethod
    def compute_admissible_fraction(
        self, estimate: NetworkEstimate, admitted_count: Int[Tensor, " S"]
    ) -> Float[Tensor, ""]:
        """Return the mean fraction of pairs that meet `admission_criterion` with no IRS.

        `admitted_count` is the number of pairs that `decide` serves with no IRS.
        """

    @abstractmethod
    def create_incremental_solver(self, settings: EnvSettings) -> IncrementalSolver:
        """Return the per-slot steps for an environment with `settings`."""
