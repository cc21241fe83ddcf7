"""Changes to a scenario that must not lower a solver's score."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.evaluation import evaluate
from tests.cells import RELEASED_CHANNELS, cells

BASE = {"num_cus": 3, "num_pairs": 4, "num_elements": 8, "cu_min_rate": 1, "d2d_min_rate": 1}
RELAXATIONS = [
    {"cu_min_rate": 0},
    {"d2d_min_rate": 0},
    {"cu_power_dbm": 40},
    {"d2d_power_dbm": 40},
    {"pairs_per_block": 2},
    {"num_blocks": 4},
    {"num_antennas": 2},
]
VARIANTS = [{}, {"link": "uplink"}, {"knowledge.error_db": -15}, RELEASED_CHANNELS]
EFFORTS = {"joint": {"effort": 0.2}, "fp": {"effort": 0.3}, "no-irs": {}, "random-phases": {}}


@pytest.mark.parametrize("solver", EFFORTS)
@settings(max_examples=8)
@given(st.sampled_from(RELAXATIONS), st.sampled_from(VARIANTS), st.integers(0, 99))
def test_relaxed_constraint_or_extra_antenna_does_not_lower_score(
    solver, relaxation, variant, seed
):
    before, after = (
        evaluate(solver, BASE | variant | changes, draws=16, seed=seed, **EFFORTS[solver])
        for changes in ({}, relaxation)
    )
    change = after["served_se"] - before["served_se"]
    assert change.mean() >= -2 * change.sem() - 0.005 * before["served_se"].mean()


@pytest.mark.parametrize("solver", ["no-irs", "fp-zf", "wmmse"])
@pytest.mark.parametrize("relaxation", [{"num_antennas": 3}, {"power_db": 10}], ids=str)
def test_more_power_or_antennas_raise_miso_sum_rate(solver, relaxation):
    base = {"preset": "miso-geometric", "num_antennas": 2, "num_users": 3, "num_elements": 8}
    before, after = (evaluate(solver, base | changes, draws=16) for changes in ({}, relaxation))
    assert after["sum_se"].mean() > before["sum_se"].mean()


@settings(max_examples=12)
@given(cells(), st.sampled_from([*EFFORTS]))
def test_unit_weights_do_not_change_results(scenario, solver):
    unweighted = scenario.replace(pair_weights=None)
    weighted = unweighted.replace(
        pair_weights=[1] * unweighted.num_pairs, cu_weights=[1] * unweighted.num_cus or None
    )
    options = {"effort": 0.03} if EFFORTS[solver] else {}
    expected, actual = (
        evaluate(solver, variant, draws=2, **options) for variant in (unweighted, weighted)
    )
    assert actual.drop(columns="decision_ms").equals(expected.drop(columns="decision_ms"))


def test_fp_admits_pairs_when_cus_have_no_minimum_rate():
    scenario = load_scenario(RELEASED_CHANNELS, cu_min_rate=0)
    fp, no_irs = (evaluate(solver, scenario, draws=6) for solver in ("fp", "no-irs"))
    assert fp["served_se"].mean() > 1.03 * no_irs["served_se"].mean()
    assert fp["admitted_pairs"].mean() > 8


@pytest.mark.parametrize("propagation", [{}, {"irs_exponent": 2.2}], ids=str)
def test_wmmse_is_within_3_percent_of_joint_on_nearly_rank_one_hop(propagation):
    scenario = load_scenario(
        "miso-geometric",
        num_antennas=64,
        num_elements=100,
        user_weights=[1, 0.1, 0.5, 0.05],
        user_radius_m=30,
        irs_positions_m=[[50, 35]],
        direct_path=False,
        propagation=propagation,
    )
    wmmse, joint = (evaluate(solver, scenario, draws=5)["sum_se"] for solver in ("wmmse", "joint"))
    assert np.mean(wmmse) >= 0.97 * np.mean(joint)
