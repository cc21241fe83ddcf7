"""Feasibility and solution quality of the MISO solvers."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.errors import IrslabError
from irslab.physics.draws import DrawStream
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision
from irslab.physics.scoring import score
from irslab.physics.surface import quantise_phases
from irslab.solvers.miso import SOLVERS
from irslab.solvers.miso.effective import apply_phases
from irslab.solvers.miso.joint import joint
from irslab.solvers.miso.uplink import find_wmmse_fixed_point
from irslab.systems.miso.diagnosis import diagnose

PHASE_OPTIMIZERS = ["wmmse", "fp-zf", "joint"]
SMALL = {"num_users": 4, "num_antennas": 4, "num_elements": 16}
EXACT = {
    "knowledge": {"error_db": None, "ageing_correlation": 1},
    "surface": {"phase_noise_kappa": None},
}


def draw_channels(num_draws, preset="miso", **changes):
    scenario = load_scenario(preset, **changes)
    return scenario, DrawStream(scenario, purpose="validation").take(num_draws)


def solve(method, channels, scenario):
    return SOLVERS.get(method, method)(channels, scenario, np.random.default_rng(0))


def compute_sum_se(method, channels, scenario):
    return score(channels, solve(method, channels, scenario), scenario)["sum_se"]


@st.composite
def generate_edge_cases(draw):
    weights = st.lists(st.sampled_from([1, 0, 0.1, 5]), min_size=1, max_size=4).filter(any)
    scenario, draws = draw_channels(
        3,
        draw(st.sampled_from(["miso", "miso-geometric"])),
        user_weights=draw(weights),
        num_antennas=draw(st.integers(1, 4)),
        num_elements=draw(st.integers(1, 5)),
        direct_path=draw(st.booleans()),
        power_db=draw(st.sampled_from([-20, 5, 30])),
        surface={
            "phase_bits": draw(st.sampled_from([None, 1, 5])),
            "min_amplitude": draw(st.sampled_from([1, 0.2, 0])),
            "phase_noise_kappa": draw(st.sampled_from([None, 2])),
        },
        knowledge=draw(st.sampled_from([{}, {"error_db": -5}, {"ageing_correlation": 0}])),
    )
    scale = torch.tensor([0, draw(st.sampled_from([1e-12, 1e6])), 1])[:, None, None]
    return scenario, draws.known.map(lambda hop: hop * scale)


@pytest.mark.parametrize("name", SOLVERS)
@settings(max_examples=12)
@given(generate_edge_cases())
def test_decisions_satisfy_constraints(name, case):
    scenario, channels = case
    decision = solve(partial(joint, effort=0.1) if name == "joint" else name, channels, scenario)
    assert score(channels, decision, scenario)["sum_se"].isfinite().all()
    assert decision.beamformer.dtype == torch.complex128
    assert (decision.phases_rad is None) == (name == "no-irs")
    if (phases_rad := decision.phases_rad) is not None:
        assert ((phases_rad > 0) & (phases_rad <= 2 * math.pi)).all()
        torch.testing.assert_close(quantise_phases(phases_rad, scenario.surface), phases_rad)


@given(generate_edge_cases(), st.sampled_from([1e-4, 0.02]))
def test_joint_never_scores_below_random_phases(case, effort):
    scenario, channels = case
    scenario = scenario.replace(**EXACT)
    joint_se, baseline_se = (
        compute_sum_se(method, channels, scenario)
        for method in (partial(joint, effort=effort), "random-phases")
    )
    assert (joint_se >= baseline_se * (1 - 1e-9)).all()


@pytest.mark.parametrize("name", PHASE_OPTIMIZERS)
def test_single_user_single_antenna_solution_aligns_all_paths(name):
    scenario, draws = draw_channels(4, num_users=1, num_antennas=1, direct_path=True)
    channels = draws.known.double()
    path_amplitudes = (channels.irs_user[:, 0] * channels.bs_irs[..., 0]).abs()
    expected = torch.log2(
        1 + scenario.power_w * (path_amplitudes.sum(-1) + channels.bs_user.abs().flatten()) ** 2
    )
    torch.testing.assert_close(
        compute_sum_se(name, channels, scenario), expected, rtol=1e-4, atol=0
    )


def test_no_irs_uses_matched_beam_for_single_user():
    scenario, draws = draw_channels(4, num_users=1, direct_path=True)
    expected = torch.log2(1 + scenario.power_w * draws.known.double().bs_user.norm(dim=(1, 2)) ** 2)
    torch.testing.assert_close(compute_sum_se("no-irs", draws.known, scenario), expected)


def test_joint_outperforms_stored_reference_search(data):
    stored = np.load(data / "miso-8x32x8.npz")
    channels = MisoChannels(**{name: torch.from_numpy(stored[name]) for name in stored})
    reference = np.load(data / "miso-8x32x8.expected.npz")["reference_search"].mean()
    assert compute_sum_se("joint", channels, load_scenario("miso")).mean() > 1.005 * reference


@pytest.mark.parametrize(
    "changes",
    [
        {"power_db": -20},
        {"power_db": 30},
        {"user_weights": [3, 1, 0.2, 0], "power_db": 0, "direct_path": True},
        {"num_users": 7},
        {"num_antennas": 7},
        {"preset": "miso-geometric"},
    ],
    ids=str,
)
def test_joint_scores_highest_with_alternating_baselines_within_10_percent(changes):
    scenario, draws = draw_channels(6, **SMALL | changes)
    mean_se = {name: compute_sum_se(name, draws.known, scenario).mean() for name in SOLVERS}
    for name in "wmmse", "fp-zf":
        assert mean_se["joint"] >= mean_se[name] > 0.9 * mean_se["joint"] > mean_se["random-phases"]


@pytest.mark.parametrize("name", ["fp-zf", "joint"])
def test_one_of_two_users_with_identical_channels_is_switched_off(name):
    scenario, draws = draw_channels(4, **SMALL)
    duplicated = replace(draws.known, irs_user=draws.known.irs_user[:, [0, 0, 1, 2]])
    outage = score(duplicated, solve(name, duplicated, scenario), scenario)["outage"]
    assert outage.tolist() == 4 * [0.25]


@pytest.mark.parametrize("name", PHASE_OPTIMIZERS)
def test_sum_rate_is_invariant_to_scaling_channels_and_noise(name):
    scenario, draws = draw_channels(3, **SMALL)
    attenuated = replace(draws.known, bs_irs=draws.known.bs_irs * 1e-10)
    actual = compute_sum_se(name, attenuated, scenario.replace(noise_db=-200))
    torch.testing.assert_close(
        actual, compute_sum_se(name, draws.known, scenario), rtol=1e-3, atol=0
    )


@pytest.mark.parametrize(
    "surface, margin",
    [({"phase_bits": 1}, 1.05), ({"phase_bits": 2}, 1.005), ({"min_amplitude": 0.2}, 1.05)],
)
def test_hardware_aware_solution_outperforms_ideal_surface_solution(surface, margin):
    scenario, draws = draw_channels(10, **SMALL, surface=surface)
    ideal = solve("joint", draws.known, load_scenario("miso", **SMALL))
    phases_rad, effective = apply_phases(draws.known.double(), ideal.phases_rad, scenario)
    baseline = MisoDecision(phases_rad, find_wmmse_fixed_point(effective, scenario))
    baseline_se = score(draws.known, baseline, scenario)["sum_se"].mean()
    assert compute_sum_se("joint", draws.known, scenario).mean() > margin * baseline_se


@pytest.mark.parametrize(
    "changes",
    [
        {"knowledge": {"error_db": -5}},
        {"knowledge": {"ageing_correlation": 0.8}},
        {"surface": {"phase_noise_kappa": 2}},
        {"surface": {"phase_noise_kappa": 5}, "preset": "miso-geometric"},
    ],
    ids=str,
)
def test_robust_solution_outperforms_treating_estimate_as_exact(changes):
    scenario, draws = draw_channels(40, **SMALL | changes)
    robust_se, naive_se = (
        score(
            draws.true,
            solve(partial(joint, effort=0.1), draws.known, assumed),
            scenario,
            draws.phase_error_rad,
        )["sum_se"].mean()
        for assumed in (scenario, scenario.replace(**EXACT))
    )
    assert robust_se > 1.02 * naive_se


def test_chunk_size_does_not_change_per_draw_results(monkeypatch):
    scenario, draws = draw_channels(5, **SMALL)
    expected = compute_sum_se("random-phases", draws.known, scenario)
    monkeypatch.setattr("irslab.solvers.starts.WORKING_BYTES", 2 * scenario.draw_bytes)
    torch.testing.assert_close(compute_sum_se("random-phases", draws.known, scenario), expected)


@pytest.mark.parametrize("effort", [0, -1, math.inf, math.nan])
def test_joint_rejects_non_positive_or_non_finite_effort(effort):
    scenario, draws = draw_channels(1)
    with pytest.raises(IrslabError, match="effort"):
        solve(partial(joint, effort=effort), draws.known, scenario)


@pytest.mark.parametrize(
    "changes, expected_text",
    [
        ({}, "depend on the IRS"),
        ({"preset": "miso-geometric"}, "over the direct path alone"),
        ({"preset": "miso-geometric", "irs_positions_m": [[5000, 0]]}, "adds less than 1%"),
        ({"power_db": -100}, "receive almost no power"),
    ],
)
def test_diagnosis_describes_irs_gain(changes, expected_text):
    scenario, draws = draw_channels(4, **SMALL | changes)
    assert expected_text in " ".join(diagnose(scenario, draws.true).format_sentences())
