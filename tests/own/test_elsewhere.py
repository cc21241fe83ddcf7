"""Training in other tools: the batched env, Gymnasium's ids, and scoring any `act`."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from irslab.analysis import learning_curves, load, summary
from irslab.cli.main import main
from irslab.config.systems import PRESETS
from irslab.envs import batched_env, gym_env, parallel_env
from irslab.errors import IrslabError
from irslab.evaluation import TrainedPolicy, evaluate, validation_score
from irslab.evaluation.task import Task
from irslab.results.curve_files import read_curve
from tests.own import mine
from tests.own.rig import CELL, MINE, small

SOLVER = {"allocation": "solver"}
ONLINE = CELL | {"time.slots": 4, "traffic.packets_per_slot": 0.5}


def untrained(**changes):
    return TrainedPolicy(small(**changes), {}).build_untrained()


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [(CELL, {"reward_scope": "agent"}), (ONLINE, {}), ("miso", {"observation": "state"})],
)
def test_a_batch_of_one_is_the_parallel_env(scenario, settings):
    batch, single = batched_env(scenario, 1, **settings), parallel_env(scenario, **settings)
    (seen, first), (own, own_first) = batch.reset(seed=3), single.reset(seed=3)
    assert np.array_equal(seen[0], list(own.values()))
    while single.agents:
        actions = {agent: single.action_space(agent).sample() for agent in single.agents}
        seen, paid, terminated, truncated, infos = batch.step([list(actions.values())])
        own, own_paid, _, _, own_infos = single.step(actions)
        assert np.array_equal(seen[0], list(own.values())) and paid[0].tolist() == list(
            own_paid.values()
        )
        assert {key: each[0, 1] for key, each in infos.items()} == own_infos[batch.agents[1]]
    assert (terminated, truncated) == (scenario == CELL, scenario != CELL)
    assert first.keys() == infos.keys() == own_first[batch.agents[0]].keys()


def test_each_agent_has_its_own_rewards_and_rates():
    env = batched_env(CELL | {"num_pairs": 2}, 5, reward_scope="agent", **SOLVER)
    env.reset(seed=0)
    observations, rewards, _, _, infos = env.step(np.zeros((5, 2, 4)))
    assert observations.shape == (5, 2, 23) and len(np.unique(rewards)) == 10
    assert np.allclose(rewards.sum(1), infos["served_se"][:, 0], rtol=1e-5)
    assert np.allclose((infos["rate"] + infos["cu_rate"]).sum(1), infos["sum_se"][:, 1], rtol=1e-5)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_has_a_gymnasium_id(preset):
    made = gym.make(f"irslab.envs:irslab/{preset}-v0")
    assert np.array_equal(made.reset(seed=1)[0], gym_env(preset).reset(seed=1)[0])
    made.step(made.action_space.sample())
    batch = gym.make_vec(f"irslab/{preset}-v0", 3)
    assert batch.reset(seed=1)[0].shape == (3, *made.observation_space.shape)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scenario": ONLINE, "env.irs_action": "rates"},
        {"learner.algorithm": "dqn", "env.observation": "state"},
    ],
    ids=str,
)
def test_our_policys_act_scores_as_the_policy_does(changes):
    policy = untrained(**changes)
    scenario, settings = policy.experiment.scenario, policy.env.model_dump(exclude_defaults=True)
    wanted = evaluate(policy, draws=4).served_se
    assert evaluate(
        lambda seen: policy.act(seen), scenario, env=settings, draws=4
    ).served_se.equals(wanted)
    env = parallel_env(scenario, **settings)
    actions = policy.act(env.reset(seed=0)[0])
    assert all(env.action_space(agent).contains(actions[agent]) for agent in env.agents)


def test_act_runs_at_another_size_and_refuses_another_env():
    policy = untrained()
    larger = batched_env(CELL | {"num_cus": 4, "num_pairs": 5}, 2)
    assert policy.act(larger.reset()[0]).shape == (2, 5, 10)
    with pytest.raises(IrslabError, match=r"trained on \(\.\.\., 3, 33\)"):
        policy.act(batched_env(CELL, 2, observation="interference").reset()[0])


def test_validation_draws_are_those_of_our_learners():
    policy = untrained(validation_draws=128)
    assert validation_score(policy.act) == Task.from_experiment(policy.experiment).build_draw_set(
        "validation"
    ).compute_mean_score(policy)


def test_seeds_of_an_act_are_one_learner_with_a_curve_and_a_constant(tmp_path):
    env = parallel_env(CELL, **SOLVER)
    for seed in range(3):
        curve = {"steps": [0, 1000 + seed], "validation_score": [1.0, 2.0 + seed]}
        act = lambda seen, bid=seed / 4: np.full((*seen.shape[:2], 4), bid)  # noqa: E731
        evaluate(
            act,
            env=env,
            name="Mine",
            training_seed=seed,
            curve=curve,
            draws=4,
            out=tmp_path / str(seed),
        )
    evaluate(mine.middle, env=env, draws=4, out=tmp_path / "rule")
    rows = summary(load(tmp_path)).set_index("method")
    assert rows.protocol.to_dict() == {"Mine": "policy", "middle": "own method"}
    assert rows.seeds["Mine"] == 3 and rows.allocation["Mine"] == "solver"
    assert rows.constant["Mine"] == pytest.approx(rows.constant["middle"])
    assert learning_curves(load(tmp_path)).runs.max() == 3


def test_an_act_from_the_command_line(tmp_path, capsys):
    (tmp_path / "curve.csv").write_text(
        "Steps;Validation score;reward\n100;;0.5\n200;;0.75\n", encoding="utf-8-sig"
    )
    flags = ["--env", "allocation=solver", "slots=2", "--training-seed", "1", "--draws", "2"]
    main(
        [
            "evaluate",
            "--method",
            f"{MINE}:middle",
            *flags,
            "--curve",
            str(tmp_path / "curve.csv"),
            "--out",
            str(tmp_path / "run"),
        ]
    )
    assert "policy" in capsys.readouterr().out
    assert pd.read_parquet(tmp_path / "run/curve.parquet").reward.tolist() == [0.5, 0.75]


def test_an_act_with_a_memory_is_reset_for_each_episode():
    class Counter:
        def reset(self):
            calls.append(0)

        def act(self, observations):
            calls[-1] += 1
            return mine.middle(observations)

    calls = []
    evaluate(Counter(), CELL, env=SOLVER | {"slots": 3}, draws=2)
    assert calls == [3]


def test_draws_that_the_env_trains_on_are_left_out(tmp_path):
    for name, draws in (("train", "3"), ("all", "5")):
        main(["export", str(tmp_path / f"{name}.npz"), "--draws", draws])
    env = parallel_env(channels=tmp_path / "train.npz", slots=1, **SOLVER)
    assert evaluate(mine.middle, env=env, channels=tmp_path / "all.npz").draw.tolist() == [3, 4]
    with pytest.raises(IrslabError, match="this env draws from a file"):
        evaluate(mine.middle, env=env)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (mine.middle, {}, r"middle returned the shape \(2, 3, 4\), not \(2, 3, 8\)"),
        (lambda seen: mine.middle(seen).swapaxes(0, 1), {"env": SOLVER}, "returned the shape"),
        (lambda seen: {"pair_0": 0}, {}, "returned dict"),
        (lambda seen: mine.middle(seen) + 0.5, {"env": SOLVER | {"actions": "discrete"}}, "whole"),
        (mine.middle, {"env": {"alocation": "solver"}}, "did you mean 'allocation'"),
        (mine.middle, {"curve": {"steps": [1], "reward": [1]}}, "needs its training_seed"),
        ("joint", {"env": SOLVER}, "only an act"),
    ],
)
def test_a_wrong_act_or_option_is_named(method, options, message):
    with pytest.raises(IrslabError, match=message):
        evaluate(method, CELL, draws=2, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Step,Value\n1,2\n", "needs the column steps"),
        ("steps,reward\n1,high\n", "high"),
        ("steps,reward\n1,2\n1,3\n", "different whole numbers"),
        ("steps,reward\n", "whole numbers"),
        ("", "curve.csv"),
    ],
)
def test_a_wrong_curve_is_named(text, message, tmp_path):
    (tmp_path / "curve.csv").write_text(text)
    with pytest.raises(IrslabError, match=message):
        read_curve(tmp_path / "curve.csv")
