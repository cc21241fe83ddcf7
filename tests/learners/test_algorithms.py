"""The algorithms as RLlib objects: every mode trains, repeats, and resumes exactly."""

import copy
import math
from pathlib import Path

import pytest
import torch
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm

from irslab.config.experiment import experiment_data, load_experiment
from irslab.config.jobs import plan
from irslab.errors import IrslabError
from irslab.launch.preflight import describe
from irslab.learners import DQN, DDPGConfig, DQNConfig

pytestmark = pytest.mark.slow

SMALL_NETS = {"hidden": [8, 8], "warmup_steps": 32, "steps_per_iteration": 48}
TD3 = {"twin_critics": True, "policy_delay": 2, "target_noise": 0.2}
SHARED = {"pairs_per_block": None, "num_antennas": 2}
AD_HOC = {"num_cus": 0, "num_elements": 0, "pairs_per_block": None}
GRAPH = {"irs_action": "rates", "observation": "interference"}
MODES = {
    "ddpg": {},
    "defaults for D2D": {"is_tuned": True},
    "independent, graph": {"learner": {"policies": "independent", "network": "graph"}},
    "central agent": {"learner": {"policies": "central"}},
    "maddpg": {"learner": {"policies": "independent", "critic": "central"}},
    "td3": {"learner": TD3, "env": {"allocation": "solver"}},
    "normalised": {"learner": {"batch_norm": True, "whiten": True, "noise": "ornstein-uhlenbeck"}},
    "shared, state": {"env": {"observation": "state", "reward": "qos"}},
    "paper": {"learner": {"preset": "paper", **SMALL_NETS}, "env": {"preset": "paper"}},
    "dqn, central critic": {"learner": {"algorithm": "dqn", "critic": "central"}},
    "dqn, central agent": {"learner": {"algorithm": "dqn", "policies": "central"}},
    "dqn, paper, 50 elements": {
        "scenario": {"num_elements": 50},
        "learner": {"algorithm": "dqn", "preset": "paper", **SMALL_NETS},
        "env": {"preset": "paper"},
    },
    "ippo": {"learner": {"algorithm": "ppo", "critic": "local", "policies": "independent"}},
    "mappo, discrete": {
        "learner": {"algorithm": "ppo", "critic": "central", "whiten": True, "entropy_bonus": 0.01},
        "env": {"actions": "discrete"},
    },
    "ppo, central agent": {"learner": {"algorithm": "ppo", "policies": "central"}},
    "q-learning": {"learner": {"algorithm": "q-learning"}},
    "model-based, mixed sizes": {
        "learner": {"algorithm": "model-based"},
        "mix": [{"num_pairs": 4}],
    },
    "ddpg, mixed sizes": {
        "learner": {"rollout_slots": 5, "noise": "ornstein-uhlenbeck"},
        "mix": [{"num_pairs": 4, "num_cus": 3}],
    },
    "ppo, mixed sizes": {
        "learner": {"algorithm": "ppo", "rollout_slots": 5},
        "mix": [{"num_cus": 3}],
    },
    "per-channel": {
        "learner": {"preset": "per-channel"},
        "env": {"preset": "per-channel"},
        "protocol": "per-channel search",
    },
    "real surface": {"scenario": {"surface": {"phase_bits": 2}, "knowledge": {"error_db": -20}}},
    "shared blocks, graph": {"scenario": SHARED, "env": GRAPH, "learner": {"network": "graph"}},
    "shared blocks, central": {
        "scenario": SHARED,
        "env": GRAPH,
        "learner": {"policies": "central"},
    },
    "uplink, dqn, independent graphs": {
        "scenario": SHARED | {"link": "uplink", "num_blocks": 3},
        "env": GRAPH,
        "learner": {"algorithm": "dqn", "policies": "independent", "network": "graph"},
    },
    "no CUs or IRS, q-learning": {"scenario": AD_HOC, "learner": {"algorithm": "q-learning"}},
    "no CUs or IRS, model-based": {
        "scenario": AD_HOC,
        "env": {"observation": "interference", "allocation": "agents"},
        "learner": {"algorithm": "model-based"},
    },
    "shared blocks, model-based, rough": {
        "scenario": SHARED | {"knowledge": {"error_db": -20}},
        "env": GRAPH,
        "learner": {"algorithm": "model-based"},
    },
}


