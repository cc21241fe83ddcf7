"""One pure step serves static and online scenarios."""

import numpy as np
import pytest
import torch

from irslab.config import load_scenario
from irslab.evaluation.episodes import evaluate_method
from irslab.physics.arrays import list_tensors, map_tensors
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score
from irslab.physics.simulator import build_model, step
from tests.physics.test_variables import draw_decision

SMALL = {"num_cus": 2, "num_pairs": 3, "num_elements": 4}


@pytest.mark.parametrize("preset", ["d2d", "d2d-online"])
def test_step_is_pure(preset):
    model = build_model(load_scenario(preset, **SMALL))
    state = model.dynamics.start(DrawStream(model.system.scenario).take(3))
    original, decision = map_tensors(torch.clone, state), draw_decision(model.system, 3)
    first, second = (step(model, start, decision) for start in (state, original))
    for tree, expected in ((state, original), (first[:2], second[:2])):
        tensors, expected_tensors = list_tensors(tree), list_tensors(expected)
        assert tensors and all(map(torch.equal, tensors, expected_tensors, strict=True))
    assert first[2].scores()["served_se"].equal(second[2].scores()["served_se"])


@pytest.mark.parametrize("time", [{}, {"slots": 1, "report_delay_slots": 0}])
def test_episode_of_one_slot_has_the_metrics_of_score(time):
    static = load_scenario("d2d", **SMALL)
    scenario = static.replace(time=time)
    decision = draw_decision(build_model(static).system, 5)
    expected = score(DrawStream(static).take(5).true, decision, static)
    draws, rng = DrawStream(scenario).take(5), np.random.default_rng(0)
    metrics = evaluate_method(lambda *_: decision, draws, scenario, rng).metrics
    del metrics["decision_ms"]
    torch.testing.assert_close(metrics, expected)


def test_pytree_map_keeps_the_estimate():
    known = DrawStream(load_scenario("d2d", knowledge={"error_db": -10}, **SMALL)).take(3).known
    selected = map_tensors(lambda tensor: tensor[1:], {"known": known, "slot": 2})
    assert selected["slot"] == 2 and selected["known"].tx_bs is None
    assert selected["known"].estimate.variance.tx_cu.equal(known.estimate.variance.tx_cu[1:])
