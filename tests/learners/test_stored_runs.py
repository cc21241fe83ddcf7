"""A figure's directory opens whole, and the stored experiments are valid."""

import shutil

import pytest
import torch

from irslab.analysis.report import write_report
from irslab.cli.main import main
from irslab.config import reproduction
from irslab.config.experiment import experiment_data, load_experiment, overlay
from irslab.config.files import yaml_bytes
from irslab.config.jobs import plan
from irslab.envs.wrappers import build_wrapper
from irslab.launch.preflight import memory_bytes

pytestmark = pytest.mark.slow


def test_a_figure_is_rebuilt_from_its_folder_alone(tmp_path, monkeypatch):
    sweep = {"methods": ["dqn", "scheme-2"], "values": {"scenario.num_cus": [2, 3]}, "seeds": [0]}
    tiny = {"sweep": sweep, "budget": {"steps": 512}, "test_draws": 4, "validation_draws": 4}
    tiny |= {"env": {"slots": 2, "irs_steps": 1}}
    file, out = tmp_path / "d2d-5.yaml", tmp_path / "out"
    file.write_bytes(yaml_bytes(overlay(experiment_data(reproduction.FIGURES["d2d-5"]), tiny)))
    monkeypatch.setitem(reproduction.FIGURES, "d2d-5", file)
    main(["reproduce", "d2d-5", "--preset", "d2d-paper", "--out", str(out)])

    study, jobs = plan(experiment_data(out / "experiment.yaml"))
    assert study.scenario.noise_dbm_per_hz == -144
    assert {each.folder for job in jobs for each in (job, *job.tests)} == {
        run.name for run in (out / "runs").iterdir()
    }
    write_report(shutil.copytree(out, tmp_path / "copy"), tmp_path / "again")
    assert (tmp_path / "again/d2d-5.png").read_bytes() == (out / "report/d2d-5.png").read_bytes()


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("figure", reproduction.FIGURES)
def test_each_figure_plots_what_it_sweeps_and_names_its_budget(figure, full):
    study, jobs = plan(reproduction.figure_experiment(figure, full))
    assert study.budget.label == ("full" if full else "quick")
    (drawn,) = study.figures
    assert {drawn.x, *drawn.group} - {None} <= set(jobs[0].point)


def test_the_default_run_is_a_laptops_work():
    experiment = load_experiment()
    spec = build_wrapper(experiment.scenario, experiment.env).spec
    assert experiment.step_limit * experiment.learner.updates_per_step < 20_000
    assert memory_bytes(experiment, spec) < 2**29
    assert torch.device(experiment.resources.device).type == "cpu"
