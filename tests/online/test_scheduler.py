"""The shared scheduler, and the steady-state count of lost packets."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.evaluation import evaluate
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.draws import DrawStream
from irslab.physics.online.queues import Queues
from irslab.physics.simulator import build_model
from irslab.solvers.d2d.scheduling.rules import RULES, TEXTBOOK_METRICS
from irslab.solvers.d2d.scheduling.service import Service
from tests.cells import cells
from tests.online.test_world import run_slots

SMALL = {"preset": "d2d-online", "num_cus": 2, "num_pairs": 8, "num_elements": 8}
SHORT = {"time.slots": 25, "traffic.warmup_slots": 5}


def measure_lost_shares(rule, changes, seed=0, draws=16):
    return evaluate(rule, SMALL | changes, draws=draws, seed=seed)["lost_share"]


def disable_all_transmitters(channels, scenario, rng):
    block = torch.full((len(channels), scenario.num_pairs), -1)
    return D2DDecision(None, block, torch.zeros(len(block), scenario.num_cus), 0.0 * block)


@pytest.mark.parametrize("deadline_slots", [1, 5, 50, 101])
def test_method_that_never_transmits_loses_every_packet(deadline_slots):
    changes = {"num_elements": 0, "time.slots": 20, "traffic.deadline_slots": deadline_slots}
    changes |= {"traffic.warmup_slots": 10} if deadline_slots > 50 else {}
    assert (measure_lost_shares(disable_all_transmitters, changes, draws=2) == 1).all()


@pytest.mark.slow
def test_lost_share_does_not_depend_on_the_episode_length():
    overload = {"num_elements": 0, "traffic": {"deadline_slots": 30, "packets_per_slot": 0.4}}
    lost_share = {
        (rule, slots): measure_lost_shares(rule, overload | {"time.slots": slots}, draws=48).mean()
        for rule in ("edf", "max-rate")
        for slots in (40, 160)
    }
    for rule in ("edf", "max-rate"):
        assert lost_share[rule, 40] == pytest.approx(lost_share[rule, 160], abs=0.025)
    assert all(
        0.2 < lost_share["max-rate", slots] < lost_share["edf", slots] for slots in (40, 160)
    )


def test_counted_packets_are_the_same_for_every_method():
    edf, silent = (
        evaluate(method, SMALL | {"time.slots": 6}, draws=3)
        for method in ("edf", disable_all_transmitters)
    )
    columns = ["packets_arrived", "packets_due", "fingerprint"]
    assert edf[columns].equals(silent[columns]) and edf["packets_due"].all()
    assert not silent["packets_delivered"].any()


@pytest.mark.parametrize("rule", TEXTBOOK_METRICS)
def test_textbook_rule_ranks_predicted_deadline_miss_last(rule):
    scenario = load_scenario(
        SMALL, num_cus=1, num_pairs=2, cu_min_rate=0, traffic={"packet_size": 60}
    )
    report = build_model(scenario).dynamics.start(DrawStream(scenario).take(16)).report
    packets = torch.zeros(16, 2, 5)
    packets[:, 0, 0], packets[:, 1, 4] = 3, 1  # the first pair needs 60 bit/s/Hz in this slot

    def find_served(packets):
        queued = report._replace(queues=Queues(packets, torch.zeros(16, 2)))
        decision, _ = RULES[rule](queued, None, scenario, np.random.default_rng(0))
        return decision.block >= 0, Service.of(queued, None, scenario)

    is_served, service = find_served(packets)
    is_feasible = 5 * service.rates[:, 1, 0] >= 1
    assert is_feasible.sum() > 8
    assert is_served[is_feasible].tolist() == [[False, True]] * is_feasible.sum()
    packets[:, 1] = 0
    assert find_served(packets)[0][:, 0].all()


@settings(max_examples=12)
@given(cells(), st.sampled_from([*RULES]))
def test_unit_weights_do_not_change_schedule(scenario, rule):
    unweighted = scenario.replace(
        pair_weights=None,
        knowledge={"ageing_correlation": 1},
        time={"slots": 4},
        traffic={"packets_per_slot": 0.6, "warmup_slots": 0},
    )
    weighted = unweighted.replace(
        pair_weights=[1] * unweighted.num_pairs, cu_weights=[1] * unweighted.num_cus or None
    )
    expected, actual = (evaluate(rule, variant, draws=2) for variant in (unweighted, weighted))
    assert actual.drop(columns="decision_ms").equals(expected.drop(columns="decision_ms"))


def test_pair_weights_shift_losses_to_low_weight_pairs_and_weight_lost_share():
    scenario = load_scenario(SMALL | SHORT)
    weights = torch.tensor([10.0] * 4 + [1.0] * 4).double()
    weighted = scenario.replace(pair_weights=weights.tolist())
    before, after = (
        run_slots(variant, "m-lwdf", 16)[-1].after.totals for variant in (scenario, weighted)
    )
    assert after.lost[:, :4].sum() < 0.6 * before.lost[:, :4].sum()
    assert after.lost[:, 4:].sum() > before.lost[:, 4:].sum()
    expected = after.lost @ weights / (after.due @ weights)
    assert np.allclose(evaluate("m-lwdf", weighted, draws=16)["lost_share"], expected)


RELAXATIONS = [
    {"num_antennas": 2},
    {"num_antennas": 4},
    {"pairs_per_block": 2},
    {"pairs_per_block": None},
    {"num_blocks": 3},
    {"cu_min_rate": 0},
    {"d2d_min_rate": 0},
    {"cu_power_dbm": 34},
    {"d2d_power_dbm": 34},
]


@pytest.mark.parametrize("relaxation", RELAXATIONS, ids=str)
@settings(max_examples=2)
@given(
    st.sampled_from(["downlink", "uplink"]),
    st.sampled_from([*TEXTBOOK_METRICS]),
    st.integers(0, 99),
)
@pytest.mark.slow
def test_relaxed_constraint_or_extra_antenna_does_not_raise_lost_share(
    relaxation, link, rule, seed
):
    before, after = (
        measure_lost_shares(rule, SHORT | {"link": link} | changes, seed)
        for changes in ({}, relaxation)
    )
    change = after - before
    assert change.mean() <= 2 * change.sem() + 0.005


def test_every_scheduled_pair_is_served_with_exact_channels():
    for changes in ({"num_antennas": 2}, {"link": "uplink", "num_antennas": 2}, {"num_blocks": 3}):
        scenario = load_scenario(SMALL | SHORT | changes).made_current()
        for record in run_slots(scenario, "edf", 4):
            outcome, is_served = record.outcome, record.decision.block >= 0
            assert (outcome.served.d2d[is_served] > 0).all(), changes
