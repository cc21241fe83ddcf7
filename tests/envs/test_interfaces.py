"""The PettingZoo and Gymnasium interfaces pass their libraries' checks, and are consistent."""

import subprocess
import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

from irslab.envs import gym_env, parallel_env, vector_env
from irslab.errors import IrslabError
from irslab.physics.scoring import score

SMALL = {"num_cus": 3, "num_pairs": 4, "num_elements": 6}
MISO = {"preset": "miso", "num_antennas": 4, "num_users": 3, "num_elements": 5}
VARIANTS = [
    ("d2d", {}),
    ("d2d-paper", {"preset": "paper"}),
    (SMALL, {"allocation": "solver", "reward_scope": "agent", "reward_gain": True}),
    (SMALL, {"actions": "discrete", "irs_action": "elements", "observation": "coarse"}),
    (SMALL | {"knowledge": {"error_db": -10}, "surface": {"phase_noise_kappa": 5}}, {}),
    ("d2d-dense", {"irs_action": "rates", "allocation": "solver", "observation": "interference"}),
    (SMALL | {"link": "uplink", "num_antennas": 2, "pairs_per_block": 2, "num_blocks": 4}, {}),
    ({"preset": "d2d-adhoc", "num_pairs": 6}, {"observation": "interference"}),
    ("miso-3d", {}),
    (MISO, {}),
    (MISO, {"irs_action": "beams", "allocation": "solver", "observation": "coarse"}),
]


@pytest.mark.parametrize(("scenario", "settings"), VARIANTS)
def test_pettingzoo_checks_pass(scenario, settings):
    parallel_api_test(parallel_env(scenario, **settings), num_cycles=20)
    parallel_seed_test(lambda: parallel_env(scenario, **settings), num_cycles=20)


@pytest.mark.parametrize(("scenario", "settings"), VARIANTS)
def test_gymnasium_checker_passes(scenario, settings):
    check_env(gym_env(scenario, **settings), skip_render_check=True)


@pytest.mark.parametrize(("scenario", "settings"), VARIANTS)
def test_observations_and_state_lie_in_their_spaces(scenario, settings):
    env = parallel_env(scenario, **settings)
    env.reset(seed=0)
    while env.agents:
        actions = {agent: env.action_space(agent).sample() for agent in env.agents}
        observations = env.step(actions)[0]
        assert all(
            env.observation_space(agent).contains(observations[agent]) for agent in observations
        )
        assert env.state_space.contains(env.state())


def test_three_interfaces_produce_the_same_episode():
    parallel, central, vector = parallel_env(SMALL), gym_env(SMALL), vector_env(SMALL, 1)
    for env in (parallel, central, vector):
        env.reset(seed=3)
    central.action_space.seed(0)
    for slot in range(8):
        action = central.action_space.sample()
        views, rewards, terminations, _, _ = parallel.step(
            dict(zip(parallel.agents, action.reshape(4, -1), strict=True))
        )
        observation, reward, terminated, _, info = central.step(action)
        batch, batch_reward, batch_terminated, _, batch_info = vector.step(action[None])
        assert terminations["pair_0"] == terminated == batch_terminated[0] == (slot == 7)
        assert rewards["pair_2"] == reward == batch_reward[0] == pytest.approx(info["served_se"])
        np.testing.assert_array_equal(np.concatenate(list(views.values())), observation)
        np.testing.assert_array_equal(batch[0], observation)
        assert batch_info["served_se"][0] == info["served_se"]
    np.testing.assert_array_equal(vector.step(action[None])[0][0], central.reset()[0])


@pytest.mark.parametrize("scenario", [SMALL, MISO])
def test_reported_rates_use_the_true_channel(scenario):
    non_ideal = {
        "knowledge": {"error_db": -5},
        "surface": {"phase_bits": 2, "phase_noise_kappa": 4},
    }
    env = parallel_env(scenario | non_ideal)
    env.reset(seed=1)
    *_, infos = env.step({agent: env.action_space(agent).sample() for agent in env.agents})
    draws, decision = env.adapter.core.draws, env.decision()
    true_se = score(draws.true, decision, env.adapter.scenario, draws.phase_error_rad)["sum_se"]
    estimated_se = score(draws.known, decision, env.adapter.scenario)["sum_se"]
    assert infos[env.agents[0]]["sum_se"] == pytest.approx(true_se.item(), rel=1e-4)
    assert true_se.item() != pytest.approx(estimated_se.item(), rel=1e-3)


def test_miso_env_has_the_papers_dimensions():
    env, (antennas, users, elements) = gym_env(MISO), (4, 3, 5)
    action = 2 * antennas * users + 2 * elements
    channels = 2 * elements * antennas + 2 * elements * users
    assert env.action_space.shape == (action,)
    assert env.observation_space.shape == (2 * users + 2 * users**2 + action + channels,)


def test_state_observation_equals_the_global_state():
    env = parallel_env(SMALL, observation="state")
    observations, _ = env.reset(seed=0)
    for observation in observations.values():
        np.testing.assert_array_equal(observation, env.state())


def test_local_observation_size_is_independent_of_num_elements():
    small, large = (parallel_env({"num_elements": count}) for count in (5, 500))
    assert small.observation_space("pair_0") == large.observation_space("pair_0")


def test_channel_file_sets_the_sizes(data):
    assert len(parallel_env(channels=data / "d2d-25x35x50.npz").possible_agents) == 35


def test_render_shows_block_sharing():
    env = parallel_env(SMALL, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step({agent: np.ones(9) for agent in env.agents})
    after = env.render()
    assert after.shape == (600, 600, 3)
    assert (before[100:450] != after[100:450]).any()  # below the title, above the legend


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"pair_0": np.zeros(9)}, "no action for 'pair_1'"),
        ({f"pair_{n}": np.zeros(2) for n in range(4)}, r"shape \(4, 2\), not \(4, 9\)"),
        ({f"pair_{n}": np.zeros(2 + n) for n in range(4)}, "same size"),
        ({f"pair_{n}": np.full(9, np.nan) for n in range(4)}, "not finite"),
    ],
)
def test_invalid_actions_are_rejected(actions, message):
    env = parallel_env(SMALL)
    env.reset(seed=0)
    with pytest.raises(IrslabError, match=message):
        env.step(actions)


def test_misspelt_setting_gets_a_suggestion():
    with pytest.raises(IrslabError, match="did you mean 'allocation'"):
        parallel_env(alocation="solver")


def test_environments_run_without_ray():
    code = (
        "import sys; sys.modules['ray'] = None; import irslab.envs as e; e.parallel_env().reset()"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
