"""The environments with third-party wrappers, after copying, and with invalid actions."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import supersuit
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from torchrl.envs import GymWrapper, PettingZooWrapper

from irslab.envs import batched_env, gym_env, parallel_env, vector_env
from irslab.errors import IrslabError

SMALL = {"num_cus": 2, "num_pairs": 3, "num_elements": 6}
MISO = {"preset": "miso", "num_antennas": 3, "num_users": 2, "num_elements": 4}
ONLINE = SMALL | {"preset": "d2d-online", "time": {"slots": 5}}
NON_IDEAL = SMALL | {"knowledge": {"error_db": -10}, "surface": {"phase_noise_kappa": 5}}


def sample_action(env, rng):
    if hasattr(env, "possible_agents"):
        return {name: rng.uniform(-1, 1, env.action_space(name).shape) for name in env.agents}
    return rng.uniform(-1, 1, env.action_shape)


def run_steps(env, steps):
    rng, results = np.random.default_rng(0), []
    for _ in range(steps):
        if env.adapter.core.done:
            results.append(env.reset())
        results.append(env.step(sample_action(env, rng)))
    return results


@pytest.mark.parametrize("make_env", [parallel_env, gym_env, vector_env, batched_env])
@pytest.mark.parametrize("scenario", [NON_IDEAL, MISO, ONLINE], ids=["non-ideal", "miso", "online"])
@pytest.mark.parametrize("steps", [0, 3, 5])
def test_copied_env_steps_like_the_original(make_env, scenario, steps):
    options = {} if scenario is ONLINE else {"slots": 5}
    env = make_env(
        scenario, **options | ({"num_envs": 2} if make_env in (vector_env, batched_env) else {})
    )
    env.reset(seed=1)
    run_steps(env, steps)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = run_steps(env, 7)
    for env_copy in copies:
        np.testing.assert_equal(run_steps(env_copy, 7), expected)


def test_gymnasium_vector_wrappers_work_with_default_autoreset():
    base_env = vector_env(SMALL, 3, reward_gain=True)
    env = wrappers.RecordEpisodeStatistics(base_env)
    env = wrappers.ClipAction(wrappers.NormalizeReward(wrappers.NormalizeObservation(env)))
    reference_env = copy.deepcopy(base_env)
    env.reset(seed=0), reference_env.reset(seed=0)
    lengths, total, rng = [], 0, np.random.default_rng(0)
    for _ in range(26):
        *_, terminated, _, info = env.step(action := sample_action(base_env, rng))
        total = total + reference_env.step(action)[1]
        if terminated.all():
            lengths.append(info["episode"]["l"].tolist())
            np.testing.assert_allclose(info["episode"]["r"], total)
            total = 0
    assert lengths == [[8] * 3] * 3


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_reset_mask_resets_only_the_masked_envs(mode):
    env, reference_env = (vector_env(SMALL, 3, slots=4, autoreset_mode=mode) for _ in "ab")
    env.reset(seed=0), reference_env.reset(seed=0)
    action, mask = np.zeros(env.action_shape), np.array([False, True, False])
    before = env.step(action)[0]
    reference_env.step(action)
    after, _ = env.reset(options={"reset_mask": mask})
    assert (after != before).any(1).tolist() == mask.tolist()
    for slot in range(3):
        _, rewards, terminated, _, info = env.step(action)
        assert terminated.tolist() == (~mask & (slot == 2)).tolist()
        assert (rewards == reference_env.step(action)[1]).tolist() == (~mask).tolist()
    if mode == AutoresetMode.SAME_STEP:
        assert info["_final_obs"].tolist() == info["final_info"]["_sum_se"].tolist() == [1, 0, 1]
    if mode == AutoresetMode.DISABLED:
        with pytest.raises(IrslabError, match="episode is over"):
            env.step(action)
        env.reset(options={"reset_mask": terminated})
    _, rewards, terminated, _, info = env.step(action)
    assert terminated.tolist() == mask.tolist()
    if mode == AutoresetMode.NEXT_STEP:
        assert (rewards != 0).tolist() == info["_sum_se"].tolist() == mask.tolist()


def test_make_vec_forwards_autoreset_mode():
    env = gym.make_vec("irslab/d2d-v0", 2, autoreset_mode="SameStep")
    assert env.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP


def test_supersuit_copies_have_distinct_draws():
    parallel = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env(SMALL))
    env = supersuit.concat_vec_envs_v1(parallel, 2, base_class="gymnasium")
    observations, _ = env.reset(seed=0)
    assert len(np.unique(observations, axis=0)) == 6
    ends = [env.step(np.zeros((6, 8), np.float32))[2].all() for _ in range(16)]
    assert np.flatnonzero(ends).tolist() == [7, 15]


def test_torchrl_receives_per_agent_infos():
    steps = PettingZooWrapper(parallel_env(SMALL)).rollout(8)["next", "pair", "info"]
    assert steps["rate"].shape[:2] == (8, 3) and steps["sum_se"].min() > 0
    assert len(steps["rate"].unique()) > 8
    batch = GymWrapper(vector_env(SMALL, 2, autoreset_mode="SameStep"))
    done = batch.rollout(16, break_when_any_done=False)["next", "done"]
    assert done[0].flatten().nonzero().flatten().tolist() == [7, 15]


@pytest.mark.parametrize("make_env", [vector_env, batched_env])
def test_transposed_actions_are_rejected(make_env):
    env = make_env(SMALL, 4)
    env.reset(seed=0)
    with pytest.raises(IrslabError, match="have the shape"):
        env.step(np.zeros(env.action_shape).T)
    assert env.adapter.core.slot == 0


@pytest.mark.parametrize("scenario", [SMALL, MISO, ONLINE], ids=["d2d", "miso", "online"])
def test_mutating_an_observation_has_no_side_effects(scenario):
    env, reference_env = batched_env(scenario, 2), batched_env(scenario, 2)
    observations, _ = env.reset(seed=0)
    reference_env.reset(seed=0)
    for _ in range(2):
        observations[:] = np.nan
        np.testing.assert_equal(env.state(), reference_env.state())
        np.testing.assert_equal(results := run_steps(env, 1), run_steps(reference_env, 1))
        observations = results[-1][0]


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_unavailable_device_is_rejected_at_construction(device):
    with pytest.raises(IrslabError, match=f"device: cannot use '{device}'"):
        parallel_env(SMALL, device=device)


@pytest.mark.parametrize("level", [99, 5, -1, 2.5])
@pytest.mark.parametrize("make_env", [parallel_env, gym_env, vector_env, batched_env])
def test_invalid_discrete_action_is_rejected(make_env, level):
    env = make_env(SMALL, actions="discrete")
    env.reset(seed=0)
    if make_env is parallel_env:
        action = dict.fromkeys(env.agents, np.full(8, level))
    else:
        action = np.full(env.action_shape, level)
    with pytest.raises(IrslabError, match=f"{level}, and not a whole number from 0 to 4"):
        env.step(action)


@pytest.mark.parametrize(
    ("scenario", "settings", "terminates"),
    [
        (SMALL, {}, True),
        (SMALL, {"observation": "interference"}, True),
        (SMALL, {"observation": "state"}, False),
        (SMALL, {"observation": "coarse"}, False),
        (MISO, {}, True),
        (MISO, {"observation": "coarse"}, False),
        (MISO, {"preset": "miso-paper"}, False),
    ],
)
def test_unobservable_time_limit_is_a_truncation(scenario, settings, terminates):
    env = batched_env(scenario, 1, **settings, slots=8)
    env.reset(seed=0)
    assert run_steps(env, 8)[-1][2:4] == (terminates, not terminates)
