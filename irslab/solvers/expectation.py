"""Monte Carlo estimates of decisions' expected scores, from the known channels alone."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.physics.estimation import get_estimate
from irslab.physics.scoring import score
from irslab.physics.surface import draw_phase_errors
from irslab.physics.system import Channels, Decision
from irslab.solvers.starts import split_into_chunks

NUM_SAMPLES = 64


def compute_expected_scores(
    known: Channels,
    decisions: Sequence[Decision],
    scenario: Scenario,
    rng: np.random.Generator,
    metric: str | None = None,
) -> Float[Tensor, "S C"]:
    """Return each decision's mean score over samples of the estimation error and phase noise.

    Args:
        known: The channels as a method gets them.
        decisions: C decisions for the same S draws. All are scored on the same samples.
        rng: Draws `NUM_SAMPLES` samples for each draw.
        metric: A key of `score`. By default `scenario.rate_score`, which the solvers maximise.
    """
    total = torch.zeros(len(known), len(decisions), dtype=torch.float64, device=known.device)
    metric = metric or scenario.rate_score
    for chunk in split_into_chunks(NUM_SAMPLES, len(known) * scenario.draw_bytes):
        index = torch.arange(len(known), device=known.device).repeat(chunk.stop - chunk.start)
        samples = get_estimate(known[index], scenario).sample(rng)
        phase_error_rad = draw_phase_errors(len(index), scenario, rng, known.device)
        scores = [
            score(samples, decision[index], scenario, phase_error_rad)[metric]
            for decision in decisions
        ]
        total += torch.stack(scores, 1).unflatten(0, (-1, len(known))).sum(0)
    return total / NUM_SAMPLES
