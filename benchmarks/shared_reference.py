"""The reference search with shared blocks: Adam on all variables jointly."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from irslab.config import D2DScenario
from irslab.physics.d2d.channels import D2DChannels, build_d2d_network
from irslab.physics.d2d.rates import D2DDecision, build_d2d_links
from irslab.physics.link import compute_power_ratio, compute_rate, power_gain
from irslab.physics.links import apply_beams, compute_max_sinr_directions, compute_received_powers
from irslab.physics.scoring import score
from irslab.physics.surface import compute_reflection, draw_random_phases, project_phases
from irslab.solvers.starts import select_best_candidates

SOFTMAX_FRACTION = 0.4
STEP_SIZE = 0.2
PENALTY, MARGIN = 100.0, 0.03  # on a CU's shortfall from its minimum rate plus MARGIN, in bit/s/Hz


def run_reference_search(
    channels: D2DChannels,
    scenario: D2DScenario,
    rng: np.random.Generator,
    starts: int = 8,
    steps: int = 1000,
) -> D2DDecision:
    """Optimise phases, powers, beams and, for `SOFTMAX_FRACTION` of the steps, the blocks."""
    copies = channels.map(lambda tensor: tensor.repeat_interleave(starts, 0))
    network, count = build_d2d_network(copies.to_single(), scenario), len(copies)
    cus, pairs, antennas = scenario.num_cus, scenario.num_pairs, scenario.num_antennas

    def draw_normals(*shape: int) -> Tensor:
        return torch.as_tensor(rng.standard_normal((count, *shape), np.float32))

    phases_rad = draw_random_phases((count, scenario.num_elements), rng, channels.device).float()
    parameters = [phases_rad, draw_normals(cus + pairs), draw_normals(antennas, cus, 2)]
    parameters.append(0.01 * draw_normals(pairs, scenario.blocks))
    _, levels, directions, logits = (tensor.requires_grad_() for tensor in parameters)
    cu_blocks = torch.eye(cus, scenario.blocks).expand(count, -1, -1)

    def compute_beams() -> Tensor | None:
        unscaled = torch.view_as_complex(directions)
        unit = unscaled * power_gain(unscaled).sum(1, keepdim=True).rsqrt()
        return unit if scenario.link == "downlink" else None

    def compute_objective(shares: Tensor) -> Tensor:
        member, power = torch.cat([cu_blocks, shares], 1), levels.sigmoid()
        interference_mask = member @ member.mT * (1 - torch.eye(cus + pairs))
        matrix, combiners = (
            network.apply_reflection(compute_reflection(phases_rad, scenario.surface)),
            None,
        )
        if scenario.link == "uplink":
            with torch.no_grad():  # they are optimal, so their change adds nothing to the gradient
                loads = interference_mask[:, :cus] * power[:, None]
                combiners = compute_max_sinr_directions(matrix[:, :antennas].mT, loads)
        gain = power_gain(apply_beams(matrix, compute_beams(), combiners))
        rates = compute_rate(
            compute_power_ratio(*compute_received_powers(gain, power, interference_mask))
        )
        shortfall = (scenario.cu_min_rate + MARGIN - rates).relu() * pad(
            torch.ones(cus), (0, pairs)
        )
        return (rates - PENALTY * shortfall).sum(-1)

    optimiser = torch.optim.Adam(
        parameters, lr=STEP_SIZE, betas=(0.9, 0.99), maximize=True, fused=True
    )
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        fixed = one_hot(logits.argmax(-1), scenario.blocks).float()
        optimiser.zero_grad()
        compute_objective(
            logits.softmax(-1) if step < SOFTMAX_FRACTION * steps else fixed
        ).sum().backward()
        optimiser.step()
        decay.step()
    with torch.no_grad():
        powers = levels.sigmoid().tensor_split([cus], 1)
        links = build_d2d_links(logits.argmax(-1), *powers, scenario, compute_beams())
        decision = D2DDecision.from_links(
            project_phases(phases_rad, scenario.surface), links, scenario
        )
        scores = score(copies, decision, scenario)["served_se"].view(-1, starts)
        return decision.map(
            lambda tensor: select_best_candidates(tensor.unflatten(0, (-1, starts)), scores)[:, 0]
        )
