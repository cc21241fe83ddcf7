"""Solvers, rules, a user's own functions and policies, slot by slot."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.config.experiment import load_experiment
from irslab.errors import IrslabError
from irslab.evaluation import TrainedPolicy, evaluate
from irslab.evaluation.constant import ConstantAction
from irslab.evaluation.episodes import run_method
from irslab.evaluation.methods import BUILT_IN
from irslab.physics.draws import DrawStream
from irslab.physics.online.world import SlotNoise
from irslab.solvers.d2d.scheduling.rules import RULES, Rule, compute_max_rate
from tests.cells import cells

SOLVERS = BUILT_IN["d2d"]
SMALL = {"preset": "d2d-online", "num_cus": 2, "num_pairs": 6, "num_elements": 3, "time.slots": 4}
SMALL |= {"traffic.warmup_slots": 0}
TEXTBOOK = ("max-rate", "max-weight", "edf", "m-lwdf")


def build_untrained_policy(scenario, **env):
    return TrainedPolicy(load_experiment(scenario=scenario, env=env), {}).build_untrained()


def list_decisions(method, scenario):
    draws = DrawStream(scenario).take(6)
    slots = run_method(method, draws, scenario, np.random.default_rng(0))
    return [
        torch.cat([t.flatten() for t in each.decision.get_tensors().values()]) for each in slots
    ]


@pytest.mark.parametrize("name", [*sorted(SOLVERS), "policy", "policy of agents"])
def test_no_decision_depends_on_its_own_slots_channels(name, monkeypatch):
    scenario = load_scenario(
        SMALL, time={"slots": 3, "fading_model": "markov"}, traffic={"packets_per_slot": 1}
    )
    allocation = "agents" if "agents" in name else "solver"
    method = SOLVERS.get(name) or build_untrained_policy(SMALL, allocation=allocation, history=2)
    method = partial(method, effort=0.02) if name in ("joint", "fp") else method
    before, draw_noise = list_decisions(method, scenario), SlotNoise.draw

    def invert_fading_in_slot_1(start, slot, scenario):
        noise = draw_noise(start, slot, scenario)
        return (
            noise._replace(fading={n: -z for n, z in noise.fading.items()}) if slot == 1 else noise
        )

    monkeypatch.setattr(SlotNoise, "draw", invert_fading_in_slot_1)
    after = list_decisions(method, scenario)
    assert torch.equal(before[1], after[1]) == (name != "index-rule-current")
    assert name == "random" or not torch.equal(before[2], after[2])


@settings(max_examples=25)
@given(cells(), st.sampled_from([*RULES, "fp", "solver", "agents"]), st.sampled_from([1, 0, 2]))
def test_in_any_cell_every_packet_is_delivered_lost_or_queued(cell, name, delay):
    scenario = cell.replace(
        knowledge={"ageing_correlation": 1},
        time={"slots": 5, "report_delay_slots": delay},
        traffic={"packets_per_slot": 0.6, "deadline_slots": 2, "packet_size": 8, "warmup_slots": 3},
    )
    method = name if name in SOLVERS else build_untrained_policy(scenario.dump(), allocation=name)
    if name not in SOLVERS:  # or its constant action would be searched for
        method = method.decide_slot
    rows = evaluate(method, scenario, draws=3, **({"effort": 0.05} if name == "fp" else {}))
    fates = rows[["packets_delivered", "packets_lost", "packets_queued"]].sum(axis=1)
    assert rows["packets_arrived"].sum() and (fates == rows["packets_arrived"]).all()
    assert (
        np.allclose(rows["lost_share"] * rows["packets_due"], rows["packets_lost"])
        or cell.queue_weights
    )
    assert rows["delay_ms"].between(5, 10).all()
    assert np.isfinite(rows.select_dtypes("number")).all(axis=None)


@pytest.mark.slow
def test_the_rules_rank_as_they_should_on_the_preset():
    scenario = load_scenario("d2d-online", time={"slots": 60})
    rows = {name: evaluate(name, scenario, draws=10, seed=3) for name in RULES}
    lost = {name: each["lost_share"].mean() for name, each in rows.items()}
    best = min(lost[name] for name in TEXTBOOK)
    assert lost["index-rule-current"] < lost["index-rule"] < best
    assert 0.1 < best < 0.2
    assert all(each["outage"].mean() < 0.06 for each in rows.values())
    assert rows["index-rule-current"]["protocol"][0] == "knows the current channels"
    bare = evaluate("index-rule", scenario.replace(num_elements=0), draws=10, seed=3)
    assert bare["lost_share"].mean() > 1.4 * lost["index-rule"]


@pytest.mark.parametrize("change", [{"link": "uplink"}, {"pairs_per_block": 2, "num_antennas": 2}])
def test_rule_beats_a_solver_that_ignores_queues_outside_one_to_one_reuse(change):
    scenario = load_scenario(SMALL, num_pairs=8, time={"slots": 20}, **change)
    blind = evaluate("fp", scenario, draws=12, effort=0.1)["lost_share"].mean()
    assert evaluate("index-rule", scenario, draws=12)["lost_share"].mean() < 0.6 * blind


def test_agents_share_the_rules_service():
    scenario = load_scenario(SMALL, time={"slots": 15})
    as_max_rate = ConstantAction(load_experiment(scenario=SMALL).env, (0.0, -1.0))
    ours, rule = (list_decisions(each, scenario) for each in (as_max_rate, Rule(compute_max_rate)))
    assert np.mean([torch.allclose(*both) for both in zip(ours, rule, strict=True)]) == 1


def test_a_users_function_gets_its_memory_back_and_cannot_change_the_world():
    seen = []

    def overwrite_report(report, memory, scenario, rng):
        seen.append((report.slot, memory))
        decision = SOLVERS["no-irs"](report.channels, scenario, rng)
        for tensor in (report.queues.packets, report.sinr, report.channels.tx_rx):
            tensor.zero_()
        return decision, (memory or 0) + 1

    columns = ["served_se", "lost_share"]
    scenario = load_scenario(SMALL, time={"report_delay_slots": 0})
    mine, theirs = (
        evaluate(each, scenario, draws=4)[columns] for each in (overwrite_report, "no-irs")
    )
    assert mine.equals(theirs)
    assert seen == [(0, None), (1, 1), (2, 2), (3, 3)]
    with pytest.raises(IrslabError, match="has a memory, and needs a scenario with time"):
        evaluate(overwrite_report, "d2d")
    with pytest.raises(IrslabError, match="must return its decision and its memory"):
        evaluate(lambda report, memory, scenario, rng: None, SMALL)


@pytest.mark.parametrize("preset", ["miso", "miso-3d"])
def test_on_miso_late_reports_cost_rate(preset):
    def compute_mean_rate(delay):
        scenario = load_scenario(preset, time={"slots": 3, "report_delay_slots": delay})
        return evaluate("wmmse", scenario, draws=6)["sum_se"].mean()

    assert compute_mean_rate(0) > compute_mean_rate(3) > 0


def test_fp_does_not_lose_by_knowing_that_reports_are_late():
    scenario = load_scenario("d2d-adhoc", time={"slots": 2})

    def solve_without_margin(channels, scenario, rng):
        return SOLVERS["fp"](channels, scenario.made_certain(), rng)

    aware, naive = (
        evaluate(m, scenario, draws=8)["served_se"].mean() for m in ("fp", solve_without_margin)
    )
    assert aware > 0.995 * naive


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scenario.time.speed_m_per_s": -1}, "speed_m_per_s: input should be greater"),
        ({"scenario.time.speed_m_per_s": "36 km/h"}, "which is m/s: write 10"),
        ({"scenario.time.report_delay_slots": 5}, "5 is longer than the episode of 4 slots"),
        ({"scenario.time.slots": None}, "packets need time"),
        ({"scenario.time.slots": 0}, "time.slots: input should be greater"),
        ({"scenario.time.movement": "waypoint"}, "did you mean 'random-waypoint'"),
        ({"scenario.knowledge.ageing_correlation": 0.9}, "the speed and the delay set it"),
        ({"scenario.fading": "fixed"}, "each episode has fading of its own"),
        ({"env.slots": 4}, "env.slots: has no effect"),
        ({"env.irs_action": "beams"}, "take 'rates'"),
        ({"env.prices": True, "scenario.pairs_per_block": 2}, "env.prices: has no effect"),
        ({"learner.algorithm": "model-based"}, "lost packets have no gradient"),
        ({"protocol": "per-channel search"}, "needs a frozen draw"),
        ({"mix": [{"traffic.packets_per_slot": None}]}, "cannot switch time, packets"),
    ],
)
def test_impossible_settings_are_refused_in_one_line(changes, message):
    with pytest.raises(IrslabError, match=message) as caught:
        load_experiment({"scenario": SMALL}, **changes)
    assert "\n" not in str(caught.value)


def test_methods_are_refused_where_they_do_not_fit():
    with pytest.raises(IrslabError, match="edf schedules packets"):
        evaluate("edf", "d2d")
    with pytest.raises(IrslabError, match="a policy for packets in time cannot run on static"):
        evaluate(build_untrained_policy(SMALL, allocation="agents"), "d2d")
    with pytest.raises(IrslabError, match="a channel file holds static draws"):
        evaluate("edf", SMALL, channels="tests/data/d2d-10x10x50.npz")