def test_a_large_shared_cell_lowers_only_the_sizes_that_are_not_given():
    large = {"preset": "d2d-dense", "num_pairs": 200, "num_antennas": 16, "num_elements": 256}
    fitted = load_experiment({"scenario": large}).learner
    assert fitted.num_envs < 16 and fitted.buffer_size == 2000
    assert load_experiment({"scenario": large, "learner.num_envs": 64}).learner.num_envs == 64
    assert (
        load_experiment({"scenario": "d2d-dense"}).learner
        == load_experiment(scenario="d2d").learner
    )


def weights(algorithm):
    return torch.cat([each.flatten().float() for each in algorithm.policy.state_dict().values()])


@pytest.mark.parametrize("changes", MODES.values(), ids=MODES)
def test_every_mode_trains_and_resumes_bit_for_bit(build, changes):
    unbroken, resumed = build(**changes), build(**changes)
    start = weights(unbroken)
    result = unbroken.train()
    assert math.isfinite(result["learners"]["loss"])
    assert not torch.equal(weights(unbroken), start)
    resumed.load_snapshot(copy.deepcopy(unbroken.snapshot()))
    for algorithm in (unbroken, resumed):
        algorithm.train()
    assert torch.equal(weights(unbroken), weights(resumed))


@pytest.mark.parametrize("algorithm", ["ddpg", "dqn", "ppo", "q-learning", "model-based"])
def test_every_learner_resumes_in_mid_episode_bit_for_bit(build, algorithm):
    packets = None if algorithm == "model-based" else 0.5
    scenario = {"time.slots": 13, "traffic.packets_per_slot": packets}
    straight, resumed = (build(scenario=scenario, learner={"algorithm": algorithm}) for _ in "ab")
    start = weights(straight)
    straight.train()
    assert straight.env_runner.env.slot == 6
    resumed.load_snapshot(copy.deepcopy(straight.snapshot()))
    straight.train(), resumed.train()
    assert torch.equal(weights(straight), weights(resumed))
    assert not torch.equal(weights(straight), start)


def test_a_seed_repeats_and_another_differs(build):
    first, again, other = (build(seed=seed) for seed in (1, 1, 2))
    for algorithm in (first, again, other):
        algorithm.train()
    assert torch.equal(weights(first), weights(again))
    assert not torch.equal(weights(first), weights(other))


def test_rllibs_own_checkpoint_keeps_the_replay_buffer(build, tmp_path):
    original = build()
    original.train()
    restored = Algorithm.from_checkpoint(original.save_to_path(tmp_path))
    for algorithm in (original, restored):
        algorithm.train()
    assert torch.equal(weights(original), weights(restored))


def test_tune_runs_the_algorithm_class_itself(tmp_path):
    config = DQNConfig().environment("CartPole-v1").training(num_envs=2)
    run = tune.RunConfig(storage_path=str(tmp_path), stop={"training_iteration": 2}, verbose=0)
    space = config.to_dict()
    space["settings"]["steps_per_iteration"] = tune.grid_search([32, 64])
    results = tune.Tuner(DQN, param_space=space, run_config=run).fit()
    assert [result.metrics["num_env_steps_sampled_lifetime"] for result in results] == [64, 128]


def huge_reward(outcome, scenario):
    return outcome.served.d2d * 1e36


@pytest.mark.parametrize("algorithm", ["ddpg", "dqn", "ppo", "q-learning"])
def test_a_loss_that_is_not_finite_stops_training(build, algorithm):
    reward = "tests.learners.test_algorithms:huge_reward"
    with pytest.raises(IrslabError, match=r"the loss at step \d+ is not finite"):
        build(learner={"algorithm": algorithm}, env={"reward": reward}).train()


def test_a_misspelt_training_setting_is_refused():
    with pytest.raises(IrslabError, match="did you mean 'critic_lr'"):
        DDPGConfig().training(critc_lr=1e-3)


def test_the_paper_preset_is_table_2():
    paper = DDPGConfig().training(preset="paper").settings
    assert (paper.lr, paper.critic_lr, paper.discount, paper.target_rate) == (
        1e-4,
        1e-3,
        0.99,
        1e-3,
    )
    assert (paper.buffer_size, paper.batch_size) == (10_000, 62)
    assert (len(paper.hidden), len(paper.critic_hidden)) == (2, 3)


@pytest.mark.parametrize("path", sorted(Path("rllib_configs").glob("*.yaml")), ids=str)
def test_each_shipped_experiment_can_start(path):
    _, jobs = plan(experiment_data(path))
    assert [describe(job) for job in jobs]
