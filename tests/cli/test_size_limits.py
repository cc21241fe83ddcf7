"""Sizes that cannot run are rejected before any work, with their limit."""

import re
from pathlib import Path

import pytest

from irslab.cli.main import main
from irslab.config.experiment import load_experiment, overlay
from irslab.config.files import yaml_bytes
from irslab.config.jobs import Job
from irslab.errors import IrslabError
from irslab.launch.preflight import describe

HUGE = 10**12
SEARCH = {"space": {"learner.lr": {"uniform": [0.1, 0.2]}}}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "--method", "joint", "--out", "x", "--draws"], "draws: .* 100000000,"),
        (["export", "x.npz", "--draws"], "draws: .* 100000000,"),
        (["tune", "search.yaml", "--out", "x", "--trials"], "trials: .* 10000,"),
        (["head", "--cpus"], "cpus: .* 10,000,"),
    ],
)
def test_flag_above_its_limit_is_rejected(arguments, message, monkeypatch):
    monkeypatch.setattr("irslab.launch.head._check_port", lambda *_: None)
    Path("search.yaml").write_bytes(yaml_bytes({"search": SEARCH}))
    with pytest.raises(SystemExit, match=message):
        main([*arguments, str(HUGE)])


@pytest.mark.parametrize(
    ("key", "value", "limit"),
    [
        ("test_draws", HUGE, "100000000"),
        ("validation_draws", HUGE, "1000000"),
        ("resources.cpus", HUGE, "10000"),
        ("resources.env_runners", HUGE, "10000"),
        ("learner.model_config.fcnet_hiddens", [100_000, 100_000], "65,536"),
        ("learner.model_config.head_fcnet_hiddens", [8, HUGE], "65,536"),
        ("learner.model_config.lstm_cell_size", 100_000, "65,536"),
        ("learner.num_envs_per_env_runner", HUGE, "100,000"),
        ("learner.num_epochs", HUGE, "100,000"),
        ("learner.train_batch_size_per_learner", 1e12, "100,000,000"),
        ("learner.replay_buffer_config.capacity", HUGE, "100,000,000"),
    ],
)
def test_setting_above_its_limit_is_rejected(key, value, limit):
    settings = overlay({"learner.algorithm": "rllib:SAC"}, {key: value})
    Path("a.yaml").write_bytes(yaml_bytes(settings))
    with pytest.raises(SystemExit, match=rf"{re.escape(key)}: .* {limit}(, |$)"):
        main(["train", "a.yaml", "--out", "x"])
    assert not Path("x").exists()


@pytest.mark.parametrize(("algorithm", "key"), [("ppo", "epochs"), ("dqn", "updates_per_step")])
def test_update_count_above_its_limit_is_rejected(algorithm, key):
    with pytest.raises(IrslabError, match=f"learner.{key}: .* 100000,"):
        load_experiment(learner={"algorithm": algorithm, key: HUGE})


@pytest.mark.parametrize(
    "learner",
    [
        {"algorithm": "rllib:PPO", "model_config.fcnet_hiddens": [60_000, 60_000]},
        {"algorithm": "rllib:SAC", "model_config.fcnet_hiddens": [8192] * 20},
        {"algorithm": "rllib:PPO", "model_config": {"use_lstm": True, "lstm_cell_size": 60_000}},
        {"algorithm": "rllib:PPO", "train_batch_size_per_learner": 10**8},
        {"algorithm": "rllib:PPO", "num_envs_per_env_runner": 100_000},
    ],
)
def test_stock_learner_above_the_memory_is_rejected_without_allocating(learner, monkeypatch):
    monkeypatch.setattr("irslab.memory.memory_limit_bytes", lambda: 8 * 2**30)
    describe(Job("", load_experiment(learner={"algorithm": learner["algorithm"]})))
    with pytest.raises(IrslabError, match=r"would need about [\d,.]+ GiB .* there is 8.0"):
        describe(Job("", load_experiment(learner=learner)))
