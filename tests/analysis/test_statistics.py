import shutil

import numpy as np
import pytest

from irslab.analysis import cdf, details, estimates, learning_curves, load, paired, summary, trials
from irslab.errors import IrslabError
from tests.analysis.synthetic import evaluation, search, training

SCORES = np.array([100.0, 200, 300, 400])


def test_tidy_tables_hold_the_score_and_the_running_mean(tmp_path):
    training(tmp_path / "a", "DDPG", SCORES, curve=[1, 4, 8, 12])
    training(tmp_path / "b", "DQN", None, curve=[])
    results = load(tmp_path)
    assert list(results.runs.finished) == [True, False]
    assert list(results.draws.score) == list(results.draws.served_se) == list(SCORES)
    assert list(results.curves.running_mean_reward[1:]) == [2, 3, 4]


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(IrslabError, match="holds no runs"):
        load(tmp_path)


@pytest.mark.parametrize("statistic", [summary, details, estimates, paired, cdf, learning_curves])
@pytest.mark.parametrize(("key", "value"), [("scenario.num_cus", 5), ("channels", "9f2c")])
def test_scenarios_are_pooled_never_and_grouped_on_request(tmp_path, statistic, key, value):
    for folder, changes in (("a", {}), ("b", {key: value})):
        training(tmp_path / folder, "DDPG", SCORES, changes=changes)
        evaluation(tmp_path / f"{folder}-joint", "joint", SCORES, changes=changes)
    with pytest.raises(IrslabError, match=f"differ in {key};"):
        statistic(load(tmp_path))
    assert statistic(load(tmp_path), by=key.removeprefix("scenario."))[key].nunique() == 2


def test_copies_and_second_evaluations_count_once(tmp_path):
    training(tmp_path / "a", "DDPG", SCORES)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    evaluation(tmp_path / "again", "DDPG", SCORES[:2], trained=0)
    results = load(tmp_path, tmp_path / "a")
    assert (len(results.draws), len(results.repeats)) == (4, 2)


def test_namesakes_are_kept_apart(tmp_path):
    training(tmp_path / "a", "DDPG", SCORES)
    training(tmp_path / "b", "DDPG", SCORES, changes={"learner.lr": 0.01})
    evaluation(tmp_path / "old", "mine", SCORES)
    evaluation(tmp_path / "new", "mine", SCORES + 1)
    assert set(summary(load(tmp_path)).method) == {
        "DDPG (learning rate = 0.001)",
        "DDPG (learning rate = 0.01)",
        "mine (in old)",
        "mine (in new)",
    }


def test_seeds_and_fixed_channels_are_pooled(tmp_path):
    fixed = {"scenario": {"preset": "miso", "fading": "fixed"}}
    for channel in range(3):
        point = {"scenario.fixed_seed": channel}
        for seed in range(2):
            path = tmp_path / f"{channel}-{seed}"
            evaluation(path, "DDPG", [10 * channel + seed], point, fixed, trained=seed)
    (row,) = summary(load(tmp_path)).itertuples()
    assert (row.score, row.seeds, row.draws) == (10.5, 2, 3)
    assert row.low == 0 < 21 < row.high


def test_pairs_use_only_the_same_draws(tmp_path):
    evaluation(tmp_path / "a", "joint", SCORES)
    evaluation(tmp_path / "b", "no-irs", np.r_[SCORES / 2, 9000])
    training(tmp_path / "c", "DDPG", SCORES[:3] - 10)
    training(tmp_path / "d", "DQN", SCORES, changes={"test_seed": 1})
    table = paired(load(tmp_path)).set_index("method")
    assert dict(table.share) == pytest.approx({"no-irs": 0.5, "DDPG": 0.95})
    assert list(table.loc["DDPG", ["low", "high", "reference"]]) == [-10, -10, "joint"]
    assert np.isnan(summary(load(tmp_path)).set_index("method").share["DQN"])


@pytest.mark.parametrize(
    "scenario", [{"draws_per_layout": 50}, {"layouts": "correlated", "layout_correlation": 0.9}]
)
def test_related_draws_widen_the_interval(tmp_path, scenario):
    scores = np.repeat(np.arange(8), 50)
    evaluation(tmp_path / "related", "joint", scores, changes={"scenario": scenario})
    evaluation(tmp_path / "independent", "joint", np.random.default_rng(0).permutation(scores))
    related, independent = (summary(load(tmp_path / name)) for name in ("related", "independent"))
    assert (related.high - related.low)[0] > 5 * (independent.high - independent.low)[0]


@pytest.mark.parametrize("statistic", [summary, details, estimates, paired])
def test_learned_results_say_how_they_were_obtained(tmp_path, statistic):
    training(tmp_path / "a", "mine", SCORES, learning="model-based")
    evaluation(tmp_path / "b", "joint", SCORES)
    row = statistic(load(tmp_path)).iloc[0][["untrained", "allocation", "protocol", "learning"]]
    assert list(row) == [125, "solver", "policy", "model-based"]


def test_cdf_counts_ties(tmp_path):
    evaluation(tmp_path, "joint", [3, 1, 1, 2])
    table = cdf(load(tmp_path))
    assert dict(zip(table.score, table.probability, strict=True)) == {1: 0.5, 2: 0.75, 3: 1}


def test_curves_are_not_extended_past_their_end(tmp_path):
    training(tmp_path / "a", "DDPG", None, curve=[0, np.nan, 4, 6])
    training(tmp_path / "b", "DDPG", None, changes={"seed": 1}, curve=[2, 4])
    table = learning_curves(load(tmp_path))
    assert (list(table.validation_score), list(table.runs)) == ([1, 3, 4, 6], [2, 2, 1, 1])


def test_trials_are_ranked_on_validation(tmp_path):
    search(tmp_path, trials=3)
    table = trials(load(tmp_path))
    assert (list(table.trial), list(table.tested)) == (["0", "1", "2"], [True, False, False])
