"""RLlib's stock algorithms and a user's own, run as ours are."""

import numpy as np
import pandas as pd
import pytest
import torch

from irslab.analysis import gains, load, summary
from irslab.config.experiment import load_experiment
from irslab.envs import batched_env
from irslab.errors import IrslabError
from irslab.evaluation import evaluate, load_policy
from irslab.evaluation.task import Task
from irslab.launch.checkpoint import load_checkpoint
from irslab.launch.single import train
from irslab.launch.study import tune
from irslab.rllib_configs import algorithm_config, make_trainer
from irslab.storage.directory import Directory
from tests.launch.logs import forward_logs
from tests.own.rig import CELL, DDPG, MINE, STOCK_PPO, small, small_data

pytestmark = pytest.mark.usefixtures("embedded")
SMALL_NET = {"model_config": {"fcnet_hiddens": [8]}, "steps_per_iteration": 128}
OFF_POLICY = SMALL_NET | {
    "num_steps_sampled_before_learning_starts": 32,
    "rollout_fragment_length": 32,
    "min_sample_timesteps_per_iteration": 32,
    "train_batch_size_per_learner": 16,
}
SAC = OFF_POLICY | {"algorithm": "rllib:SAC"}
LSTM = {"model_config": {"fcnet_hiddens": [8], "use_lstm": True, "lstm_cell_size": 8}}
CROWD = {"x_range_m": [0, 60], "y_range_m": [0, 60]}


def test_stock_ppo_beats_the_best_constant_action(tmp_path):
    learner = {"algorithm": "rllib:PPO", "lr": 3e-3, "train_batch_size_per_learner": 500}
    learner |= {"num_epochs": 4, "steps_per_iteration": 1000, "model_config.fcnet_hiddens": [32]}
    experiment = load_experiment(
        scenario={
            "preset": "d2d-adhoc",
            "num_pairs": 3,
            "transmitters": CROWD,
            "pair_distance_m": [2, 40],
        },
        env={"observation": "interference", "slots": 1},
        learner=learner,
        budget={"steps": 3000},
    )
    train(experiment, tmp_path)
    (row,) = gains(load(tmp_path)).to_dict("records")
    assert row["method"] == "RLlib PPO" and row["low"] > 0


@pytest.mark.parametrize(
    "changes",
    [
        {"learner": STOCK_PPO | {"policies": "independent"}, "env.actions": "discrete"},
        {"learner": STOCK_PPO | LSTM, "scenario.time.slots": 6},
        {"learner": STOCK_PPO, "env.observation": "state", "mix": [{"cell_radius_m": 100}]},
        {"learner": SAC | {"policies": "central"}},
        {"learner": OFF_POLICY | {"algorithm": "rllib:DQN"}, "env.levels": 3},
        {"learner": SMALL_NET | {"algorithm": "rllib:APPO", "train_batch_size_per_learner": 50}},
    ],
    ids=["independent", "recurrent, online", "state, mixed", "central SAC", "DQN", "APPO"],
)
def test_it_trains_resumes_and_keeps_its_score(short_search, changes, tmp_path):
    for steps in (256, 512):
        train(experiment := small(**changes, budget={"steps": steps}), tmp_path)
    curve, policy = pd.read_parquet(tmp_path / "curve.parquet"), load_policy(tmp_path)
    assert curve.steps.is_monotonic_increasing and 512 <= curve.steps.iloc[-1] < 700
    assert curve.updates.is_monotonic_increasing and curve.updates.iloc[-1] > 0
    validation = Task.from_experiment(experiment).build_draw_set("validation")
    assert validation.compute_mean_score(policy.build_untrained()) == curve.validation_score[0]
    assert validation.compute_mean_score(policy) == curve.validation_score.max()
    stored = pd.read_parquet(tmp_path / "draws.parquet")
    assert evaluate(tmp_path, draws=8).served_se.equals(stored.served_se)
    assert stored.protocol[0] == "policy" and stored.constant_score.notna().all()


def test_a_resumed_run_has_its_weights_temperature_and_new_draws(tmp_path):
    train(experiment := small(learner=SAC), tmp_path)
    snapshot = load_checkpoint(Directory(tmp_path))[1]
    fresh, resumed = (make_trainer(algorithm_config(experiment), each) for each in (None, snapshot))
    for key in ("learner", "own"):
        np.testing.assert_equal(_numbers(resumed.snapshot()[key]), _numbers(snapshot[key]))
    assert resumed.learner.curr_log_alpha["shared"] != fresh.learner.curr_log_alpha["shared"]
    first = (
        each.algorithm.env_runner.env.envs[0].unwrapped.env.observe() for each in (fresh, resumed)
    )
    assert not torch.equal(*first)


def test_resumed_stock_run_says_that_it_is_not_bit_exact(short_search, tmp_path):
    for learner, expected_count in ((STOCK_PPO, 1), (DDPG, 0)):
        lines, directory = [], tmp_path / str(expected_count)
        for steps in (128, 256):
            with forward_logs(lines.append):
                train(small(learner=learner, budget={"steps": steps}), directory)
        assert sum(line.startswith("Resuming is not bit-exact") for line in lines) == expected_count


