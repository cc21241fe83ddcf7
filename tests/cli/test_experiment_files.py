import math
import re
from pathlib import Path

import pytest

from irslab.config.experiment import Experiment, experiment_data, load_experiment
from irslab.config.jobs import plan
from irslab.errors import IrslabError

MANUAL = (Path(__file__).parents[2] / "docs/experiments.md").read_text(encoding="utf-8")
SWEEP = {
    "values": {"scenario.num_cus, scenario.num_pairs": [2, 3], "learner.lr": [1e-3, 2e-3]},
    "methods": ["no-irs", "dqn"],
    "seeds": [0, 1],
}


@pytest.fixture
def write(tmp_path):
    def write(text, name="experiment.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text", re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL), ids=lambda text: text[:20]
)
def test_each_example_in_the_manual_plans_runs(text, write):
    assert plan(experiment_data(write(text), full="full:" in text))[1]


def test_the_manual_lists_every_section():
    assert [key for key in Experiment.model_fields if f"`{key}`" not in MANUAL] == []


def test_dotted_keys_and_empty_sections_change_nothing(write):
    typed = "scenario: miso\nscenario.power_db: 0\nlearner.lr: 1e-2\nenv:\n  # slots: 4\nbudget:\n"
    clean = {"scenario": {"preset": "miso", "power_db": 0}, "learner": {"lr": 0.01}}
    assert load_experiment(write(typed)) == load_experiment(clean)


def test_named_files_are_found_beside_the_experiment(write, tmp_path):
    write("preset: miso\nnum_users: 3", "cell.yaml")
    experiment = load_experiment(write("scenario: cell.yaml\nchannels: {train: train.mat}"))
    assert experiment.scenario.num_users == 3
    assert experiment.channels.train == str(tmp_path.resolve() / "train.mat")


def test_the_budget_ends_at_the_first_limit():
    def limits(**budget):
        experiment = load_experiment(learner={"anneal_steps": 700}, budget=budget)
        return experiment.step_limit, experiment.time_limit_s

    assert limits() == (700, math.inf)
    assert limits(minutes=2) == (math.inf, 120)
    assert limits(steps=5, minutes=2) == (5, 120)


def test_full_changes_only_what_it_names():
    data = {"sweep": SWEEP, "full": {"budget.steps": 9, "sweep": {"seeds": [5]}}}
    quick, full = (plan(experiment_data(data, each))[0] for each in (False, True))
    assert (quick.budget.steps, quick.sweep.seeds) == (None, (0, 1))
    assert (full.budget.steps, full.sweep.seeds, full.sweep.values) == (9, (5,), SWEEP["values"])


def test_a_sweep_runs_a_learner_at_each_point_and_seed_and_a_solver_once_a_scenario():
    jobs = plan({"sweep": SWEEP})[1]
    solved = [job.experiment.scenario for job in jobs if job.solver]
    assert [(each.num_cus, each.num_pairs) for each in solved] == [(2, 2), (3, 3)]
    learned = [job.experiment for job in jobs if not job.solver]
    assert [(each.scenario.num_pairs, each.learner.lr, each.seed) for each in learned] == [
        (size, lr, seed) for size in (2, 3) for lr in (1e-3, 2e-3) for seed in (0, 1)
    ]
    assert {(each.name, each.env.actions) for each in learned} == {("DQN", "discrete")}
    assert len({job.folder for job in jobs}) == len(jobs)


def test_a_sweep_that_grows_keeps_its_folders():
    def folders(powers, methods):
        sweep = {"values": {"scenario.cu_power_dbm": powers}, "methods": methods}
        return {job.folder for job in plan({"sweep": sweep})[1]}

    assert folders([20], ["ddpg"]) < folders([10, 20.0], ["joint", "ddpg"])


def test_a_search_may_vary_settings_that_are_valid_only_together():
    space = {"env.irs_action": {"choice": ["elements"]}, "env.observation": {"choice": ["state"]}}
    data = {"scenario": {"preset": "miso"}, "env": {"allocation": "agents"}}
    jobs = plan(data | {"search": {"space": space}})[1]
    assert {job.experiment.env.irs_action for job in jobs} == {"elements"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lerner: {}", "lerner: unknown key; did you mean 'learner'"),
        ("steps: 5", "steps: unknown key; it belongs under 'budget:'"),
        ("seed:", "seed: has no value"),
        ("learner: dqn", "learner: input should be indented lines"),
        ("learner: {algorithm: a2c}", "learner.algorithm: unknown value 'a2c'"),
        ("scenario: {num_users: 3}", "scenario.num_users: .*write 'preset: miso'"),
        ("env: {actions: discrete}", "env.actions: ddpg cannot take discrete"),
        ("mix: [{num_pairs: 0}]", "mix: num_pairs: "),
        ("protocol: per-channel search\nscenario: {fading: independent}", "needs fixed layouts"),
        ("sweep: {values: {scenario.num_cus: [2, -1]}}", "sweep, method DDPG: scenario.num_cus: "),
        ("sweep: {values: {seed: [1, 2]}}", "sweep.values: list training seeds under sweep.seeds"),
        ("sweep: {methods: [joint, joint]}", "two methods are called 'joint'"),
        ("sweep: {methods: [{solver: joint}]}", "has no 'name'"),
        ("sweep: {methods: [{name: J, solver: joint, effort: 0}]}", "method J: effort: "),
        (
            f"sweep: {{values: {{scenario.num_cus: &x {list(range(1, 102))}, env.slots: *x}}}}",
            "10,201 combinations",
        ),
        ("search: {space: {scenario.num_cus: {choice: [1]}}}", "only learner and env settings"),
        ("search: {space: {learner.lr: {uniform: [0.1, 0.01]}}}", "give the lower end first"),
        ("search: {space: {learner.lr: {uniform: [0.1, 2]}}}", "search.space: learner.lr: "),
        ("search: {space: {learner.batch_size: {uniform: [8, 64]}}}", "only whole numbers"),
        (
            "scenario: miso\nsearch: {space: {env.irs_action: {choice: [beams, elements]}, "
            "env.observation: {choice: [state, local]}, env.allocation: {choice: [agents]}}}",
            "search.space: env.irs_action: ",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_anywhere_in_a_study_is_found_when_it_is_planned(text, message, write):
    with pytest.raises(IrslabError, match=message):
        plan(experiment_data(write(text)))
