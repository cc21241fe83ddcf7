"""Exhaustive search over the phase settings of a small surface."""

from decimal import Decimal

import numpy as np
import torch

from irslab.config.d2d import D2DScenario
from irslab.errors import IrslabError
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.solvers.d2d.selection import select_strategy
from irslab.solvers.discrete import build_phase_grid
from irslab.solvers.network_estimate import NetworkEstimate

DEFAULT_BITS = 3
MAX_SETTINGS = 2**18
MAX_TRIALS = 2**25  # phase settings times the allocations that are evaluated for each


def count_settings(scenario: D2DScenario) -> int:
    """Return the number of phase settings of a draw.

    Raises:
        IrslabError: If there are too many settings or allocations, or if the scenario has beams.
    """
    if scenario.has_beams:
        raise IrslabError(
            f"exhaustive: cannot enumerate the downlink beams of num_antennas="
            f"{scenario.num_antennas}; set num_antennas: 1"
        )
    if (trial_count := select_strategy(scenario).count_trials()) > MAX_TRIALS:
        raise IrslabError(
            f"exhaustive: blocks and powers require {_format_count(trial_count)} trials, and the "
            f"limit is {MAX_TRIALS:,}; lower num_pairs or the number of blocks"
        )
    level_count = 2 ** (scenario.surface.phase_bits or DEFAULT_BITS)
    count, limit = level_count**scenario.num_elements, min(MAX_SETTINGS, MAX_TRIALS // trial_count)
    if count > limit:
        raise IrslabError(
            f"exhaustive: {level_count}^{scenario.num_elements} = {_format_count(count)} phase "
            f"settings a draw exceed the limit of {limit:,}; lower num_elements or "
            "surface.phase_bits"
        )
    return count


def _format_count(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"{Decimal(count):.2g}"


def exhaustive(
    channels: D2DChannels, scenario: D2DScenario, rng: np.random.Generator
) -> D2DDecision:
    """Return the optimum over the surface's grid, or over `DEFAULT_BITS` bits if it has none."""
    count, device = count_settings(scenario), channels.device
    estimate = NetworkEstimate.from_channels(channels.double(), scenario)
    grid_rad = build_phase_grid(scenario.surface.phase_bits or DEFAULT_BITS, estimate.reflected)
    strides = len(grid_rad) ** torch.arange(scenario.num_elements, device=device)
    settings_rad = grid_rad[torch.arange(count, device=device)[:, None] // strides % len(grid_rad)]
    return select_strategy(scenario).search_settings(estimate, settings_rad)
