"""One policy for cells of several sizes, and sweeps that train it once."""

import pandas as pd
import pytest
import torch

from irslab.analysis import load, summary
from irslab.config.experiment import experiment_data, load_experiment
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.launch.single import train
from irslab.launch.study import tune
from irslab.learners.replay import ReplayBuffers
from irslab.spec import Transition
from tests.launch.logs import forward_logs
from tests.own.rig import CELL, DDPG, small, small_data

pytestmark = pytest.mark.slow


def steps(values, agents):
    rows = torch.tensor(values, dtype=torch.float32)[:, None].expand(-1, agents)
    return Transition(rows[..., None], rows[..., None], rows, rows[..., None], rows[:, 0] < 0)


def test_a_new_size_takes_its_share_of_the_buffer_from_the_oldest_rows():
    buffers, generator = ReplayBuffers(4), torch.Generator()
    buffers.add(steps([1, 2, 3, 4, 5], agents=2))
    buffers.add(steps([6, 7, 8], agents=3))
    held = [set(buffers.sample(64, generator, turn).reward[:, 0].tolist()) for turn in (0, 1)]
    assert held == [{4, 5}, {7, 8}]


def test_the_weights_are_chosen_on_the_whole_mix(tmp_path):
    mix = [{"num_cus": 1, "num_pairs": 4}]
    train(
        small(
            learner=DDPG | {"lr": 0.05, "actor_warmup_updates": 0},
            mix=mix,
            env={"irs_action": "rates"},
            budget={"steps": 1024},
        ),
        tmp_path,
    )
    curve = pd.read_parquet(tmp_path / "curve.parquet")
    chosen = curve.loc[curve.mix_validation_score.idxmax()]
    assert (curve.mix_validation_score < curve.validation_score).all()
    assert curve.best_validation_score.iloc[-1] == chosen.validation_score
    assert pd.read_parquet(tmp_path / "draws.parquet").best_step[0] == chosen.steps


@pytest.mark.parametrize(
    "learner", [{"policies": "independent"}, {"critic": "central"}, {"whiten": True}]
)
def test_a_network_of_one_size_refuses_a_mix_of_sizes(learner, tmp_path):
    with pytest.raises(IrslabError, match="mix: it changes the number of agents"):
        train(small(learner=DDPG | learner, mix=[{"num_cus": 1}]), tmp_path)


def test_a_sweep_trains_once_and_scores_that_policy_at_each_value(tmp_path):
    sweep = {"values": {"scenario.num_pairs": [2, 3, 4]}, "methods": ["ddpg", "no-irs"]}
    data = small_data(learner=DDPG, sweep=sweep | {"seeds": [0, 1], "train_once": True})
    tune(data, tmp_path)
    policies = sorted(tmp_path.glob("runs/*/policy.safetensors"))
    rows = summary(load(tmp_path), by="num_pairs").set_index(["method", "scenario.num_pairs"])
    assert len(policies) == 2 and rows.seeds["DDPG"].tolist() == [2, 2, 2]
    assert set(rows.trained_on["DDPG"]) == {"num_pairs 2, 3, 4"}
    scores = [
        evaluate(each, CELL | {"num_pairs": 4}, draws=8).served_se.mean() for each in policies
    ]
    assert rows.score["DDPG", 4] == pytest.approx(sum(scores) / 2)

    (lost,) = tmp_path.glob("runs/DDPG_seed=0_num_pairs=2-*/draws.parquet")
    lost.unlink()
    lines = []
    with forward_logs(lines.append):
        tune(data, tmp_path)
    assert "Found 4 of 5 runs already there" in lines and lost.exists()
    assert not any("steps" in line for line in lines)


def test_train_once_needs_something_to_mix():
    with pytest.raises(IrslabError, match="needs a learner, and values of the scenario"):
        tune(experiment_data({"sweep": {"seeds": [0, 1], "train_once": True}}), "nowhere")


def test_only_the_run_with_no_settings_has_a_mix_of_its_own():
    assert load_experiment(seed=3, budget={"minutes": 1}).mix
    assert not load_experiment(scenario="d2d").mix
