"""Online scenarios through the environments: their interfaces, history, prices and state."""

import io

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

from irslab.config import load_scenario
from irslab.config.experiment import load_experiment
from irslab.envs import gym_env, parallel_env, vector_env
from irslab.envs.core import Core
from irslab.evaluation import evaluate
from irslab.evaluation.constant import ConstantAction
from irslab.physics.draws import DrawStream

PACKETS = {"preset": "d2d-online", "num_cus": 2, "num_pairs": 5, "num_elements": 4, "time.slots": 9}
FULL = PACKETS | {"traffic.packets_per_slot": None, "knowledge.error_db": -10}
SHARED = FULL | {"pairs_per_block": None, "num_antennas": 2, "time.movement": "random-waypoint"}
MISO = {"preset": "miso", "num_antennas": 2, "num_users": 2, "num_elements": 4, "time.slots": 9}
CASES = [
    (PACKETS, {"prices": True, "history": 3}),
    (PACKETS | {"link": "uplink", "time.report_delay_slots": 3}, {"observation": "coarse"}),
    (PACKETS, {"allocation": "agents", "observation": "state", "irs_action": "elements"}),
    (FULL, {"allocation": "solver"}),
    (SHARED, {"observation": "interference", "irs_action": "rates", "history": 2}),
    (SHARED | {"surface.phase_noise_kappa": 5}, {"allocation": "solver"}),
    (MISO, {"allocation": "solver"}),
    (MISO, {"irs_action": "elements", "observation": "state"}),
]


def build_core(scenario, env, num_envs=3):
    experiment = load_experiment(scenario=scenario, env=env)
    return Core([DrawStream(experiment.scenario, num_envs=num_envs)], experiment.env)


def draw_actions(core, count):
    shape = count, core.stream.num_envs, core.spec.num_agents, core.spec.num_actions
    return 2 * torch.rand(shape, generator=torch.Generator().manual_seed(0)) - 1


def serialize_state(core):
    torch.save(core.get_state(), stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(("scenario", "env"), CASES)
def test_pettingzoos_checks(scenario, env):
    parallel_api_test(parallel_env(scenario, **env), num_cycles=12)
    parallel_seed_test(lambda: parallel_env(scenario, **env), num_cycles=4)


@pytest.mark.filterwarnings("ignore:.*Box observation space")
def test_episodes_are_truncated_and_infos_hold_the_packets():
    check_env(gym_env(MISO), skip_render_check=True)
    env, lost = vector_env(PACKETS | {"traffic.packets_per_slot": 1}, num_envs=2), 0
    env.reset(seed=0)
    for slot in range(9):
        _, rewards, terminated, truncated, info = env.step(env.action_space.sample())
        lost -= rewards
        assert not terminated.any() and truncated.all() == (slot == 8)
    assert lost.all() and np.array_equal(lost, info["packets_lost"])
    rendered = parallel_env(PACKETS, render_mode="rgb_array")
    rendered.reset(seed=0)
    assert rendered.render().ndim == 3 and rendered.state() in rendered.state_space


@pytest.mark.parametrize(("scenario", "env"), CASES)
@pytest.mark.parametrize("stop", [0, 4, 9])
def test_resuming_in_mid_episode_is_bit_exact(scenario, env, stop):
    core, resumed = build_core(scenario, env), build_core(scenario, env)
    before, after = (
        draw_actions(core, stop + 7).split([stop, 7]) if stop else ([], draw_actions(core, 7))
    )
    for action in before:
        core.step(action)
    resumed.set_state(torch.load(io.BytesIO(serialize_state(core)), weights_only=True))
    for action in after:
        assert all(map(torch.equal, core.step(action), resumed.step(action), strict=True))


def test_the_state_does_not_grow_with_the_episode():
    core, sizes = build_core(PACKETS | {"time.slots": 10**7}, {"history": 2}), []
    for action in draw_actions(core, 60):
        core.step(action)
        sizes.append(len(serialize_state(core)))
    assert max(sizes) - min(sizes) < 100


def test_training_and_evaluation_score_alike():
    core = build_core(
        PACKETS | {"traffic": {"packets_per_slot": 1, "warmup_slots": 0}}, {}, num_envs=1
    )
    for _ in range(9):
        core.step(torch.full((1, 5, 2), 0.3))
    rows = evaluate(ConstantAction(core.settings, (0.3, 0.3)), core.stream.scenario, draws=1)
    assert 0 < rows["lost_share"][0] == core.get_metrics()["lost_share"].item()


def test_a_history_holds_the_earlier_observations():
    short, long = (build_core(SHARED, {"history": depth}) for depth in (1, 3))
    observations = [short.step(action).next_observation for action in draw_actions(short, 4)]
    *_, last = (long.step(action).next_observation for action in draw_actions(short, 4))
    own, blocks = short.spec.own_inputs, short.spec.num_items
    assert torch.equal(
        last[..., : 3 * own], torch.cat([o[..., :own] for o in observations[:0:-1]], -1)
    )
    items = [frame[..., own:].unflatten(-1, (blocks, -1)) for frame in observations[:0:-1]]
    assert torch.equal(last[..., 3 * own :], torch.cat(items, -1).flatten(2))


def test_price_is_the_displaced_bid():
    crowded = PACKETS | {"num_cus": 1, "num_pairs": 2, "traffic.packets_per_slot": 9}

    def rewards(winner, loser):
        bids = torch.tensor([[winner, 0.0], [loser, 0.0]]).expand(3, -1, -1)
        return build_core(crowded, {"prices": True}).step(bids).reward

    reward = rewards(1, -0.5)
    assert (reward[:, 0] < 0).all() and not reward[:, 1].any()
    assert torch.equal(rewards(0.9, -0.5), reward)
    assert torch.allclose(rewards(1, -0.5 - 1 / 3), reward / np.e)


def test_on_shared_blocks_an_agents_choice_is_its_own():
    scenario = load_scenario("d2d-adhoc", num_pairs=6, num_blocks=2, time={"slots": 3}).dump()
    cores = [build_core(scenario, {"observation": "interference"}) for _ in range(2)]
    ours, others = draw_actions(cores[0], 2)
    others[:, 0] = ours[:, 0]
    for core, action in zip(cores, (ours, others), strict=True):
        core.step(action)
    for name in ("block", "d2d_power_w"):
        first, second = (getattr(core.get_decision(), name) for core in cores)
        assert torch.equal(first[:, 0], second[:, 0]) and not torch.equal(first, second)