def test_resumed_stock_trial_says_that_it_is_not_bit_exact(tmp_path):
    def interrupt(line):
        if " 256 steps" in line:
            raise KeyboardInterrupt

    data = small_data(learner=STOCK_PPO, budget={"steps": 1024}, sweep={"seeds": [0]})
    data["resources"] = {"checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt), forward_logs(interrupt):
        tune(data, tmp_path)
    lines = []
    with forward_logs(lines.append):
        tune(data, tmp_path)
    assert sum("seed 0: Resuming is not bit-exact" in line for line in lines) == 1


def _numbers(state):
    if isinstance(state, dict):
        return {key: _numbers(each) for key, each in state.items()}
    return state.detach().numpy() if isinstance(state, torch.Tensor) else state


def test_settings_reach_rllib():
    settings = {"lr": 0.01, "gamma": 0.5, "lambda": 0.7, "num_envs_per_env_runner": 2}
    config = algorithm_config(small(learner=STOCK_PPO | settings))
    assert (config.lr, config.gamma, config.lambda_, config.total_train_batch_size) == (
        0.01,
        0.5,
        0.7,
        128,
    )
    trainer = make_trainer(config)
    one, other = (each.unwrapped.env.observe() for each in trainer.algorithm.env_runner.env.envs)
    assert not torch.equal(one, other)
    assert trainer.weights()["policies.shared.pi.net.mlp.0.weight"].shape[1] == 8
    assert algorithm_config(small(learner=SAC | {"lr": 0.01})).actor_lr == 0.01


def test_a_stock_policy_acts_as_rllib_would(tmp_path):
    trainer = make_trainer(algorithm_config(experiment := small(learner=STOCK_PPO)))
    train(experiment, tmp_path)
    observations, _ = batched_env(CELL, 1).reset(seed=0)
    outputs = trainer.algorithm.get_module("shared").forward_inference(
        {"obs": torch.tensor(observations[0])}
    )
    mean = outputs["action_dist_inputs"].chunk(2, -1)[0].clamp(-1, 1).detach()
    assert np.allclose(load_policy(tmp_path).build_untrained().act(observations)[0], mean)


def test_stock_sac_runs_through_a_search(tmp_path):
    space = {"learner.lr": {"log_uniform": [1e-4, 1e-2]}, "learner.tau": {"choice": [0.01, 0.1]}}
    tune(small_data(learner=SAC, search={"trials": 3, "space": space}), tmp_path)
    trials = pd.read_parquet(tmp_path / "trials.parquet")
    winner = trials.loc[trials.best_validation_score.idxmax()]
    best = load_experiment(tmp_path / "best.yaml").learner
    assert len(trials) == 3 and (best.lr, best.tau) == (winner["learner.lr"], winner["learner.tau"])
    assert (
        len(evaluate(tmp_path, draws=2)) == 2 and summary(load(tmp_path)).method[0] == "RLlib SAC"
    )


def test_a_per_channel_search_by_a_stock_algorithm(tmp_path):
    train(
        small(learner=STOCK_PPO, protocol="per-channel search", validation_draws=1, test_draws=1),
        tmp_path,
    )
    row = pd.read_parquet(tmp_path / "draws.parquet").iloc[0]
    assert row.protocol == "per-channel search" and row.served_se > row.untrained_score


def test_a_users_algorithm_on_rllibs_runners(tmp_path, heard):
    train(small(learner=STOCK_PPO | {"algorithm": f"{MINE}:CountingPPO"}), tmp_path)
    assert heard == ["step"] * 2
    assert evaluate(tmp_path, draws=2, trust=[MINE]).method[0] == "CountingPPO"


def test_a_users_algorithm_extends_ours_with_its_own_setting(tmp_path):
    own = {"name": "Mine", "learner": {"algorithm": f"{MINE}:ScaledDDPG", "loss_scale": 0.0}}
    learner = {key: each for key, each in DDPG.items() if key != "algorithm"}
    tune(
        small_data(learner=learner, sweep={"methods": ["ddpg", f"{MINE}:ScaledDDPG", own]}),
        tmp_path,
    )
    losses = load(tmp_path).curves.groupby("method").loss.sum()
    assert losses["ScaledDDPG"] == losses["DDPG"] > losses["Mine"] == 0


def test_a_users_rl_module_with_a_remote_runner(tmp_path):
    learner = STOCK_PPO | {"rl_module": f"{MINE}:Module"}
    train(small(learner=learner, resources={"env_runners": 1}), tmp_path)
    assert "policies.shared.spare" in load_policy(tmp_path, trust=[MINE]).weights
    assert pd.read_parquet(tmp_path / "curve.parquet").steps.tolist() == [0, 128, 256]
    with pytest.raises(IrslabError, match="would import"):
        load_policy(tmp_path)
