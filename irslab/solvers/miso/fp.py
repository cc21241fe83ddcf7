"""The `fp` solver: fractional programming over the beamformer and the phases in turn."""

import math
from functools import partial

import numpy as np
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.link import power_gain
from irslab.physics.links import apply_antenna_weights, compute_interference_mask
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision, get_user_weights, scale_to_power
from irslab.physics.network import Network
from irslab.physics.surface import compute_reflection
from irslab.solvers.fractional import (
    ITERATIONS_PER_EFFORT,
    PhaseOptimizer,
    QuadraticBound,
    solve_power_limited_beams,
)
from irslab.solvers.miso.driver import run_solver
from irslab.solvers.miso.effective import normalise_user_hops
from irslab.solvers.starts import check_effort


def solve_fp(
    channels: MisoChannels, scenario: MisoScenario, rng: np.random.Generator, *, effort: float = 1.0
) -> MisoDecision:
    """Return the result of fractional programming from random phases and matched beams.

    Args:
        effort: The iteration count, in units of `ITERATIONS_PER_EFFORT`.
    """
    check_effort(effort)
    iteration_count = math.ceil(ITERATIONS_PER_EFFORT * effort)
    solve = partial(_solve_chunk, scenario=scenario, iteration_count=iteration_count)
    return run_solver(solve, channels, scenario, rng)


def _solve_chunk(
    channels: MisoChannels, initial_rad: Tensor, scenario: MisoScenario, iteration_count: int
) -> MisoDecision:
    network = normalise_user_hops(channels, scenario).build_network()
    optimizer = PhaseOptimizer(initial_rad, scenario.surface, iteration_count)
    power = initial_rad.new_ones(len(channels), scenario.num_users)  # the beams hold the powers
    mask, weights = compute_interference_mask(0 * power.long()), get_user_weights(scenario, power)

    def build_bound(received: Tensor) -> QuadraticBound:
        return QuadraticBound.from_amplitudes(received, power_gain(received), power, mask, weights)

    def compute_effective() -> Tensor:
        reflection = compute_reflection(optimizer.phases_rad, optimizer.continuous_surface)
        return network.apply_reflection(reflection)

    effective = compute_effective()
    beams = scale_to_power(effective.mH, 1.0)
    for _ in range(iteration_count):
        beams = _optimize_beams(effective, build_bound(effective @ beams))
        received, inbound = effective @ beams, apply_antenna_weights(network.inbound, beams)
        optimizer.step(build_bound(received), Network(received, network.outbound, inbound), power)
        effective = compute_effective()
    return MisoDecision(optimizer.phases_rad, beams * scenario.power_w**0.5)


def _optimize_beams(normalised: Tensor, bound: QuadraticBound) -> Tensor:
    """Return the beams that maximise `bound`, scaled to a total power of 1."""
    targets = normalised.mH * bound.y[:, None]
    beams = solve_power_limited_beams(normalised[:, None], bound.z[:, None], targets[:, None])
    return scale_to_power(beams[:, 0], 1.0)
