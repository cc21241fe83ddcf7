"""The solvers' own SINR computations against the general formula, through `score`."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from irslab.config import load_scenario
from irslab.physics.d2d.rates import D2DDecision, build_d2d_links
from irslab.physics.draws import DrawStream
from irslab.physics.link import power_gain
from irslab.physics.links import SILENT, compute_interference_mask
from irslab.physics.scoring import score
from irslab.physics.surface import compute_reflection, draw_random_phases
from irslab.solvers.d2d import SOLVERS
from irslab.solvers.d2d.one_to_one.active import ActiveLinks
from irslab.solvers.d2d.one_to_one.allocation import (
    SnrEstimate,
    allocate_powers,
    compute_expected_se,
)
from irslab.solvers.d2d.one_to_one.gains import compute_full_power_rate
from irslab.solvers.d2d.sharing.problem import Problem, SolverState
from irslab.solvers.network_estimate import NetworkEstimate

DRAW_COUNT = 16
SMALL = {"num_cus": 3, "num_pairs": 4, "num_elements": 6}
HARDWARE = {"surface": {"phase_bits": 2, "min_amplitude": 0.3}}
ONE_TO_ONE = [{}, {"num_pairs": 2}, {"num_pairs": 3, "d2d_power_dbm": 10}, HARDWARE]
ANTENNAS = [
    {"link": link, "num_antennas": count} for link in ("downlink", "uplink") for count in (1, 3)
]
SHARED = [
    {"pairs_per_block": 1},
    {"pairs_per_block": None},
    {"pairs_per_block": 2, "num_blocks": 4, "cu_weights": [2, 0.5, 1]} | HARDWARE,
    {"pairs_per_block": None, "num_cus": 1},
    {"pairs_per_block": None, "num_cus": 0, "num_blocks": 2},
]


def draw_case(changes):
    """Return a scenario, its channels, their estimate, and a random decision at full power."""
    scenario = load_scenario(SMALL | changes)
    channels = DrawStream(scenario).take(DRAW_COUNT).true.double()
    decision = SOLVERS["random"](channels, scenario, np.random.default_rng(0)).double()
    decision.block[::2, 0] = SILENT
    return scenario, channels, NetworkEstimate.from_channels(channels, scenario), decision


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("changes", ONE_TO_ONE, ids=str)
def test_one_to_one_rates_at_full_power_equal_score(changes):
    scenario, channels, estimate, decision = draw_case(changes)
    expected = score(channels, decision, scenario)["sum_se"]
    block, is_sending = decision.block, decision.block != SILENT

    snr = SnrEstimate.from_estimate(estimate, decision.phases_rad, scenario.surface).snr
    unshared = (1 + snr.bs_cu).log2()
    all_gains = compute_full_power_rate(*snr.get_all_matches()) - unshared[:, None]
    cu = block.clamp_min(0)
    for gains in (
        all_gains.gather(2, cu[..., None])[..., 0],
        compute_full_power_rate(*snr.gather_matches(block)) - unshared.gather(1, cu),
    ):
        assert_close(unshared.sum(-1) + (gains * is_sending).sum(-1), expected)


@pytest.mark.parametrize("changes", ONE_TO_ONE, ids=str)
def test_active_link_rates_at_any_powers_equal_score(changes):
    scenario, channels, estimate, decision = draw_case(changes)
    rng, sizes = np.random.default_rng(1), (scenario.num_cus, scenario.num_pairs)
    shares = (torch.as_tensor(rng.random((DRAW_COUNT, size)) ** 4) for size in sizes)
    links = build_d2d_links(decision.block, *shares, scenario)
    active = ActiveLinks.from_estimate(estimate, decision.block).apply_powers(links)
    coefficients = compute_reflection(decision.phases_rad, scenario.surface)
    snr = power_gain(active.apply_reflection(coefficients)).detach().requires_grad_()
    sum_se = active.compute_sum_se(snr[:, None])[:, 0]
    decision = D2DDecision.from_links(decision.phases_rad, links, scenario)
    assert_close(sum_se, score(channels, decision, scenario)["sum_se"])
    (gradient,) = torch.autograd.grad(sum_se.sum() * np.log(2), snr)
    torch.testing.assert_close(active.compute_sum_se_gradient(snr), gradient, rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize("min_rate", [0.3, 8])
@pytest.mark.parametrize("changes", ONE_TO_ONE, ids=str)
def test_one_to_one_served_se_at_optimal_powers_equals_score(changes, min_rate):
    minimums = {"cu_min_rate": min_rate, "d2d_min_rate": min_rate}
    scenario, channels, estimate, _ = draw_case(changes | minimums)
    decision = SOLVERS["random-phases"](channels, scenario, np.random.default_rng(0))
    expected = score(channels, decision, scenario)["served_se"]
    snr_estimate = SnrEstimate.from_estimate(estimate, decision.phases_rad, scenario.surface)
    assert_close(compute_expected_se(snr_estimate, scenario), expected)

    links = allocate_powers(snr_estimate, decision.block, scenario)
    active = ActiveLinks.from_estimate(estimate, links.block[:, scenario.num_cus :])
    coefficients = compute_reflection(decision.phases_rad, scenario.surface)
    snr = power_gain(active.apply_reflection(coefficients))[:, None]
    assert_close(active.compute_served_se(snr, scenario)[:, 0], expected)


@pytest.mark.parametrize("has_irs", [True, False])
@pytest.mark.parametrize("antennas", ANTENNAS, ids=str)
@pytest.mark.parametrize("changes", SHARED, ids=str)
def test_shared_block_rates_equal_score(changes, antennas, has_irs):
    scenario, channels, estimate, decision = draw_case(changes | antennas | {"d2d_min_rate": 4})
    rng, cus = np.random.default_rng(1), scenario.num_cus
    state = SolverState.from_links(
        decision.phases_rad if has_irs else None, decision.build_links(scenario)
    )
    state = replace(state, power=state.power * torch.as_tensor(rng.random(state.power.shape)) ** 4)
    expected = score(channels, state.decision(scenario), scenario)
    assert (expected["served_se"] < expected["sum_se"]).any()  # some minimum rate is missed

    problem = Problem.from_estimate(estimate, scenario)
    mean_weight = np.mean(scenario.weights or 1)
    fixed = problem.fix_phases(state.phases_rad)
    for channel in (
        problem.compute_effective(state),
        fixed.compute_effective(replace(state, phases_rad=None)),
    ):
        rates = channel.compute_rates(state, compute_interference_mask(state.block))
        assert_close(mean_weight * (problem.weights * rates).sum(-1), expected["sum_se"])
        served = mean_weight * channel.compute_expected_rates(state)
        assert_close(served[:, :cus].sum(-1), expected["cu_se"])
        assert_close(served[:, cus:].sum(-1), expected["d2d_se"])
    assert_close(mean_weight * problem.evaluate(state), expected["served_se"])


@pytest.mark.parametrize("antennas", ANTENNAS, ids=str)
def test_network_between_links_predicts_channels_at_other_phases(antennas):
    scenario, _, estimate, decision = draw_case(antennas | {"pairs_per_block": None})
    state = SolverState.from_links(decision.phases_rad, decision.build_links(scenario))
    channel = Problem.from_estimate(estimate, scenario).compute_effective(state)
    other_rad = draw_random_phases(state.phases_rad.shape, np.random.default_rng(1), state.device)
    old, new = (compute_reflection(rad, scenario.surface) for rad in (state.phases_rad, other_rad))
    expected = channel.combine_channels(estimate.apply_reflection(new))
    assert_close(channel.build_network().apply_reflection(new - old), expected)
