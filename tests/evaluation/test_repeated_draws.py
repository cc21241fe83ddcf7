"""Blank and repeated draws count as draws, and only copies of training draws count as leaked."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from irslab.analysis import load, summary
from irslab.config import load_scenario
from irslab.config.experiment import load_experiment
from irslab.envs import batched_env
from irslab.errors import IrslabError, Notice
from irslab.evaluation import TrainedPolicy, evaluate
from irslab.evaluation.policy_file import TrainingRecord
from irslab.evaluation.task import Task
from irslab.physics.draws import DrawStream
from irslab.results.fingerprints import are_among
from irslab.results.training_facts import training_facts

pytestmark = pytest.mark.usefixtures("short_search")

MISO = {"preset": "miso", "num_users": 2, "num_antennas": 2, "num_elements": 3}
FIXED_MISO = MISO | {"fading": "fixed"}
ALL_DRAWS = np.arange(100)


def draw_channels(seed):
    return DrawStream(load_scenario(MISO), seed).take(100).true.numpy()


def draw_degenerate_channels(seed, kind, count=40):
    """Return 100 draws, of which `count` at random indices are equal, whatever the seed."""
    channels, indices = draw_channels(seed), np.random.default_rng(seed).permutation(100)[:count]
    if kind == "static station":
        channels["bs_irs"][:] = draw_channels(9)["bs_irs"][0]
        channels["irs_user"][indices] = 0
    else:
        for name, array in channels.items():
            array[indices] = {"zero": 0, "repeated": draw_channels(9)[name][0]}[kind]
    return channels


def save_channels(path, channels, indices=ALL_DRAWS):
    np.savez(path, **{name: array[indices] for name, array in channels.items()})
    return str(path)


def build_policy(**settings):
    """Return an untrained policy with the record that training on `settings` stores."""
    task = Task.from_experiment(load_experiment(env={"slots": 1}, validation_draws=2, **settings))
    record = TrainingRecord(
        training_facts(task.dump_settings(), {}), fingerprints=task.compute_training_fingerprints()
    )
    return replace(TrainedPolicy(task.experiment, {}).build_untrained(), record=record)


@pytest.mark.parametrize(
    ("kind", "count"), [("zero", 40), ("zero", 2), ("static station", 2), ("repeated", 40)]
)
def test_degenerate_draws_are_trained_on_scored_and_counted(tmp_path, kind, count):
    train_file, test_file = (
        save_channels(tmp_path / f"{seed}.npz", draw_degenerate_channels(seed, kind, count))
        for seed in (0, 1)
    )
    for files in ({"train": train_file}, {"train": train_file, "test": test_file}):
        splits = Task.from_experiment(load_experiment(channels=files)).splits
        assert len(splits["train"]) == (90 if "test" in files else 80)
    policy = build_policy(channels={"train": train_file})
    scores = [
        evaluate(method, channels=test_file, out=tmp_path / "runs" / str(index)).sum_se
        for index, method in enumerate([policy, "random-phases"])
    ]
    table = summary(load(tmp_path / "runs"))
    assert table.draws.tolist() == [100, 100]
    assert table.score.tolist() == pytest.approx([column.mean() for column in scores])
    expected_width = 2 * stats.t.ppf(0.975, 99) * stats.sem(scores[1])
    assert table.high[1] - table.low[1] == pytest.approx(expected_width, rel=0.05)


@pytest.mark.parametrize("kind", ["zero", "repeated"])
def test_training_draws_are_still_excluded_from_a_file_with_degenerate_draws(tmp_path, kind):
    channels = draw_degenerate_channels(0, kind)
    train_file = save_channels(tmp_path / "train.npz", channels)
    policy = build_policy(channels={"train": train_file})
    scored_draws = evaluate(policy, channels=train_file, out=tmp_path / "runs/policy").draw
    assert scored_draws.tolist() == list(range(90, 100))
    evaluate("random-phases", channels=train_file, out=tmp_path / "runs/solver")
    assert summary(load(tmp_path / "runs")).draws.tolist() == [10, 10]
    with pytest.raises(IrslabError, match="trained or chosen on all 9"):
        evaluate(policy, channels=train_file, draws=9)


@pytest.mark.parametrize("copy_count", [1, 10])
def test_leaked_draw_is_detected_among_degenerate_draws(tmp_path, copy_count):
    train_channels, test_channels = (draw_degenerate_channels(seed, "zero") for seed in (0, 1))
    leaked_index = np.flatnonzero(train_channels["bs_irs"].any((1, 2)))[0]
    for name, array in test_channels.items():
        array[:copy_count] = train_channels[name][leaked_index]
    train_file = save_channels(tmp_path / "train.npz", train_channels)
    test_file = save_channels(tmp_path / "test.npz", test_channels)
    with pytest.raises(IrslabError, match=r"channels\.test: some of its draws are in another"):
        Task.from_experiment(load_experiment(channels={"train": train_file, "test": test_file}))
    scored_draws = evaluate(build_policy(channels={"train": train_file}), channels=test_file).draw
    assert scored_draws.min() >= copy_count and len(scored_draws) >= 99 - copy_count


def test_leakage_is_detected_when_every_training_draw_is_repeated(tmp_path):
    train_file = save_channels(tmp_path / "train.npz", draw_channels(0), ALL_DRAWS // 10)
    test_file = save_channels(tmp_path / "test.npz", draw_channels(0), [0, 50])
    with pytest.raises(IrslabError, match=r"channels\.test: some of its draws are in another"):
        Task.from_experiment(load_experiment(channels={"train": train_file, "test": test_file}))


@pytest.mark.parametrize("indices", [ALL_DRAWS % 50, ALL_DRAWS // 3])
def test_copies_of_held_out_draws_are_removed_from_training(tmp_path, indices):
    file = save_channels(tmp_path / "copies.npz", draw_channels(0), indices)
    with pytest.warns(Notice, match="copies of held-out draws"):
        task = Task.from_experiment(load_experiment(channels={"train": file}))
    train, validation, test = (task.splits[name] for name in ("train", "validation", "test"))
    assert len(test) == 10 and len(train) >= 60
    for earlier, later in ((train, validation), (train, test), (validation, test)):
        assert not are_among(later.fingerprints, earlier.fingerprints).any()


def test_file_of_one_repeated_draw_cannot_be_split(tmp_path):
    file = save_channels(tmp_path / "one.npz", draw_channels(0), 0 * ALL_DRAWS)
    with pytest.raises(IrslabError, match="all its validation draws are copies"):
        Task.from_experiment(load_experiment(channels={"train": file}))


def test_copies_count_as_draws_but_do_not_narrow_the_interval(tmp_path):
    rows = []
    for index, indices in enumerate([ALL_DRAWS[:25], ALL_DRAWS % 25]):
        file = save_channels(tmp_path / f"{index}.npz", draw_channels(0), indices)
        evaluate("fp-zf", channels=file, out=tmp_path / str(index))
        rows.append(summary(load(tmp_path / str(index))).loc[0])
    assert [row.draws for row in rows] == [25, 100]
    assert rows[1].high - rows[1].low == pytest.approx(rows[0].high - rows[0].low, rel=0.15)


@pytest.mark.parametrize("has_fingerprints", [True, False])
@pytest.mark.parametrize("scenario", [FIXED_MISO, MISO])
def test_every_fixed_channel_of_a_mix_counts_as_training_data(scenario, has_fingerprints):
    policy = build_policy(scenario=scenario, mix=[{"fading": "fixed", "fixed_seed": 4}])
    if not has_fingerprints:
        policy = replace(policy, record=replace(policy.record, fingerprints=None))
    protocols = [
        evaluate(policy, FIXED_MISO | {"fixed_seed": seed, "power_db": 5}, draws=1).protocol[0]
        for seed in (4, 5)
    ]
    assert protocols == ["per-channel policy", "policy"]


def test_external_learner_on_its_fixed_channel_is_a_per_channel_policy():
    env = batched_env(FIXED_MISO, 1, slots=1)
    action_count = env.adapter.spec.num_actions

    def act(observations):
        return np.zeros((*observations.shape[:2], action_count))

    protocols = [
        evaluate(act, scenario, env=env, training_seed=0, draws=1).protocol[0]
        for scenario in (FIXED_MISO, FIXED_MISO | {"fixed_seed": 1})
    ]
    assert protocols == ["per-channel policy", "policy"]
