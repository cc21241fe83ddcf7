"""Baselines that optimise the beamformer but not the phases."""

import numpy as np
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision
from irslab.solvers.miso.driver import run_solver
from irslab.solvers.miso.effective import apply_phases
from irslab.solvers.miso.uplink import find_wmmse_fixed_point


def solve_random_phases(
    channels: MisoChannels, scenario: MisoScenario, rng: np.random.Generator
) -> MisoDecision:
    """Return uniformly random phases, with the converged WMMSE beamformer for them."""

    def solve(chunk: MisoChannels, initial_rad: Tensor) -> MisoDecision:
        phases_rad, effective = apply_phases(chunk, initial_rad, scenario)
        return MisoDecision(phases_rad, find_wmmse_fixed_point(effective, scenario))

    return run_solver(solve, channels, scenario, rng)


def solve_no_irs(
    channels: MisoChannels, scenario: MisoScenario, rng: np.random.Generator
) -> MisoDecision:
    """Return the converged WMMSE beamformer for the direct path, which is zero if there is none."""

    def solve(chunk: MisoChannels, initial_rad: Tensor) -> MisoDecision:
        return MisoDecision(None, find_wmmse_fixed_point(chunk.compute_effective(None), scenario))

    return run_solver(solve, channels, scenario, rng, with_irs=False)
