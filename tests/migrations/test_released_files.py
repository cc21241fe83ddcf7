"""Reading what formats 1 and 2 stored. The fixtures were written by those releases."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from irslab.analysis import load, summary
from irslab.analysis.report import write_report
from irslab.config import load_scenario
from irslab.config.base import flatten, merge
from irslab.config.experiment import Experiment, load_experiment
from irslab.config.files import read_yaml, yaml_bytes
from irslab.errors import IrslabError
from irslab.evaluation import evaluate, load_policy
from irslab.migrations.scenario import migrate_mix, migrate_scenario
from irslab.results.fingerprints import are_among
from irslab.results.manifest import read_manifest
from irslab.storage.directory import Directory
from tests.launch.rig import contents

pytestmark = pytest.mark.usefixtures("short_search")

DATA = Path(__file__).parents[1] / "data"
RUNS = sorted(path.parent.relative_to(DATA).as_posix() for path in DATA.rglob("run.json"))
SIZES = {"num_cus": 2, "num_pairs": 2, "num_elements": 6}
RELEASED_MODEL = {
    "carrier_hz": 2e9,
    "panel": {"rows": 1, "facing_deg": None},
    "propagation": {"links": {"irs": {"model": "power-law"}}},
}


def read_json(run):
    return json.loads((DATA / run / "run.json").read_text())


def read_edited_manifest(run, changes, directory):
    (directory / "run.json").write_text(json.dumps(merge(read_json(run), changes)))
    return read_manifest(Directory(directory))


@pytest.mark.parametrize("run", RUNS)
def test_migrated_manifest_sets_every_current_setting(run):
    """A setting that is added later needs its released value in `migrations/released.py`."""
    settings = read_manifest(Directory(DATA / run)).settings
    sections = {key: settings[key] for key in ("scenario", "env", "learner") if settings.get(key)}
    parsed = Experiment.parse(sections).dump()
    assert {key: parsed[key] for key in sections} == sections
    assert "defaults" not in settings


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_report_opens_every_run_and_rewrites_none(version, tmp_path):
    directory = shutil.copytree(DATA / version, tmp_path / "runs")
    before = contents(directory)
    results = load(directory)
    run_count = sum(r.startswith(version) and read_json(r)["kind"] != "study" for r in RUNS)
    assert len(results.records) + len(results.repeats) == run_count
    name = {"format-1": "sweep", "format-2": "elements"}[version]
    assert write_report(directory / name, tmp_path / "report").figures
    assert contents(directory) == before


@pytest.mark.parametrize("run", ["format-1/d2d", "format-1/miso", "format-2/static"])
def test_released_policy_keeps_its_scores(run):
    stored = pd.read_parquet(DATA / run / "draws.parquet")
    scored = evaluate(DATA / run, draws=len(stored))
    assert scored.sum_se.median() == pytest.approx(stored.sum_se.median(), rel=1e-3)
    assert scored.untrained_score.mean() == pytest.approx(stored.untrained_score.mean(), rel=0.01)


@pytest.mark.parametrize("run", ["static", "online", "miso", "elements/runs/*=4-*"])
def test_migrated_scenario_gives_the_stored_draws(run):
    (directory,) = (DATA / "format-2").glob(run)
    scenario = read_manifest(Directory(directory)).settings["scenario"]
    stored = pd.read_parquet(directory / "draws.parquet").fingerprint.to_numpy()
    assert are_among(evaluate("random-phases", scenario, draws=4).fingerprint, stored).all()


@pytest.mark.parametrize(
    ("run", "options"),
    [
        ("format-1/d2d", {"scenario": SIZES | RELEASED_MODEL, "draws": 9}),
        ("format-2/static", {"scenario": SIZES | RELEASED_MODEL, "draws": 4}),
        (
            "format-2/miso",
            {
                "scenario": {
                    "preset": "miso",
                    "num_antennas": 2,
                    "num_users": 2,
                    "num_elements": 4,
                },
                "draws": 4,
            },
        ),
        ("format-1/on-file", {"channels": DATA / "format-1/on-file.npz"}),
        ("format-2/on-file", {"channels": DATA / "format-1/on-file.npz"}),
    ],
)
def test_released_run_has_the_scenario_of_a_new_run_on_its_channels(run, options, tmp_path):
    evaluate("random-phases", name="new", out=tmp_path, **options)
    stored, new = load(DATA / run, tmp_path).records
    different_keys = {key for key, _ in stored.scenario_id ^ new.scenario_id}
    assert different_keys <= {"channels"}
    if "scenario" in options:
        assert np.array_equal(stored.draw_ids, new.draw_ids)


def test_released_evaluation_of_a_policy_is_repeated_in_its_directory(tmp_path):
    directory = shutil.copytree(DATA / "format-2/static-scored", tmp_path / "scored")
    evaluate(DATA / "format-2/static", draws=4, out=directory)
    assert len(load(DATA / "format-2/static", directory).records) == 1


def test_format_1_sweep_is_reported_under_each_algorithms_name():
    assert sorted(summary(load(DATA / "format-1/sweep")).method) == ["DDPG", "DQN"]


@pytest.mark.parametrize(
    ("run", "changes", "expected"),
    [
        ("format-2/online", {}, True),
        ("format-2/online", {"scenario.time.report_delay_slots": 0}, True),
        ("format-2/static", {}, False),
        ("format-2/static", {"scenario.knowledge.error_db": -10}, False),
        ("format-2/static", {"scenario.knowledge.error_db": -10, "env.allocation": "solver"}, True),
        ("format-2/miso", {"scenario.knowledge.ageing_correlation": 0.9}, True),
        ("format-2/miso", {"scenario.surface.phase_noise_kappa": 5}, False),
        ("format-1/joint", {"scenario.surface.phase_noise_kappa": 5}, True),
    ],
)
def test_incomparable_results_are_marked_outdated(run, changes, expected, tmp_path):
    manifest = read_edited_manifest(run, {"settings": changes}, tmp_path)
    assert manifest.content.get("outdated", False) is expected


def test_released_beams_keep_the_step_that_they_were_trained_on(tmp_path):
    changes = {"settings": {"env.irs_action": "beams", "scenario.surface.min_amplitude": 0.2}}
    manifest = read_edited_manifest("format-2/static", changes, tmp_path)
    assert manifest.settings["env"]["amplitude_slope"] is False


def test_migration_does_not_import_a_stored_system(tmp_path, monkeypatch):
    (tmp_path / "untrusted.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    changes = {"settings.scenario.system": "untrusted:System"}
    scenario = read_edited_manifest("format-2/static", changes, tmp_path).settings["scenario"]
    assert scenario["panel"]["tilt_deg"] == [0]
    with pytest.raises(IrslabError, match="damaged"):  # format 1 had no such systems
        read_edited_manifest("format-1/joint", changes, tmp_path)
    assert "untrusted" not in sys.modules


def test_partly_redacted_secret_is_dropped(tmp_path):
    changes = {"settings.resources.storage": "s3://SECRET@bucket"}
    manifest = read_edited_manifest("format-2/static", changes, tmp_path)
    assert manifest.settings["resources"]["storage"] is None


@pytest.mark.parametrize(
    ("run", "entry", "expected"),
    [
        ("static", {"num_elements": 4}, {"panel.rows": 1, "propagation.irs_exponent": 2.2}),
        ("static", {"preset": "d2d-dense"}, {"carrier_hz": 2e9, "panel.facing_deg": None}),
        ("static", {"preset": "d2d-paper"}, {"propagation.irs_exponent": 4}),
        ("static", {"time": {"slots": 5}}, {"time.fading_model": "markov"}),
        ("online", {"preset": "d2d-online"}, {"time.speed_m_per_s": 3, "knowledge.error_db": None}),
        ("miso", {"channel_model": "rician"}, {"panel.rows": 1, "propagation.element_gain": 2}),
        ("miso", {"preset": "miso-geometric"}, {"carrier_hz": 2e9, "panel.facing_deg": None}),
        ("miso", {"preset": "miso"}, {"propagation.irs_exponent": None}),
    ],
)
def test_mix_entry_keeps_its_released_channels(run, entry, expected):
    stored = read_json(f"format-2/{run}")["settings"]["scenario"]
    (migrated_entry,) = migrate_mix([entry], stored)
    scenario = load_scenario(migrate_scenario(stored, uses_files=False)).replace(**migrated_entry)
    assert flatten(scenario.dump()).items() >= expected.items()


def test_training_facts_are_migrated_alike_in_every_file():
    run = read_manifest(Directory(DATA / "format-2/static")).settings
    evaluation = read_manifest(Directory(DATA / "format-2/static-scored")).settings
    for facts in (evaluation["trained"], load_policy(DATA / "format-2/static").record.facts):
        assert (facts["scenario"], facts["mix"]) == (run["scenario"], run["mix"])
    assert run["mix"][1]["carrier_hz"] == 2e9


def test_released_best_file_gives_the_winners_settings():
    experiment = load_experiment(DATA / "format-2/search/best.yaml")
    winner = read_manifest(Directory(DATA / "format-2/search/runs/trial-0000"))
    values, unused_keys = flatten(experiment.dump()), {unused.key for unused in experiment.unused()}
    assert {k for k, v in flatten(winner.settings).items() if values[k] != v} <= unused_keys
    longer = load_experiment(DATA / "format-2/search/best.yaml", budget={"steps": 1000})
    assert longer.learner.anneal_steps == 1000


def test_released_best_file_keeps_a_schedule_that_no_default_gives(tmp_path):
    data = merge(
        read_yaml(DATA / "format-2/search/best.yaml"), {"defaults": 1, "budget.steps": 10**6}
    )
    (tmp_path / "best.yaml").write_bytes(yaml_bytes(data))
    assert load_experiment(tmp_path / "best.yaml").learner.anneal_steps == 600_000


@pytest.mark.parametrize("run", ["format-1/d2d", "format-1/miso"])
def test_format_1_best_file_gives_its_runs_settings(run, tmp_path):
    settings = read_json(run)["settings"]
    del settings["search"], settings["sweep"]  # that release wrote all the others
    (tmp_path / "best.yaml").write_bytes(yaml_bytes(settings))
    experiment = load_experiment(tmp_path / "best.yaml")
    assert experiment.dump() == read_manifest(Directory(DATA / run)).settings | {"labels": {}}


def test_defaults_key_in_a_users_file_names_the_upgrade_step(tmp_path):
    (tmp_path / "a.yaml").write_text("defaults: 1\nscenario: d2d\n")
    with pytest.raises(IrslabError, match=r"^defaults: this key was removed; delete it\."):
        load_experiment(tmp_path / "a.yaml")
