"""A system with two stations and fading by block, written outside the package."""

import math

import numpy as np
import pytest
import torch

from examples.two_stations import TwoStationDecision
from irslab.config import load_scenario
from irslab.envs import batched_env
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score

SETTINGS = {"system": "examples.two_stations:TwoStationScenario", "num_elements": 4}


@pytest.mark.parametrize("blocks", [(2, 2), (0, 3)])
def test_rates_equal_the_closed_form(blocks):
    scenario = load_scenario(SETTINGS)
    channels = DrawStream(scenario).take().true.double()
    phases_rad, power_w = torch.arange(4.0).double(), torch.tensor([0.1, 0.03]).double()
    decision = TwoStationDecision(phases_rad[None], torch.tensor([blocks]), power_w[None])
    expected = 0
    for user, block in enumerate(blocks):
        reflected = channels.station_irs[0] @ (
            channels.irs_user[0, block, user] * (1j * phases_rad).exp()
        )
        gain = (channels.station_user[0, block, user] + reflected).abs() ** 2
        interference_w = gain[user] * power_w[1 - user] * (blocks[0] == blocks[1])
        expected += math.log2(1 + gain[1 - user] * power_w[user] / (interference_w + 1e-11))
    assert score(channels, decision, scenario)["sum_se"].item() == pytest.approx(expected)


@pytest.mark.parametrize("changes", [{}, {"time.slots": 4}, {"knowledge.error_db": -15}])
def test_more_blocks_raise_the_score(changes):
    flat, selective = (
        evaluate("strongest-block", SETTINGS | changes | {"num_blocks": count}, draws=60).sum_se
        for count in (1, 8)
    )
    assert selective.mean() > 1.5 * flat.mean()


def test_agents_that_bid_their_gains_equal_the_solver():
    env = batched_env(SETTINGS, 16)
    observations, _ = env.reset(seed=0)
    _, rewards, *_ = env.step(np.tanh(observations))
    scenario, channels = env.adapter.scenario, env.adapter.core.draws.true
    solver = env.adapter.wrapper.controller.system.solvers["strongest-block"]
    expected = score(channels, solver(channels, scenario, None), scenario)["sum_se"]
    np.testing.assert_allclose(rewards[:, 0], expected, rtol=1e-4)


def test_infeasible_decision_is_rejected_with_the_constraints_name():
    def exceed_power(channels, scenario, rng):
        return TwoStationDecision(
            None, torch.zeros(len(channels), 2).long(), torch.ones(len(channels), 2)
        )

    with pytest.raises(IrslabError, match=r"power_w outside 0 to 0\.1 \(a station's power limit\)"):
        evaluate(exceed_power, SETTINGS, draws=2)
