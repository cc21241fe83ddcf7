"""A directory that resumes keeps its stored settings. Nothing here starts Ray."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from irslab.cli.main import main
from irslab.config.base import merge
from irslab.config.d2d import D2DScenario
from irslab.config.experiment import experiment_data, load_experiment, overlay
from irslab.config.learner import DDPGSettings
from irslab.errors import IrslabError
from irslab.evaluation import load_policy
from irslab.evaluation.task import Task
from irslab.launch.inheritance import inherit_settings
from irslab.launch.single import train
from irslab.launch.stored_study import StoredStudy
from irslab.results.manifest import read_manifest
from irslab.storage.directory import Directory
from tests.launch.logs import forward_logs
from tests.launch.rig import contents

pytestmark = pytest.mark.usefixtures("short_search")

DATA = Path(__file__).parents[1] / "data"


def read_data(run, **changes):
    return overlay(experiment_data(DATA / f"{run}.yaml"), changes)


def read_settings(directory, *omitted_keys):
    settings = read_manifest(Directory(directory)).settings
    return {key: value for key, value in settings.items() if key not in omitted_keys}


@pytest.fixture
def copy_run(tmp_path):
    return lambda run: shutil.copytree(DATA / run, tmp_path / "run")


@pytest.mark.parametrize(
    ("run", "anneal_steps"),
    [
        ("format-1/d2d", 600_000),
        ("format-1/miso", 600_000),
        ("format-2/static", 256),
        ("format-2/online", 256),
        ("format-2/on-file", 256),
    ],
)
def test_released_run_resumes_with_its_settings(run, anneal_steps, copy_run):
    directory = copy_run(run)
    before, expected = pd.read_parquet(directory / "curve.parquet"), read_settings(directory)
    file_arguments = [str(DATA / f"{run}.yaml")] if expected["channels"] else []
    main(["train", *file_arguments, "--steps", "192", "--out", str(directory)])
    train(load_experiment(DATA / f"{run}.yaml", budget={"steps": 256}), directory)
    after = pd.read_parquet(directory / "curve.parquet")
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert after.steps.tolist() == [0, 64, 128, 192, 256]
    changes = {"budget.steps": 256, "learner.anneal_steps": anneal_steps}
    assert read_settings(directory) == {"labels": {}} | merge(expected, changes)
    assert "outdated" not in read_manifest(Directory(directory)).content


def test_run_without_a_checkpoint_trains_again_with_its_settings(copy_run):
    directory, lines = copy_run("format-1/on-file"), []
    expected = read_settings(directory, "budget")
    with forward_logs(lines.append):
        train(read_data("format-1/on-file", budget={"steps": 128}), directory)
    assert any(line.startswith("There is no checkpoint") for line in lines)
    assert read_settings(directory, "budget", "labels") == expected


def test_unset_budget_takes_the_stored_one(copy_run):
    lines = []
    with forward_logs(lines.append):
        train({}, copy_run("format-2/online"))
    assert lines[0].startswith("Nothing to do")


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"seed": 1}, "seed"),
        ({"scenario.carrier_hz": 7e8}, "scenario.carrier_hz"),
        ({"scenario.panel.facing_deg": "station"}, "scenario.panel.facing_deg"),
        ({"scenario.propagation.links.irs.model": "aperture"}, "scenario.propagation"),
        ({"scenario.preset": "d2d-dense"}, "scenario"),
        ({"scenario.cus.radius_m": 5}, "scenario.cus"),
        ({"learner.lr": 0.1}, "learner.lr"),
        (
            {"learner.preset": "paper", "learner.network": "set", "learner.policies": "shared"},
            "learner",
        ),
        ({"mix": [{"num_elements": 5}, {"num_elements": 4}]}, "mix"),
    ],
)
def test_setting_typed_differently_is_rejected(changes, key, copy_run):
    directory = copy_run("format-2/static")
    before = contents(directory)
    data = read_data("format-2/static", **changes, budget={"steps": 256})
    with pytest.raises(IrslabError, match=rf"holds other settings \({key}"):
        train(data, directory)
    assert contents(directory) == before


def test_released_channel_model_may_be_typed_in_either_spelling(copy_run):
    directory, lines = copy_run("format-2/static"), []
    for changes in ({"links.irs.model": "power-law"}, {"irs_exponent": 2.2, "element_gain": None}):
        data = read_data("format-2/static", scenario={"propagation": changes})
        with forward_logs(lines.append):
            train(data, directory)
    assert [line[:13] for line in lines] == ["Nothing to do"] * 2


def test_current_run_survives_changed_defaults_and_presets(tmp_path, monkeypatch):
    data = read_data("format-2/static", mix=[], scenario={"preset": "d2d-paper"})
    train(data, tmp_path)
    expected = read_settings(tmp_path)
    monkeypatch.setitem(DDPGSettings.tuned_defaults, "lr", 0.1)
    monkeypatch.setitem(D2DScenario.presets, "d2d-paper", {"noise_dbm_per_hz": -100})
    assert load_experiment(data).learner.lr == 0.1
    train(overlay(data, {"budget.steps": 192}), tmp_path)
    assert read_settings(tmp_path) == merge(
        expected, {"budget.steps": 192, "learner.anneal_steps": 192}
    )
    with pytest.raises(IrslabError, match="holds other settings"):
        train(overlay(data, {"scenario.preset": "d2d"}), tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"env.reward": "untrusted:f"},
        {"learner.algorithm": "untrusted:f"},
        {"learner.callbacks": ["untrusted:f"]},
        {"scenario.system": "untrusted:f"},
        {"mix": [{"propagation.path_loss": "untrusted:f"}]},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_stored_import_path_is_not_inherited(changes, copy_run, monkeypatch):
    directory = copy_run("format-2/static")
    (directory / "untrusted.py").touch()
    monkeypatch.syspath_prepend(directory)
    manifest = merge(json.loads((directory / "run.json").read_text()), {"settings": changes})
    (directory / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(IrslabError, match=r"holds other settings .*untrusted:f"):
        train({"budget": {"steps": 256}}, directory)
    assert "untrusted" not in sys.modules


def test_stored_dotted_name_is_not_passed_to_rllib():
    manifest = read_manifest(Directory(DATA / "format-2/static"))
    learner = {"algorithm": "rllib:SAC", "gamma": 0.5, "replay_buffer_config": {"type": "a.B"}}
    manifest.settings["learner"] = learner
    experiment = inherit_settings(load_experiment(budget={"steps": 256}), manifest)
    assert experiment.learner.passed_through == {"gamma": 0.5}


def test_outdated_validation_score_does_not_decide_against_new_weights(copy_run):
    directory, lines = copy_run("format-2/online"), []
    state = torch.load(directory / "checkpoint.pt")
    state["progress"]["best_score"] = state["progress"]["curve"][-1]["validation_score"] = -1.0
    torch.save(state, directory / "checkpoint.pt")
    with forward_logs(lines.append):
        train(read_data("format-2/online", budget={"steps": 256}), directory)
    policy, curve = load_policy(directory), pd.read_parquet(directory / "curve.parquet")
    score = (
        Task.from_experiment(policy.experiment)
        .build_draw_set("validation")
        .compute_mean_score(policy)
    )
    assert score == curve.best_validation_score.iloc[-1] <= curve.validation_score[3:].min()
    assert any("scores up to step 128 are outdated" in line for line in lines)


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_longer_run_keeps_a_better_policy_of_the_finished_one(
    has_checkpoint, tmp_path, monkeypatch
):
    """The finished run's last iteration is cut short, so its checkpoint lacks those weights."""
    scores = iter([0, 1, 9, 2, 3])

    def validate(training, weights):
        score = scores_by_weights.get(key := str(list_weights(weights)))
        score = scores_by_weights[key] = next(scores) if score is None else score
        return score, score

    def list_weights(weights):
        return [weights[name].tolist() for name in sorted(weights)]

    scores_by_weights = {}
    monkeypatch.setattr("irslab.launch.training.Training._validate", validate)
    data = read_data(
        "format-2/static", mix=[], learner={} if has_checkpoint else {"anneal_steps": 96}
    )
    train(overlay(data, {"budget.steps": 96}), tmp_path)
    if not has_checkpoint:
        (tmp_path / "checkpoint.pt").unlink()
    expected = list_weights(load_policy(tmp_path).weights)
    train(overlay(data, {"budget.steps": 192}), tmp_path)
    assert pd.read_parquet(tmp_path / "curve.parquet").validation_score.tolist() == [0, 1, 2, 3]
    assert list_weights(load_policy(tmp_path).weights) == expected
    assert load_policy(tmp_path).record.best_step == 96


