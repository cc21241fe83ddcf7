"""Each learner learns: frozen, on draws that it has never seen."""

from contextlib import nullcontext

import gymnasium as gym
import pandas as pd
import pytest
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env

from irslab.config.experiment import load_experiment
from irslab.envs import gym_env, parallel_env
from irslab.evaluation import evaluate, load_policy
from irslab.evaluation.task import Task
from irslab.launch.single import train
from irslab.learners import DDPGConfig
from tests.learners.general_defaults import use_general_defaults

pytestmark = pytest.mark.slow

SCENARIO = {"num_cus": 4, "num_pairs": 4, "num_elements": 20}


def trained(folder, steps, scenario=SCENARIO, is_tuned=False, **changes):
    schedule = {"anneal_steps": steps, "steps_per_iteration": steps // 4}
    with nullcontext() if is_tuned else use_general_defaults():
        experiment = load_experiment({"scenario": scenario, "learner": schedule}, **changes)
    train(experiment, folder)
    return experiment, pd.read_parquet(folder / "draws.parquet")


def clearly_above(scores, others):
    gain = scores - others
    return gain.mean() > 3 * gain.sem()


@pytest.mark.parametrize(
    ("algorithm", "policies", "steps"),
    [
        ("ddpg", "independent", 60_000),
        ("dqn", "independent", 30_000),
        ("ppo", "shared", 30_000),
        ("q-learning", "independent", 60_000),
        ("model-based", "shared", 10_000),
    ],
)
def test_beats_its_untrained_policy_and_random(tmp_path, algorithm, policies, steps):
    _, draws = trained(tmp_path, steps, learner={"algorithm": algorithm, "policies": policies})
    assert clearly_above(draws.served_se, draws.untrained_score)
    assert clearly_above(draws.served_se, evaluate("random", SCENARIO).served_se)


@pytest.mark.parametrize("algorithm", ["ddpg", "dqn"])
def test_agents_that_allocate_beat_their_best_constant_action(tmp_path, algorithm):
    _, draws = trained(tmp_path, 24_000, is_tuned=True, learner={"algorithm": algorithm})
    assert draws.allocation[0] == "agents" and clearly_above(draws.served_se, draws.constant_score)


def test_the_structured_miso_policy_beats_its_start_and_random_phases(tmp_path):
    settings = {
        "learner": {"algorithm": "model-based"},
        "env": {"allocation": "agents", "slots": 3},
    }
    _, draws = trained(tmp_path, 6_000, {"preset": "miso"}, **settings)
    assert clearly_above(draws.sum_se, draws.untrained_score)
    assert clearly_above(draws.sum_se, evaluate("random-phases", "miso").sum_se)


def test_a_per_channel_search_beats_as_many_random_actions(tmp_path):
    scenario = {"preset": "miso", "num_elements": 8}
    paper = {
        "env": {"preset": "miso-paper"},
        "learner": {"preset": "miso-paper", "hidden": [64, 64]},
    }
    experiment, draws = trained(tmp_path, 1200, scenario, protocol="per-channel search", **paper)
    env = gym_env(experiment.scenario, slots=1200)
    env.reset(seed=0)
    env.action_space.seed(0)
    best_random = max(env.step(env.action_space.sample())[1] for _ in range(1200))
    assert draws.protocol.tolist() == ["per-channel search"]
    assert draws.sum_se[0] > best_random


@pytest.mark.parametrize(("system", "gain", "share"), [("miso", 1.05, 0.3), ("d2d", 1.005, 0.975)])
def test_ddpg_learns_one_channel_with_the_papers_action(tmp_path, system, gain, share):
    """With 16 elements, `joint` on `d2d` is only 3% above the best constant phases."""
    experiment = load_experiment(
        f"rllib_configs/{system}_per_channel.yaml",
        scenario={"num_elements": 16},
        budget={"steps": 64_000},
    )
    row = pd.read_parquet(train(experiment, tmp_path).file("draws.parquet")).iloc[0]
    score = experiment.scenario.score
    assert row.irs_action == "elements" and row[score] > gain * row.constant_score
    assert row[score] > share * evaluate("joint", experiment.scenario, draws=1)[score][0]


def test_the_kept_policy_is_the_best_on_validation_not_the_last(tmp_path):
    wrecked = {"lr": 1.0, "final_lr_share": 1, "warmup_steps": 0}
    experiment, _ = trained(tmp_path, 2048, learner=wrecked, env={"allocation": "solver"})
    curve = pd.read_parquet(tmp_path / "curve.parquet").validation_score
    assert curve.iloc[-1] < curve.max()
    assert (
        Task.from_experiment(experiment)
        .build_draw_set("validation")
        .compute_mean_score(load_policy(tmp_path))
        == curve.max()
    )


def test_ddpg_solves_pendulum():
    settings = {"num_envs": 4, "rollout_slots": 4, "updates_per_step": 0.5, "warmup_steps": 500}
    settings |= {"steps_per_iteration": 16_000, "anneal_steps": 16_000, "discount": 0.98}
    config = DDPGConfig().environment("Pendulum-v1").training(batch_size=128, **settings)
    algorithm = config.debugging(seed=0).build_algo()
    algorithm.train()
    envs = gym.make_vec("Pendulum-v1", 50)
    observation, returns = envs.reset(seed=10**6)[0], 0
    for _ in range(200):
        batch = {"obs": torch.tensor(observation)[:, None]}
        action = algorithm.get_module().forward_inference(batch)["actions"]
        observation, reward, *_ = envs.step(2 * action[:, 0].detach().numpy())
        returns += reward
    algorithm.stop()
    assert returns.mean() > -250


def test_stock_ppo_trains_on_the_pettingzoo_env(monkeypatch, tmp_path):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    register_env("irslab", lambda _: ParallelPettingZooEnv(parallel_env(SCENARIO)))
    algorithm = (
        PPOConfig()
        .environment("irslab")
        .env_runners(num_env_runners=0)
        .multi_agent(policies={"pair"}, policy_mapping_fn=lambda *_, **__: "pair")
        .training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=2)
        .build_algo()
    )
    before = [weight.clone() for weight in algorithm.get_module("pair").parameters()]
    result = algorithm.train()
    after = list(algorithm.get_module("pair").parameters())
    algorithm.stop()
    assert result["env_runners"]["episode_return_mean"] > 0
    assert not all(map(torch.equal, before, after, strict=True))


def test_agents_learn_power_control_that_beats_fp_in_a_larger_network(tmp_path):
    small = {"preset": "d2d-adhoc", "num_pairs": 15, "transmitters.x_range_m": [0, 300]}
    env = {"observation": "interference", "allocation": "agents"}
    trained(tmp_path, 16_000, small, env=env, learner={"algorithm": "model-based", "num_envs": 16})
    learned, plain = (evaluate(each, "d2d-adhoc", draws=20).served_se for each in (tmp_path, "fp"))
    assert learned.mean() > 1.01 * plain.mean()
