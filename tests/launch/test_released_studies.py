"""Sweeps and searches of formats 1 and 2 resume and grow."""

import shutil

import pandas as pd
import pytest

from irslab.analysis import load
from irslab.cli.main import main
from irslab.config import reproduction
from irslab.config.experiment import experiment_data, load_experiment, overlay
from irslab.evaluation import load_policy
from irslab.evaluation.task import Task
from irslab.launch.study import tune
from irslab.results.manifest import find_runs, read_manifest
from irslab.storage.directory import Directory
from tests.launch.logs import forward_logs
from tests.launch.rig import contents

pytestmark = pytest.mark.usefixtures("embedded")


@pytest.fixture
def resume(data, tmp_path):
    """Resume a copy of a stored study in `tmp_path`, and return the progress lines."""

    def resume_study(name, **changes):
        if not (tmp_path / "run.json").exists():
            shutil.copytree(data / name, tmp_path, dirs_exist_ok=True)
        lines = []
        settings = overlay(experiment_data(data / f"{name}.yaml"), changes)
        with forward_logs(lines.append):
            tune(settings, tmp_path)
        return lines

    return resume_study


def count_outdated_runs(directory):
    return sum("outdated" in manifest.content for _, manifest in find_runs(Directory(directory)))


def test_finished_format_1_sweep_is_left_as_it_is(resume, data, tmp_path):
    assert "Found 2 of 2 runs already there" in resume("format-1/sweep")
    assert contents(tmp_path / "runs") == contents(data / "format-1/sweep/runs")


def test_outdated_solver_run_of_format_1_is_scored_again(resume, data, tmp_path):
    assert sum(line.startswith("Scoring") for line in resume("format-1/rough")) == 1
    assert count_outdated_runs(data / "format-1/rough") == 1
    assert count_outdated_runs(tmp_path) == 0


def test_sweep_keeps_its_training_and_adds_points_on_the_stored_model(resume, data, tmp_path):
    values = {"scenario.knowledge.error_db": [None, -10, -20]}
    lines = resume("format-2/sweep", sweep={"values": values})
    assert sum(line.startswith("Scoring") for line in lines) == 2
    assert count_outdated_runs(tmp_path) == 0
    files = contents(tmp_path / "runs")
    for name, content in contents(data / "format-2/sweep/runs").items():
        if "null" in name or name.endswith(("policy.safetensors", "curve.parquet")):
            assert files[name] == content, name
    runs = load(tmp_path).records
    assert len(runs) == 6
    assert len({tuple(run.draws["fingerprint"]) for run in runs}) == 1
    assert "Found 6 of 6 runs already there" in resume("format-2/sweep", sweep={"values": values})


def test_search_ranks_stored_and_new_trials_by_current_scores(resume, data, tmp_path):
    resume("format-2/search")
    assert contents(tmp_path / "runs") == contents(data / "format-2/search/runs")
    expected_scenario = read_manifest(Directory(data / "format-2/search")).settings["scenario"]
    assert load_experiment(tmp_path / "best.yaml").scenario.dump() == expected_scenario

    resume("format-2/search", search={"trials": 3})
    trials = pd.read_parquet(tmp_path / "trials.parquet")
    stored = pd.read_parquet(data / "format-2/search/trials.parquet")
    assert len(trials) == 3 and trials.best_validation_score[0] != stored.best_validation_score[0]
    for trial in trials.itertuples():
        policy = load_policy(tmp_path / f"runs/trial-{trial.trial:04d}")
        assert policy.experiment.scenario.dump() == expected_scenario
        validation = Task.from_experiment(policy.experiment).build_draw_set("validation")
        assert validation.compute_mean_score(policy) == pytest.approx(trial.best_validation_score)


def test_reproduce_resumes_a_released_directory(data, tmp_path, monkeypatch, capsys):
    directory = shutil.copytree(data / "format-2/elements", tmp_path / "figure")
    monkeypatch.setitem(reproduction.FIGURES, "d2d-5", data / "format-2/elements.yaml")
    main(["reproduce", "d2d-5", "--out", str(directory)])
    assert "Found 3 of 3 runs already there" in capsys.readouterr().out
    assert contents(directory / "runs") == contents(data / "format-2/elements/runs")
