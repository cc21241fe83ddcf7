"""The solvers on shared blocks, on either link, with antennas, weights, and no CUs or IRS."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from irslab.config import load_scenario
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score
from irslab.solvers.d2d import SOLVERS
from irslab.solvers.d2d.bound import upper_bound
from tests.cells import cells


def score_solver(name, scenario, draws, **options):
    decision = SOLVERS[name](draws.known, scenario, np.random.default_rng(0), **options)
    return score(draws.true, decision, scenario, draws.phase_error_rad)


@settings(max_examples=30)
@given(cells())
def test_decisions_are_feasible_and_below_the_bound(scenario):
    draws = DrawStream(scenario).take(3)
    draws = replace(
        draws, known=draws.known.map(lambda tensor: torch.cat([tensor[:2], 0 * tensor[2:]]))
    )
    bound = upper_bound(draws.true, scenario)
    for name in ("random", "no-irs", "fp", "joint"):
        options = {"effort": 0.03} if name in ("fp", "joint") else {}
        assert (
            score_solver(name, scenario, draws, **options)["served_se"] <= bound + 1e-9
        ).all(), name


@pytest.mark.parametrize("link", ["downlink", "uplink"])
def test_joint_beats_the_independent_search(data, link):
    scenario = {"preset": "d2d-dense", "link": link}
    table = evaluate("joint", scenario, channels=data / "d2d-dense.npz")
    reference = np.load(data / f"d2d-dense.{link}.expected.npz")["reference_search"]
    assert table.served_se.mean() > 1.015 * reference.mean()
    assert (table.cu_se + table.d2d_se).tolist() == pytest.approx(table.served_se.tolist())


@pytest.mark.parametrize(
    "changes",
    [
        {"num_elements": 2, "surface.phase_bits": 1},
        {"num_elements": 0, "link": "uplink", "num_antennas": 2, "pairs_per_block": 2},
        {"num_elements": 0, "cu_min_rate": 6, "d2d_min_rate": 4},
        {"num_elements": 0, "num_cus": 0, "num_blocks": 2, "num_pairs": 4, "cell_radius_m": 100},
    ],
    ids=str,
)
def test_joint_is_within_one_percent_of_exhaustive(changes):
    scenario = load_scenario({"num_cus": 2, "num_pairs": 3, "pairs_per_block": None} | changes)
    draws = DrawStream(scenario).take(12)
    joint_se, optimal_se = (
        score_solver(name, scenario, draws)["served_se"] for name in ("joint", "exhaustive")
    )
    assert abs(joint_se.mean() / optimal_se.mean() - 1) < 0.01


@pytest.mark.parametrize("changes", [{}, {"link": "uplink", "num_antennas": 2}])
def test_sharing_never_lowers_joint_score(changes):
    """At this low effort the shared-block search often loses to the one-to-one search."""
    one_to_one = load_scenario(num_cus=4, num_pairs=4, num_elements=16, **changes)
    shared = one_to_one.replace(pairs_per_block=None)
    draws = DrawStream(shared).take(24)
    unshared_metrics, shared_metrics = (
        score_solver("joint", variant, draws, effort=0.02) for variant in (one_to_one, shared)
    )
    assert (shared_metrics["served_se"] >= unshared_metrics["served_se"] - 1e-9).all()


@pytest.mark.parametrize("changes", [{"knowledge.error_db": -15}, {"surface.phase_noise_kappa": 3}])
def test_joint_shares_blocks_on_uncertain_channels_with_no_attached_estimate(changes):
    scenario = load_scenario(num_cus=2, num_pairs=2, num_elements=1, pairs_per_block=2, **changes)
    draws = DrawStream(scenario).take(3)
    draws = replace(draws, known=draws.known.map(torch.clone))  # `map` drops the estimate
    assert (score_solver("joint", scenario, draws, effort=0.02)["served_se"] > 0).all()


@pytest.mark.parametrize("name", ["joint", "fp"])
def test_higher_weight_raises_link_rate(name):
    unweighted = load_scenario("d2d-dense", num_cus=2, num_pairs=6, num_elements=8)
    draws = DrawStream(unweighted).take(12)
    weighted = unweighted.replace(cu_weights=[4, 4])
    before, after = (
        score_solver(name, variant, draws, effort=0.3) for variant in (unweighted, weighted)
    )
    assert after["cu_se"].mean() / 4 > 1.2 * before["cu_se"].mean()
    assert after["d2d_se"].mean() < before["d2d_se"].mean()


def run_fplinq(gain, iterations=100):
    """Return one draw's sum SE by Shen and Yu's iteration. `gain[i, j]` is from j to i."""
    power, desired = np.ones(len(gain)), np.diag(gain)

    def compute_sinr():
        return desired * power / (1 + gain @ power - desired * power)

    for _ in range(iterations):
        y = np.sqrt((1 + compute_sinr()) * desired * power) / (1 + gain @ power)
        power = np.minimum(1, y**2 * (1 + compute_sinr()) * desired / (y**2 @ gain) ** 2)
    return np.log2(1 + compute_sinr()).sum()


def test_fp_with_no_irs_is_fplinq():
    scenario = load_scenario("d2d-adhoc", num_pairs=20)
    draws = DrawStream(scenario).take(4)
    channels = draws.true.double()
    gains = (channels.tx_other_rx.mT + torch.diag_embed(channels.tx_rx)).abs().square().numpy()
    expected = [run_fplinq(gain * scenario.d2d_power_w / scenario.noise_w) for gain in gains]
    assert score_solver("fp", scenario, draws)["served_se"].tolist() == pytest.approx(
        expected, rel=1e-3
    )


def test_the_ad_hoc_set_up_gives_its_published_figure():
    assert evaluate("fp", "d2d-adhoc", draws=500).served_se.mean() == pytest.approx(
        199.65, rel=0.02
    )
    fp_se, joint_se = (evaluate(name, "d2d-adhoc", draws=20).served_se for name in ("fp", "joint"))
    assert joint_se.mean() > 1.035 * fp_se.mean()


def test_the_3d_set_up_gives_its_published_figures():
    baseline_se = evaluate("random-phases", "miso-3d", draws=1000).sum_se
    assert baseline_se.mean() == pytest.approx(2.791, rel=0.03)
    assert evaluate("joint", "miso-3d", draws=200, effort=0.2).sum_se.mean() > 5.446


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("scheme-1", {"pairs_per_block": 2}, "pairs_per_block"),
        ("scheme-2", {"link": "uplink"}, "link"),
        ("exhaustive", {"num_antennas": 2}, "cannot enumerate the downlink beams"),
        ("exhaustive", {"pairs_per_block": None}, "lower num_pairs"),
    ],
)
def test_unsupported_scenario_error_names_the_setting(name, changes, reason):
    with pytest.raises(IrslabError, match=f"{name}: .*{reason}"):
        evaluate(name, changes, draws=1)
