"""What a learned figure is compared with, what it may know, and that finished work stays."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from irslab.analysis import gains, load, summary, trials
from irslab.analysis.report import write_report
from irslab.cli.main import main
from irslab.config import reproduction
from irslab.config.d2d import D2DScenario
from irslab.config.env import EnvSettings
from irslab.config.evaluation import Evaluation
from irslab.config.experiment import load_experiment
from irslab.config.files import yaml_bytes
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.evaluation.constant import ConstantAction, find_best_constant
from irslab.evaluation.draw_set import DrawSet
from irslab.evaluation.export import export_channels
from irslab.launch.single import train
from irslab.launch.study import tune
from irslab.learners.trainer import Limits
from irslab.rllib_configs import algorithm_config
from irslab.storage.directory import NEXT
from irslab.storage.disk import Disk
from tests.launch.logs import forward_logs
from tests.launch.rig import STEPS, TINY, assert_same_results, contents, table, tiny, tiny_data

pytestmark = pytest.mark.usefixtures("embedded")


def plain(**changes):
    """The tiny experiment with no plug-in, and schedules that follow its budget."""
    data = tiny_data(**{"env.reward": "served", "budget.steps": 256} | changes)
    del data["learner"]["anneal_steps"]
    return data


def finished(folder):
    return {name: each for name, each in contents(folder).items() if NEXT not in name}


def interrupt_at(text):
    def interrupt(line):
        if text in line:
            raise KeyboardInterrupt

    return interrupt


def test_the_search_for_a_constant_beats_a_good_one_that_was_found_otherwise():
    settings, test = EnvSettings(allocation="solver"), DrawSet(D2DScenario(), 100)
    found, _ = find_best_constant(settings, DrawSet(D2DScenario(), 128, purpose="validation"))
    assert test.compute_mean_score(found) > test.compute_mean_score(
        ConstantAction(settings, (0.25, 0.25, 0.5, 0.5))
    )


def test_a_policy_that_never_learned_says_so_beside_its_constant(project, tmp_path, capsys):
    file = project.write("idle.yaml", plain(learner={"warmup_steps": 10_000}))
    main(["train", file, "--out", str(tmp_path / "run")])
    main(["evaluate", "--method", str(tmp_path / "run"), "--out", str(tmp_path / "again")])
    printed = capsys.readouterr().out
    assert printed.split("Finished")[1].count("never beat its start") == 3
    assert printed.split("Finished")[1].count("best constant action") == 3
    draws = pd.read_parquet(tmp_path / "run/draws.parquet")
    assert set(draws.best_step) == {0}
    (row,) = gains(load(tmp_path / "run")).itertuples()
    assert row.gain == pytest.approx((draws.served_se - draws.constant_score).mean())
    assert row.gain < 0
    for each in write_report(tmp_path, tmp_path / "report").tables:
        assert not each.endswith(".md") or "never beat its start" in Path(each).read_text()


@pytest.mark.parametrize("protocol", ["per-channel search", "policy"])
def test_training_on_the_one_test_channel_knows_only_its_estimate(protocol, tmp_path):
    scenario = {"layouts": "fixed", "fading": "fixed", "knowledge": {"error_db": 100}}
    experiment = load_experiment(plain(scenario=scenario, protocol=protocol, test_draws=1))
    env = algorithm_config(experiment).build_algo().env_runner.env
    test = DrawSet(experiment.scenario, 1).open_stream().take()
    truths = []
    for _ in range(50):
        env.reset()
        assert (env.draws.known.tx_rx == test.known.tx_rx).all()
        truths.append(env.draws.true.tx_rx / test.true.tx_rx)
    turns = np.concatenate(truths) / abs(np.concatenate(truths))
    assert abs(turns.mean()) < 0.1  # rewards say nothing of the true channel
    train(experiment, tmp_path)
    label = "per-channel policy" if protocol == "policy" else protocol
    assert set(pd.read_parquet(tmp_path / "draws.parquet").protocol) == {label}
    assert set(evaluate(tmp_path, draws=1).protocol) == {"per-channel policy"}


def test_a_blind_per_channel_search_does_not_beat_joint(tmp_path):
    lead = []
    for channel in range(6):
        scenario = {"preset": "miso", "num_antennas": 2, "num_users": 2, "num_elements": 8}
        scenario |= {"fixed_seed": channel, "knowledge": {"error_db": 100}}
        data = plain(protocol="per-channel search", test_draws=1, env={"preset": "miso-paper"})
        experiment = load_experiment(data | {"scenario": scenario}, learner={"exploration": 1})
        train(experiment, tmp_path / str(channel))
        found = pd.read_parquet(tmp_path / f"{channel}/draws.parquet").sum_se[0]
        lead.append(found - evaluate("joint", experiment.scenario, draws=20).sum_se.mean())
    assert np.mean(lead) < 1


def test_training_draws_are_left_out_of_tests_by_their_content(tmp_path):
    scenario, file, run = TINY["scenario"], tmp_path / "a.npz", tmp_path / "run"
    export_channels(file, Evaluation.of(scenario, draws=40, seed=3))
    train(load_experiment(plain(channels={"train": str(file)})), run)
    np.savez(tmp_path / "b.npz", **{k: v[::-1].astype(complex) for k, v in np.load(file).items()})
    assert evaluate(run, channels=file, out=tmp_path / "again").draw.tolist() == [36, 37, 38, 39]
    assert evaluate(run, channels=tmp_path / "b.npz").draw.tolist() == [0, 1, 2, 3]
    assert evaluate(run, scenario, seed=3, draws=41).draw.tolist() == [36, 37, 38, 39, 40]
    with pytest.raises(IrslabError, match="trained or chosen on all 9"):
        evaluate(run, scenario, seed=3, draws=9)
    with pytest.raises(IrslabError, match="trained on channel files"):
        evaluate(run)
    evaluate("no-irs", channels=file, out=tmp_path / "solver")
    assert summary(load(run, tmp_path / "solver")).share.notna().all()


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({"budget.steps": 384}, ["trained for 256 steps", "trained for 384 steps"]),
        ({"scenario.num_elements": 9}, ["trained at N = 8", "trained at N = 9"]),
        ({}, None),
    ],
)
def test_policies_are_pooled_only_if_they_trained_alike(changes, names, tmp_path):
    for seed, own in enumerate([{}, changes]):
        train(load_experiment(plain(seed=seed, **own)), tmp_path / str(seed))
        file = shutil.copy(
            tmp_path / f"{seed}/policy.safetensors", tmp_path / f"{seed}.safetensors"
        )
        evaluate(file, TINY["scenario"], draws=4, out=tmp_path / f"scored/{seed}")
    rows = summary(load(tmp_path / "scored"))
    assert rows.method.tolist() == ([f"tiny ({name})" for name in names] if names else ["tiny"])
    assert rows.seeds.sum() == 2


def test_schedules_end_with_the_budget():
    assert load_experiment(budget={"steps": 5000}).learner.anneal_steps == 5000
    assert tiny(budget={"steps": 64}).learner.anneal_steps == STEPS  # as it was typed
    for budget, limit_s in (({"steps": 128}, np.inf), ({"minutes": 1e-9}, 6e-8)):
        data = plain(learner={"actor_warmup_updates": 0}) | {"budget": budget}
        algorithm = algorithm_config(load_experiment(data)).build_algo()
        algorithm.limits = Limits(seconds=limit_s)
        algorithm.train()
        settings, optimiser = algorithm.config.settings, algorithm.learner.optimisers["policy"]
        assert optimiser.param_groups[0]["lr"] == pytest.approx(
            settings.lr * settings.final_lr_share
        )


def test_a_short_search_stops_weak_trials_and_keeps_an_edited_best_file(tmp_path):
    space = {
        "learner.warmup_steps": {"choice": [0, 10_000]},
        "learner.hidden": {"choice": [[4], [8], [4, 4], [8, 8]]},
    }
    data = plain(search={"trials": 6, "space": space}, resources={"concurrent_trials": 1})
    del data["learner"]["steps_per_iteration"]
    tune(data, tmp_path)
    ended = table(tmp_path / "trials.parquet")
    assert ended.steps.min() < 256 == ended.steps.max()
    ranked = trials(load(tmp_path))
    assert ranked.note[ranked["learner.warmup_steps"] > 0].eq("never beat its start").all()
    assert (ended.best_step == 0).sum() == ranked.note.notna().sum() > 0
    assert ranked.constant.tolist() == pytest.approx(ended.constant_validation_score.tolist())
    assert load_experiment(tmp_path / "best.yaml", budget={"steps": 64}).learner.anneal_steps == 64
    edited = (tmp_path / "best.yaml").read_text() + "# mine\n"
    (tmp_path / "best.yaml").write_text(edited)
    tune(data, tmp_path)
    assert (tmp_path / "best.yaml").read_text() == edited


def test_a_sweep_keeps_its_runs_until_longer_ones_exist_and_joins_other_runs(project, tmp_path):
    data, out = plain(sweep={"methods": ["ddpg", "no-irs"], "seeds": [0, 1]}), tmp_path / "sweep"
    file = project.write("sweep.yaml", data | {"budget": {"steps": 256, "label": "full"}})
    main(["tune", file, "--out", str(out), "--seed", "5"])
    before = finished(out / "runs")
    assert load(out).runs.seed.dropna().tolist() == [5]
    longer = plain(sweep={"methods": ["ddpg", "no-irs"], "seeds": [5]}, **{"budget.steps": 10**6})
    with pytest.raises(KeyboardInterrupt), forward_logs(interrupt_at(" 128 steps")):
        tune(longer, out)
    assert finished(out / "runs") == before

    tune(longer | {"budget": {"steps": 128, "label": "quick"}}, out)
    assert {run.budget_label for run in load(out).records} == {"full", None}
    evaluate("random", TINY["scenario"], draws=8, out=tmp_path / "other")
    (rows,) = write_report([out, tmp_path / "other"], tmp_path / "report").summaries.values()
    assert sorted(rows.method) == ["DDPG", "no-irs", "random"]
    assert rows.set_index("method").share["random"] < 0.95


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_a_finished_run_stays_until_a_longer_one_exists(has_checkpoint, unbroken, tmp_path):
    train(tiny(budget={"steps": 256}), tmp_path)
    if not has_checkpoint:
        (tmp_path / "checkpoint.pt").unlink()
    before = contents(tmp_path)
    with (
        pytest.raises(KeyboardInterrupt),
        forward_logs(interrupt_at("512 steps" if has_checkpoint else "step 0")),
    ):
        train(tiny(), tmp_path)
    assert finished(tmp_path) == before
    assert len(load(tmp_path).records) == 1
    train(tiny(), tmp_path)
    assert_same_results(tmp_path, unbroken())


def test_a_move_that_was_cut_short_is_completed(unbroken, tmp_path):
    train(tiny(budget={"steps": 256}), tmp_path)
    shutil.copytree(unbroken(), tmp_path / NEXT, ignore=shutil.ignore_patterns(".lock"))
    for name in ("run.json", "curve.parquet"):
        (tmp_path / NEXT / name).replace(tmp_path / name)
    train(tiny(), tmp_path)
    assert_same_results(tmp_path, unbroken())


def test_a_run_that_is_ended_early_says_how_long_it_trained(tmp_path):
    with pytest.raises(KeyboardInterrupt), forward_logs(interrupt_at("512 steps")):
        train(tiny(), tmp_path)
    train(tiny(budget={"steps": 100}), tmp_path)
    assert load(tmp_path).runs["trained.steps"].tolist() == [512]


def test_an_edited_plugin_is_run_again_or_refused(project, tmp_path):
    def write(solver, scale):
        (project.folder / "choice.py").write_text(f"NAME = {solver!r}\nSCALE = {scale}")

    (project.folder / "edited.py").write_text(
        "from choice import NAME, SCALE\nfrom irslab.solvers.d2d import SOLVERS\n"
        "def solve(*given):\n    return SOLVERS[NAME](*given)\n"
        "def pay(outcome, scenario):\n    return SCALE * outcome.served.d2d\n"
    )
    sweep, learner = (
        plain(sweep={"methods": ["edited:solve", "scheme-2"]}),
        plain(**{"env.reward": "edited:pay"}),
    )
    write("random", 1)
    tune(sweep, tmp_path / "sweep")
    train(load_experiment(learner), tmp_path / "run")
    write("no-irs", 20)
    lines = []
    with forward_logs(lines.append):
        tune(sweep, tmp_path / "sweep")
    assert "Found 1 of 2 runs already there" in lines
    wanted = evaluate("no-irs", TINY["scenario"], draws=8).served_se.mean()
    assert summary(load(tmp_path / "sweep")).score[0] == pytest.approx(wanted)
    with pytest.raises(IrslabError, match="edited:pay has been edited"):
        train(load_experiment(learner), tmp_path / "run")


def test_reproduce_keeps_an_edited_experiment_and_a_users_files(tmp_path, monkeypatch, capsys):
    file, out = tmp_path / "figure.yaml", tmp_path / "out"
    file.write_bytes(yaml_bytes(plain(sweep={"methods": ["no-irs"]})))
    monkeypatch.setitem(reproduction.FIGURES, "d2d-5", file)
    out.mkdir()
    (out / ".thesis.pdf.part").write_text("mine")
    main(["reproduce", "d2d-5", "--out", str(out)])
    edited = (out / "experiment.yaml").read_text().replace("no-irs", "joint")
    (out / "experiment.yaml").write_text(edited)
    main(["reproduce", "d2d-5", "--out", str(out)])
    assert (out / "experiment.yaml").read_text() == edited
    assert "Kept your experiment.yaml" in capsys.readouterr().out
    assert (out / ".thesis.pdf.part").read_text() == "mine"


@pytest.mark.parametrize("faults", [1, 99])
def test_a_fault_of_the_store_is_retried_and_is_no_damage(faults, unbroken, tmp_path, monkeypatch):
    train(tiny(budget={"steps": 256}), tmp_path)
    left = [OSError("HTTP 503: Slow Down")] * faults

    def flaky(disk, path, usual=Disk.open):
        if path.endswith("checkpoint.pt") and left:
            raise left.pop()
        return usual(disk, path)

    monkeypatch.setattr(Disk, "open", flaky)
    monkeypatch.setattr("irslab.storage.faults.RETRY_WAITS_S", (0, 0))
    if faults > 1:
        with pytest.raises(OSError, match=r"cannot read .*checkpoint\.pt just now.*503"):
            train(tiny(), tmp_path)
        left.clear()
    train(tiny(), tmp_path)
    assert_same_results(tmp_path, unbroken())


@pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
def test_a_cut_checkpoint_is_one_line(share, unbroken, tmp_path):
    out = shutil.copytree(unbroken(), tmp_path / "run")
    os.truncate(out / "checkpoint.pt", int(share * (out / "checkpoint.pt").stat().st_size))
    with pytest.raises(IrslabError, match=r"checkpoint\.pt is damaged"):
        train(tiny(budget={"steps": 2 * STEPS}), out)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner.batch_size": 10**8}, "GiB of memory.*batch_size"),
        (
            {"learner.critic_hidden": [16384] * 6, "learner.policies": "independent"},
            "GiB of memory",
        ),
        ({"env.reward": "plugins:team_total"}, r"returned the shape \(3,\), not \(3, 3\)"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_starts(changes, message, tmp_path):
    with pytest.raises(IrslabError, match=message):
        train(tiny(**changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()
