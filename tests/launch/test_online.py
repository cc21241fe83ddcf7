"""An online scenario, where less is better, through training, a search and the report."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from irslab.analysis import load, paired, summary, trials
from irslab.analysis.report import write_report
from irslab.config import load_scenario
from irslab.config.experiment import load_experiment
from irslab.errors import IrslabError
from irslab.evaluation import evaluate, load_policy
from irslab.launch.single import train
from irslab.launch.study import tune
from tests.launch.logs import forward_logs
from tests.launch.rig import REPOSITORY, table

CELL = {"preset": "d2d-online", "num_cus": 2, "num_pairs": 8, "num_elements": 0, "time.slots": 30}
RULES = ("max-rate", "edf", "index-rule", "index-rule-current")
QUICK = {"scenario": CELL, "test_draws": 100, "validation_draws": 48}


@pytest.fixture(scope="module")
def runs(project, embedded):
    changes = {"budget.steps": 32_000, "learner.steps_per_iteration": 8_000}
    train(
        load_experiment(REPOSITORY / "rllib_configs/online.yaml", **QUICK, **changes), "on/learner"
    )
    for name in RULES:
        evaluate(name, CELL, draws=100, out=f"on/{name}")
    return project.folder / "on"


def test_the_kept_policy_loses_least_and_beats_max_rate(runs):
    curve = table(runs / "learner/curve.parquet")
    assert np.array_equal(
        curve["best_validation_score"], np.minimum.accumulate(curve["validation_score"])
    )
    best = np.argmin(curve["validation_score"])
    assert load_policy(runs / "learner").record.best_step == curve["steps"][best]
    assert paired(load(runs), "max-rate").set_index("method")["high"]["DDPG with prices"] < 0


def test_the_reference_is_the_fair_rule_that_loses_least(runs):
    differences = summary(load(runs)).set_index("method")["difference"]
    fair_differences = differences[["max-rate", "edf", "index-rule"]]
    assert differences["index-rule-current"] < fair_differences.min() == 0 < differences["max-rate"]


def test_the_stored_policy_keeps_its_score_and_runs_at_another_size(runs):
    stored = table(runs / "learner/draws.parquet")["lost_share"]
    assert np.array_equal(evaluate(runs / "learner", draws=100)["lost_share"], stored)
    larger = evaluate(runs / "learner", load_scenario(CELL, num_cus=4, num_pairs=16), draws=20)
    assert larger["lost_share"].mean() < larger["constant_score"].mean()


def test_the_report_draws_the_episode_and_animates_the_cell(runs):
    episode, rows = (table(runs / "edf" / name) for name in ("episode.parquet", "draws.parquet"))
    assert episode["packets_lost"].sum() == rows["packets_lost"][0]
    assert np.load(runs / "edf/decisions.npz")["block"].shape == (30, 8)
    report = write_report(runs, runs / "report")
    assert any(path.endswith("-episode.pdf") for path in report.figures)
    (gif,) = (runs / "report").glob("*.gif")
    assert Image.open(io.BytesIO(gif.read_bytes())).n_frames == 30
    assert "Share of packets lost. Less is better." in (runs / "report/report.html").read_text()


def test_a_search_crowns_the_trial_that_loses_least(project, embedded):
    search = {"trials": 3, "space": {"learner.lr": {"log_uniform": [1e-4, 1e-2]}}}
    data = QUICK | {"search": search, "budget": {"steps": 6_000}, "test_draws": 4}
    lines = []
    with forward_logs(lines.append):
        tune(data, "searched")
    found = trials(load("searched"))
    assert found["best_validation"][0] < found["best_validation"][1:].min()
    assert list(found["tested"]) == [True, False, False]
    assert re.search(rf"Best on validation, at {found['best_validation'][0]:.2%} lost", lines[-1])


def test_a_stored_run_is_not_trusted_to_import_its_movement(project, embedded):
    (project.folder / "walk.py").write_text(
        "def on(movers, _):\n    return movers.velocity_m_per_s\n"
    )
    scenario = CELL | {"time.movement": "walk:on", "time.slots": 2}
    train(load_experiment(scenario=scenario, budget={"steps": 64}, test_draws=2), "walked")
    with pytest.raises(IrslabError, match="would import walk:on"):
        evaluate("walked")
    assert len(evaluate("walked", scenario, draws=2)) == 2
