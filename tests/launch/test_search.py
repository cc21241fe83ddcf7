"""A search: who is stopped, who wins, and that an interruption changes neither."""

import json
import os
import shutil
import signal
import statistics
import sys

import pytest

from irslab.config.experiment import load_experiment
from irslab.config.study import Range
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.launch.proposals import propose
from irslab.launch.single import train
from irslab.launch.study import tune
from tests.launch.logs import forward_logs
from tests.launch.rig import STEPS, assert_same_results, contents, table, tiny_data, wait_for

SCORE = "best_validation_score"
TRIALS = 8


def search_data(trials=TRIALS, **changes):
    space = {
        "learner.lr": {"log_uniform": [1e-3, 1e-1]},
        "learner.hidden": {"choice": [[4], [8], [4, 4], [8, 8]]},
        "env.irs_action": {"choice": ["beams", "elements"]},
    }
    search = {"trials": trials, "space": space}
    return tiny_data(search=search, resources={"concurrent_trials": 1}, **changes)


@pytest.fixture(scope="module")
def searched(project, embedded):
    tune(search_data(), project.root / "searched")
    return project.root / "searched"


def test_asha_stops_the_trials_below_the_median_and_no_others(searched):
    rungs = {STEPS // 4: [], STEPS // 2: []}
    trials = table(searched / "trials.parquet")
    assert list(trials.trial) == list(range(TRIALS))
    for trial in trials.itertuples():
        curve = table(searched / f"runs/trial-{trial.trial:04d}/curve.parquet").set_index("steps")
        end = STEPS
        for steps, earlier in rungs.items():
            is_weak = bool(earlier) and curve[SCORE][steps] < statistics.median(earlier)
            earlier.append(curve[SCORE][steps])
            if is_weak:
                end = steps
                break
        assert trial.steps == curve.index[-1] == end
    assert trials.steps.min() < STEPS


def test_only_the_winner_is_tested_and_the_folder_evaluates_as_it(searched):
    trials = table(searched / "trials.parquet")
    winner = searched / f"runs/trial-{trials[SCORE].idxmax():04d}"
    assert list(searched.rglob("draws.parquet")) == [winner / "draws.parquet"]
    assert not list(searched.rglob("checkpoint.pt"))
    scores = evaluate(searched, draws=8).served_se
    assert list(scores) == list(table(winner / "draws.parquet").served_se)
    assert load_experiment(searched / "best.yaml").search is None


def test_a_finished_search_names_its_winner_and_changes_nothing(searched):
    before, lines = contents(searched), []
    with forward_logs(lines.append):
        tune(search_data(), searched)
    assert lines[-1].startswith("Best on validation")
    assert contents(searched) == before


def test_a_search_refuses_another_budget_untouched(searched):
    before = contents(searched)
    with pytest.raises(IrslabError, match=r"other settings \(budget.steps"):
        tune(search_data(budget={"steps": 2 * STEPS}), searched)
    assert contents(searched) == before


def test_other_commands_cannot_overwrite_a_trial(searched, tmp_path):
    (winner,) = (path.parent for path in searched.rglob("draws.parquet"))
    before = contents(searched)
    experiment = load_experiment(searched / "best.yaml", budget={"steps": 2 * STEPS})
    for directory in (winner, searched / f"runs/trial-{TRIALS:04d}"):
        with pytest.raises(IrslabError, match=f"belongs to {searched};"):
            train(experiment, directory)
        with pytest.raises(IrslabError, match=f"belongs to {searched};"):
            evaluate("no-irs", draws=2, out=directory)
    assert contents(searched) == before
    with pytest.raises(IrslabError, match="holds a run of a search or a sweep"):
        train(experiment, shutil.copytree(winner, tmp_path / "copy"))


def test_search_keeps_a_users_evaluations_among_its_runs(searched, tmp_path):
    directory = shutil.copytree(searched, tmp_path / "copy")
    for name in ("baseline", "baseline-7", "trial-0001/baseline"):
        evaluate("no-irs", draws=2, out=directory / "runs" / name)
    before = contents(directory)
    tune(search_data(), directory)
    assert contents(directory) == before


@pytest.mark.parametrize("key", ["learner.algorithm", "learner.lr"])
def test_stored_trial_outside_the_search_space_is_rejected(key, searched, project, tmp_path):
    (project.folder / "untrusted.py").touch()
    path = shutil.copytree(searched, tmp_path / "copy") / "runs/trial-0001/run.json"
    manifest = json.loads(path.read_text())
    manifest["point"][key] = "untrusted:Algorithm"
    path.write_text(json.dumps(manifest))
    with pytest.raises(IrslabError, match="trial-0001 is not a trial of this search"):
        tune(search_data(), tmp_path / "copy")
    assert "untrusted" not in sys.modules


def test_proposals_follow_the_seed_and_learn_from_scores():
    space = {"learner.lr": Range(uniform=(0, 1))}
    scored = [({"learner.lr": lr / 20}, -abs(lr - 16)) for lr in range(20)]
    points = [propose(space, scored, 0, number)["learner.lr"] for number in range(20, 30)]
    assert len(set(points)) == len(points)
    assert all(0.6 < point < 1 for point in points)
    assert propose(space, scored, 1, 20) != {"learner.lr": points[0]}


def test_an_interrupted_and_extended_search_equals_an_unbroken_one(project, searched):
    out = project.root / "interrupted"
    command = ("irslab", "tune", project.write("search.yaml", search_data()), "--out", out)
    trials = table(searched / "trials.parquet")
    first_stopped = trials.trial[trials.steps < STEPS].min()

    # Ctrl-C past both rungs of the first trial, whose figures there must count for later ones.
    project.set_trap(out / "runs/trial-0000", calls=90)
    driver = project.start(*command, "--trials", 2)
    project.caught(driver.has_ended)
    driver.note_family()
    os.killpg(driver.process.pid, signal.SIGINT)
    project.release()
    output = driver.wait(130)
    assert "interrupted" in output.splitlines()[-1]
    assert "Traceback" not in output
    wait_for(lambda: not driver.survivors(), "Ray's processes ended")

    # A kill in a trial that only the memory of those before it can stop.
    project.set_trap(out / f"runs/trial-{first_stopped:04d}", calls=1, in_write=True)
    driver = project.start(*command)
    project.caught(driver.has_ended)
    before = contents(out)
    with pytest.raises(IrslabError, match="in use"):
        tune(search_data(), out)
    assert contents(out) == before
    driver.note_family()
    driver.process.kill()
    wait_for(lambda: not driver.survivors(), "Ray's processes ended")
    project.release()

    tune(search_data(), out)
    assert_same_results(out, searched)


def test_a_failed_trial_fails_the_search_but_the_others_have_a_winner(project, searched):
    out = shutil.copytree(searched, project.root / "failing")
    (out / f"runs/trial-{TRIALS:04d}").mkdir()
    (out / f"runs/trial-{TRIALS:04d}/checkpoint.pt").write_text("a stranger's")
    handler, lines = signal.getsignal(signal.SIGINT), []
    with (
        pytest.raises(IrslabError, match=f"1 of the runs failed; trial-{TRIALS:04d}: .* unknown"),
        forward_logs(lines.append),
    ):
        tune(search_data(TRIALS + 2), out)
    trials = table(out / "trials.parquet")
    assert list(trials.trial) == [*range(TRIALS), TRIALS + 1]
    assert f"done, best {trials[SCORE].max():.1f};" in lines[-2]
    assert lines[-1].startswith(f"Best on validation, at {trials[SCORE].max():.1f}")
    assert signal.getsignal(signal.SIGINT) is handler