def test_run_that_chose_on_its_first_scenario_goes_on_doing_so(copy_run):
    directory = copy_run("format-2/static")
    state = torch.load(directory / "checkpoint.pt")
    for row in state["progress"]["curve"]:
        del row["mix_validation_score"]
    torch.save(state, directory / "checkpoint.pt")
    train(read_data("format-2/static", budget={"steps": 192}), directory)
    assert "mix_validation_score" not in pd.read_parquet(directory / "curve.parquet")


def build_jobs(run, **sweep):
    return StoredStudy(read_data(run, sweep=sweep), Directory(DATA / run)).build_jobs()


def test_points_and_methods_added_to_a_sweep_take_the_stored_channel_model():
    values = {"scenario.num_elements": [0, 30]}
    jobs = build_jobs("format-2/elements", values=values, methods=["random-phases", "no-irs"])
    expected = read_settings(DATA / "format-2/elements")["scenario"] | {"num_elements": 30}
    assert [job.experiment.scenario.dump() for job in jobs[2:]] == [expected] * 2


def test_seeds_added_to_a_sweep_take_each_algorithms_stored_settings():
    jobs = build_jobs("format-1/sweep", seeds=[7])
    stored = {
        settings["name"]: merge(settings, {"seed": 7, "labels": {}})
        for settings in map(read_settings, (DATA / "format-1/sweep/runs").iterdir())
    }
    assert {job.name: job.experiment.dump() for job in jobs} == stored


def test_point_with_other_defaults_does_not_copy_a_stored_runs_settings():
    values = {"env.irs_action": ["rates"], "scenario.num_elements": [9]}
    (job,) = build_jobs("format-2/sweep", values=values, methods=["ddpg"])
    assert (job.experiment.env.irs_steps, job.experiment.scenario.carrier_hz) == (5, 2e9)
