"""Baselines that do not optimise the phases."""

import numpy as np
import torch

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision, build_d2d_links
from irslab.physics.normals import draw_complex_normals
from irslab.physics.surface import draw_random_phases, project_phases
from irslab.solvers.d2d.decide import decide
from irslab.solvers.d2d.sharing.blocks import assign_round_robin


def all_random(
    channels: D2DChannels, scenario: D2DScenario, rng: np.random.Generator
) -> D2DDecision:
    """Return random phases and beams, random blocks up to their capacity, and full power."""
    draw_count, device = len(channels), channels.device
    phases_rad = draw_random_phases((draw_count, scenario.num_elements), rng, device)
    rank_count = max(scenario.blocks * scenario.block_limit, scenario.num_pairs)
    rank = rng.permuted(np.tile(np.arange(rank_count), (draw_count, 1)), axis=1)
    rank = rank[:, : scenario.num_pairs]
    block = assign_round_robin(torch.as_tensor(rank, device=device), scenario)
    cu_share, beams = torch.ones(draw_count, scenario.num_cus, device=device), None
    if scenario.has_beams:
        beams = draw_complex_normals(cu_share[:, None].expand(-1, scenario.num_antennas, -1), rng)
    links = build_d2d_links(block, cu_share, torch.ones_like(block).float(), scenario, beams)
    return D2DDecision.from_links(project_phases(phases_rad, scenario.surface), links, scenario)


def at_random_phases(
    channels: D2DChannels, scenario: D2DScenario, rng: np.random.Generator
) -> D2DDecision:
    """Return random phases, with the best blocks, powers and beams for them."""
    phases_rad = draw_random_phases((len(channels), scenario.num_elements), rng, channels.device)
    return decide(channels, phases_rad, scenario)


def no_irs(channels: D2DChannels, scenario: D2DScenario, rng: np.random.Generator) -> D2DDecision:
    """Return the best blocks, powers and beams on the direct channels alone."""
    return decide(channels, None, scenario)
