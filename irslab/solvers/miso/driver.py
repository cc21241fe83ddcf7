"""The driver of every MISO solver: it handles channel uncertainty and bounds the memory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import one_hot

from irslab.config.miso import MisoScenario
from irslab.physics.estimation import get_estimate
from irslab.physics.link import compute_rate, power_gain
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision, get_user_weights
from irslab.physics.surface import draw_random_phases
from irslab.solvers.expectation import compute_expected_scores
from irslab.solvers.miso.equivalent import EquivalentChannels
from irslab.solvers.starts import select_best_decision, split_into_chunks


@torch.no_grad()
def run_solver(
    solve: Callable[[MisoChannels, Float[Tensor, "S N"]], MisoDecision],
    channels: MisoChannels,
    scenario: MisoScenario,
    rng: np.random.Generator,
    start_count: int = 1,
    with_irs: bool = True,
) -> MisoDecision:
    """Return the decisions of `solve`, which runs on as many draws at a time as fit in memory.

    Uncertain channels are replaced by `EquivalentChannels`. Those count the unknown part of a
    user's desired signal as noise, which undervalues serving a single user. So that case is solved
    too, and the decision with the higher expected score is returned.

    Args:
        solve: From channels to treat as exact, and random initial phases, to a decision.
        channels: The known channels.
        rng: Its first values are the initial phases, so all solvers start from the same ones.
        start_count: The number of starts that `solve` holds in memory for each draw.
        with_irs: Whether `solve` uses the surface.
    """
    initial_rad = draw_random_phases((len(channels), scenario.num_elements), rng, channels.device)

    def solve_chunk(chunk: slice) -> MisoDecision:
        known = channels[chunk].double()
        if scenario.is_certain:
            return solve(known, initial_rad[chunk])
        candidates = []
        for equivalent in _list_equivalent_channels(known, scenario, with_irs):
            decision = solve(equivalent.channels, initial_rad[chunk])
            beamformer = equivalent.restore_beamformer(decision.beamformer, scenario.power_w)
            candidates.append(MisoDecision(decision.phases_rad, beamformer))
        scores = compute_expected_scores(channels[chunk], candidates, scenario, rng)
        return select_best_decision(candidates, scores)

    chunks = split_into_chunks(len(channels), start_count * scenario.draw_bytes)
    return MisoDecision.cat([solve_chunk(chunk) for chunk in chunks])


def _list_equivalent_channels(
    known: MisoChannels, scenario: MisoScenario, with_irs: bool
) -> list[EquivalentChannels]:
    """Return the equivalent channels of all users, and those of the strongest user alone."""
    estimate = get_estimate(known, scenario)
    mean, variance = estimate.mean, estimate.variance
    if not with_irs:  # errors in the estimate of an absent surface must not count as noise
        mean, variance = _remove_surface(mean), _remove_surface(variance)
    is_strongest = _find_strongest_user(mean, scenario)
    single_user = _mask_users(mean, is_strongest), _mask_users(variance, is_strongest)
    return [
        EquivalentChannels.from_moments(*moments, scenario)
        for moments in ((mean, variance), single_user)
    ]


def _remove_surface(channels: MisoChannels) -> MisoChannels:
    return replace(channels, bs_irs=channels.bs_irs[:, :0], irs_user=channels.irs_user[..., :0])


def _find_strongest_user(channels: MisoChannels, scenario: MisoScenario) -> Int[Tensor, "S K 1"]:
    """Return a mask of the user with the highest weighted rate at random phases."""
    reflected = channels.build_network().compute_mean_reflected()
    snr = (power_gain(channels.bs_user) + reflected).sum(-1) * scenario.power_w / scenario.noise_w
    best_user = (compute_rate(snr) * get_user_weights(scenario, snr)).argmax(-1)
    return one_hot(best_user, scenario.num_users)[..., None]


def _mask_users(channels: MisoChannels, mask: Int[Tensor, "S K 1"]) -> MisoChannels:
    return replace(channels, irs_user=channels.irs_user * mask, bs_user=channels.bs_user * mask)
