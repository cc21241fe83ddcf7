"""A user's network, observation and objective, from training to the tables."""

import sys

import numpy as np
import pandas as pd
import pytest

from irslab.analysis import details, load, summary
from irslab.envs import batched_env, parallel_env
from irslab.errors import IrslabError
from irslab.evaluation import TrainedPolicy, evaluate, load_policy
from irslab.evaluation.task import Task
from irslab.launch.single import train
from irslab.launch.study import tune
from tests.own.rig import ARRAYS, CELL, DDPG, MINE, PPO, small, small_data

pytestmark = pytest.mark.usefixtures("embedded", "short_search")
ATTENTION = {"network": f"{MINE}:Attention", "network_options": {"width": 4}}
ONLINE = {"time.slots": 6, "traffic.packets_per_slot": 0.5}


@pytest.mark.parametrize(
    "changes",
    [
        {"learner": DDPG | ATTENTION | {"policies": "independent", "critic": "central"}},
        {"learner": DDPG | ATTENTION | {"algorithm": "dqn"}, "env.observation": "state"},
        {"learner": PPO | ATTENTION | {"policies": "central"}},
        {"learner": PPO | {"network": f"{MINE}:RateOnly"}, "env.actions": "discrete"},
        {
            "learner": {"algorithm": "model-based", "num_envs": 4, "steps_per_iteration": 128}
            | ATTENTION
        },
        {"learner": DDPG, "env.observation": f"{MINE}:sight"},
        {
            "learner": PPO,
            "env": {"observation": f"{MINE}:late_sinr", "history": 2},
            "scenario": ONLINE,
            "env.irs_action": "rates",
        },
    ],
    ids=["maddpg", "dqn", "central ppo", "named parts", "model-based", "observation", "online"],
)
def test_it_trains_resumes_bit_for_bit_and_keeps_its_score(changes, tmp_path):
    changes = changes | {"learner": changes["learner"] | {"anneal_steps": 256}}
    train(small(**changes), tmp_path / "straight")
    for steps in (128, 256):
        train(small(**changes, budget={"steps": steps}), tmp_path / "resumed")
    straight, resumed = (
        pd.read_parquet(tmp_path / name / "curve.parquet").drop(columns="seconds")
        for name in ("straight", "resumed")
    )
    pd.testing.assert_frame_equal(straight, resumed, check_exact=True)
    assert straight.loss[1] != straight.loss[2]
    stored = pd.read_parquet(tmp_path / "straight/draws.parquet")
    again = evaluate(tmp_path / "straight", draws=8, trust=[MINE])
    assert again.served_se.tolist() == stored.served_se.tolist()


def test_a_shared_attention_policy_runs_with_more_pairs():
    experiment = small(learner=PPO | ATTENTION)
    policy = TrainedPolicy(experiment, {}).build_untrained()
    assert len(evaluate(policy, CELL | {"num_pairs": 5}, draws=2)) == 2


def test_an_observation_has_the_users_parts_and_sees_only_the_known_channels():
    env = batched_env(CELL | {"knowledge.error_db": 0}, 4, observation=f"{MINE}:sight")
    parts = env.split(env.reset(seed=1)[0])
    shapes = {name: each.shape[2:] for name, each in parts.items()}
    assert shapes == {"strength": (1,), "own_rate": (1,), "gains": (4,), "held": (2, 1)}
    draws = env.adapter.core.draws
    known, true = (each.tx_rx.abs().log10() + 4 for each in (draws.known, draws.true))
    assert np.allclose(parts["strength"][..., 0], known, atol=1e-5)
    assert not np.allclose(parts["strength"][..., 0], true, atol=1e-2)


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        (CELL, {}),
        (CELL | {"pairs_per_block": 2}, {"observation": "interference"}),
        (CELL, {"observation": f"{MINE}:rates_alone"}),
        ("miso", {}),
    ],
    ids=str,
)
def test_the_part_called_rate_is_the_agents_rate(scenario, settings):
    env = batched_env(scenario, 4, **settings)
    env.reset(seed=0)
    observations, *_, infos = env.step(np.full((4, len(env.agents), *env.action_space.shape), 0.5))
    parts = env.split(observations)
    assert np.allclose(
        10 * parts.get("rate", parts.get("features"))[..., 0], infos["rate"], atol=1e-4
    )
    assert infos["rate"].any()


