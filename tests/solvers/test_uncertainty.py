"""All methods use the same channel estimate and SINR margin, and `joint` scores highest."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.config.env import EnvSettings
from irslab.config.systems import PRESETS
from irslab.evaluation import evaluate
from irslab.evaluation.constant import ConstantAction
from irslab.evaluation.methods import SOLVERS
from irslab.physics.draws import DrawStream
from irslab.physics.estimation import get_estimate
from irslab.physics.link import power_gain
from irslab.physics.normals import draw_complex_normals
from irslab.physics.scoring import score
from irslab.results.channel_files import fit_scenario
from irslab.solvers.d2d.margin import compute_success_probability

ROOT = Path(__file__).parents[2]
SCENARIOS = {path.stem: load_scenario(path) for path in sorted(ROOT.glob("envs/*.yaml"))}
SCENARIOS |= {f"preset {name}": load_scenario(name) for name in PRESETS}
SCENARIOS = {
    name: scenario
    for name, scenario in SCENARIOS.items()
    if scenario != SCENARIOS.get(f"preset {name}")
}
SOLVER_ALLOCATES = EnvSettings(allocation="solver")
METHODS = {
    system: SOLVERS[system] | {"allocation: solver": ConstantAction(SOLVER_ALLOCATES, action)}
    for system, action in {"d2d": (0.25, 0.25, 0.5, 0.5), "miso": (0.0, 0.0)}.items()
}
SMALL = {
    "d2d": {"preset": "d2d", "num_cus": 3, "num_pairs": 4, "num_elements": 3},
    "miso": {"preset": "miso-geometric", "num_antennas": 3, "num_users": 3, "num_elements": 6},
}
NEGLIGIBLE_UNCERTAINTIES = st.one_of(
    st.floats(-200, -80).map(lambda error_db: {"knowledge.error_db": error_db}),
    st.floats(8, 15).map(lambda digits: {"knowledge.ageing_correlation": 1 - 10**-digits}),
    st.floats(8, 14).map(lambda digits: {"surface.phase_noise_kappa": 10**digits}),
)


def compute_metrics(method, scenario, num_draws, seed=0, stored=None):
    draws = DrawStream(scenario, seed, stored=stored).take(num_draws)
    decision = method(draws.known, scenario, np.random.default_rng(0))
    return score(draws.true, decision, scenario, draws.phase_error_rad)


def compute_mean_score(method, scenario, num_draws=24, **options):
    return (
        compute_metrics(method, scenario, num_draws, **options)[scenario.rate_score].mean().item()
    )


@pytest.mark.parametrize(
    ("system", "name"), [(system, name) for system in METHODS for name in METHODS[system]]
)
@settings(max_examples=6)
@given(uncertainty=NEGLIGIBLE_UNCERTAINTIES, seed=st.integers(0, 1000))
def test_margin_vanishes_as_uncertainty_approaches_zero(system, name, uncertainty, seed):
    method, exact = METHODS[system][name], load_scenario(SMALL[system])
    method = partial(method, effort=0.05) if name == "joint" else method
    actual = compute_mean_score(method, exact.replace(**uncertainty), seed=seed)
    assert actual >= 0.98 * compute_mean_score(method, exact, seed=seed)


@pytest.mark.parametrize("name", sorted(METHODS["d2d"].keys() - {"random", "exhaustive"}))
def test_cu_outage_is_below_8_percent_at_minus_20_db_error(name):
    scenario = load_scenario(knowledge={"error_db": -20})
    assert compute_metrics(METHODS["d2d"][name], scenario, 50)["outage"].mean() < 0.08


def test_no_irs_score_degrades_little_with_small_estimation_error():
    exact, *uncertain = (
        evaluate("no-irs", {"knowledge": {"error_db": error_db}}).served_se.mean()
        for error_db in (None, -80, -30)
    )
    assert uncertain[0] == pytest.approx(exact, rel=1e-3)
    assert uncertain[1] > 199


@pytest.mark.parametrize("relative_variance", [0.01, 0.3, 1])
def test_success_probability_matches_correlated_rayleigh_samples(relative_variance):
    rng = np.random.default_rng(0)
    first, innovation = (draw_complex_normals(torch.empty(200_000), rng) for _ in range(2))
    second = (1 - relative_variance) ** 0.5 * first + relative_variance**0.5 * innovation
    ratio = power_gain(second) / power_gain(first)
    sinr = torch.tensor([0.5, 1, 1.3, 10])
    expected = (sinr[:, None] * ratio >= 1).float().mean(1)
    torch.testing.assert_close(
        compute_success_probability(sinr, 1, relative_variance), expected, atol=4e-3, rtol=0
    )


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("preset", ["d2d", "miso", "miso-geometric"])
def test_estimate_variance_matches_empirical_error(preset, from_file):
    knowledge = {"ageing_correlation": 0.8, "error_db": -15}
    scenario, stored = load_scenario(preset, knowledge=knowledge), None
    if from_file:
        stored = DrawStream(scenario).take(300).true.numpy()
        scenario = fit_scenario(scenario, stored)
    draws = DrawStream(scenario, stored=stored).take(300)
    estimate = get_estimate(draws.known, scenario)
    for name, true in draws.true.get_tensors().items():
        variance = getattr(estimate.variance, name)
        ratios = (power_gain(true - getattr(estimate.mean, name)) / variance)[variance > 0]
        if len(ratios) and ("irs" in name or not from_file):  # a file has no mean gains
            assert ratios.mean() == pytest.approx(1, abs=0.1), name
            assert (ratios > 3).float().mean() == pytest.approx(0.05, abs=0.02), name


def test_evaluate_passes_channel_estimate_to_method():
    scenario = load_scenario(num_cus=2, num_pairs=2, num_elements=2, knowledge={"error_db": -5})
    variances = []

    def record_variance(channels, scenario, rng):
        variances.append(channels[:2].double().estimate.variance.tx_cu)
        return SOLVERS["d2d"]["random"](channels, scenario, rng)

    evaluate(record_variance, scenario, draws=2)
    expected = DrawStream(scenario).take(2).known.estimate.variance.tx_cu
    torch.testing.assert_close(variances[0], expected.double())


def test_channel_file_scores_do_not_depend_on_rician_factor(data):
    def compute_served_se(**propagation):
        scenario = {"knowledge": {"ageing_correlation": 0.9}, "propagation": propagation}
        return evaluate("joint", scenario, channels=data / "d2d-10x10x50.npz", effort=0.1).served_se

    assert compute_served_se().equals(compute_served_se(rician_factor=0))


def assert_joint_scores_highest(scenario, num_draws, tolerance=1e-6, **options):
    unsupported_prefixes = (
        ("exhaustive", "scheme")
        if getattr(scenario, "one_to_one_violation", None)
        else "exhaustive"
    )
    solvers = {
        name: solver
        for name, solver in SOLVERS[scenario.system].items()
        if not name.startswith(unsupported_prefixes)
    }
    means = {
        name: compute_mean_score(solver, scenario, num_draws, **options)
        for name, solver in solvers.items()
    }
    assert means["joint"] >= (1 - tolerance) * max(means.values()), means


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
@pytest.mark.slow
def test_joint_scores_highest_in_every_bundled_scenario(scenario):
    assert_joint_scores_highest(scenario, 12 if scenario.is_certain else 100)


@pytest.mark.parametrize(
    "changes",
    [
        {"num_cus": 4, "num_pairs": 8, "num_elements": 32, "surface.phase_bits": 2}
        | {"knowledge.error_db": -20},
        {"surface.phase_noise_kappa": 0.5},
        {"knowledge.error_db": 0},
        {"preset": "d2d-dense", "num_cus": 2, "num_pairs": 6, "knowledge.error_db": -10},
        {"preset": "miso-geometric", "surface.phase_noise_kappa": 10},
        {"preset": "miso", "knowledge.ageing_correlation": 0.5},
    ],
    ids=str,
)
@pytest.mark.slow
def test_joint_scores_highest_under_high_uncertainty(changes):
    # With one user served, the MISO solvers find the same optimum, and differ by sampling noise.
    assert_joint_scores_highest(
        load_scenario(changes), 48, tolerance=0.01 if changes.get("preset") == "miso" else 1e-6
    )


def test_miso_score_increases_with_ageing_correlation():
    scenarios = (
        load_scenario("miso", knowledge={"ageing_correlation": correlation})
        for correlation in (0.1, 0.5, 0.9)
    )
    means = [compute_mean_score(SOLVERS["miso"]["wmmse"], scenario) for scenario in scenarios]
    assert means == sorted(means)


@pytest.mark.parametrize("scale", [1e-3, 1e-2, 0.1, 1, 100])
@pytest.mark.parametrize("preset", ["d2d", "miso"])
@pytest.mark.slow
def test_joint_scores_highest_at_any_channel_scale(preset, scale):
    rng, like = np.random.default_rng(0), DrawStream(load_scenario(preset)).take(8).true
    stored = like.map(lambda channel: scale * draw_complex_normals(channel, rng)).numpy()
    assert_joint_scores_highest(fit_scenario(preset, stored), 8, stored=stored)


def test_switched_off_surface_has_energy_efficiency_of_no_irs(tmp_path):
    scenario = {"preset": "miso-geometric", "surface": {"phase_noise_kappa": 0.5}}
    joint = evaluate("joint", scenario, draws=4, effort=0.05, out=tmp_path)
    assert not np.load(tmp_path / "decisions.npz")["irs_on"].any()
    no_irs = evaluate("no-irs", scenario, draws=4)
    assert joint.energy_efficiency.tolist() == pytest.approx(no_irs.energy_efficiency.tolist())