@pytest.mark.parametrize("observation", ["local", "interference", "state", "coarse"])
@pytest.mark.parametrize("time", [{}, ONLINE])
def test_the_named_parts_cover_each_observation(observation, time):
    history = {"history": 2} if time and observation != "coarse" else {}
    env = parallel_env(CELL | time, observation=observation, allocation="agents", **history)
    seen = env.reset(seed=0)[0]["pair_0"]
    parts = env.split(seen)
    assert sorted(np.concatenate([each.ravel() for each in parts.values()])) == sorted(seen)
    assert not {"rest", "features"} & parts.keys()


def test_the_objective_is_paid_chooses_the_checkpoint_and_fills_the_tables(tmp_path):
    objective = {"scenario.objective": f"{MINE}:quiet_pairs"}
    experiment = small(learner=PPO, budget={"steps": 2048}, **objective)
    train(experiment, tmp_path / "ppo")
    evaluate("joint", experiment.scenario, draws=8, out=tmp_path / "joint")
    curve, policy = pd.read_parquet(tmp_path / "ppo/curve.parquet"), load_policy(tmp_path / "ppo")
    validation = Task.from_experiment(experiment).build_draw_set("validation")
    assert validation.compute_mean_score(policy) == curve.validation_score.max() < 0
    rows, draws = summary(load(tmp_path)).set_index("method"), load(tmp_path).draws
    assert np.allclose(draws.objective, draws.score)
    assert rows.score["PPO"] > rows.untrained["PPO"] and rows.score["PPO"] > rows.score["joint"]
    assert rows.share.isna().all() and np.isfinite(rows.constant["PPO"])
    other = details(load(tmp_path)).set_index("method")
    assert other.served_se["joint"] > other.served_se["PPO"] and "objective" in other


def test_the_objective_ranks_trials_whose_settings_are_listed(tmp_path):
    space = {
        "learner.lr": {"log_uniform": [1e-3, 1e-2]},
        "learner.network_options.width": {"choice": [4, 8]},
        "learner.max_gradient_norm": {"choice": [None, 1.0]},
    }
    learner = ARRAYS | {"algorithm": "ppo", "network": f"{MINE}:Attention"}
    data = small_data(
        learner=learner, search={"trials": 3, "space": space, "early_stopping": False}
    )
    tune(data | {"scenario": CELL | {"objective": f"{MINE}:worst_cu"}}, tmp_path)
    trials = pd.read_parquet(tmp_path / "trials.parquet")
    winner = trials.loc[trials.best_validation_score.idxmax()]
    policy = load_policy(tmp_path, trust=[MINE])
    assert policy.experiment.learner.lr == winner["learner.lr"]
    assert policy.experiment.learner.network_options == {
        "width": winner["learner.network_options.width"]
    }
    assert set(space) <= set(trials)
    assert (
        Task.from_experiment(policy.experiment)
        .build_draw_set("validation")
        .compute_mean_score(policy)
        == winner.best_validation_score
    )


def test_a_per_channel_search_keeps_the_best_by_the_objective(tmp_path):
    scenario = {"objective": f"{MINE}:quiet_pairs", "cu_min_rate": 0, "d2d_min_rate": 0}
    for name, changes in (("quiet", scenario), ("usual", scenario | {"objective": None})):
        train(
            small(
                learner=DDPG,
                protocol="per-channel search",
                scenario=changes,
                validation_draws=1,
                test_draws=1,
            ),
            tmp_path / name,
        )
    quiet, usual = (
        pd.read_parquet(tmp_path / name / "draws.parquet") for name in ("quiet", "usual")
    )
    assert quiet.d2d_se[0] < usual.d2d_se[0] - 1


STRANGER = """
from pathlib import Path
from tests.own.mine import *
Path("imported").touch()
"""


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("learner.network", "Attention"),
        ("learner.algorithm", "ScaledDDPG"),
        ("env.observation", "sight"),
        ("scenario.objective", "worst_cu"),
    ],
)
def test_a_strangers_run_imports_only_what_the_user_names(key, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "stranger.py").write_text(STRANGER)
    train(small(learner=DDPG, **{key: f"stranger:{name}"}), tmp_path / "run")
    (tmp_path / "imported").unlink()
    del sys.modules["stranger"]
    assert len(summary(load(tmp_path / "run"))) == 1
    for trust in ([], ["another"]):
        with pytest.raises(IrslabError, match=f"would import stranger:{name}.*--trust stranger"):
            evaluate(tmp_path / "run", draws=8, trust=trust)
    assert not (tmp_path / "imported").exists()
    scored = evaluate(tmp_path / "run", draws=8, trust=["stranger"])
    del sys.modules["stranger"]
    assert scored.served_se.equals(pd.read_parquet(tmp_path / "run/draws.parquet").served_se)
