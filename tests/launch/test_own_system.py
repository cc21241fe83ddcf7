"""A third system, from outside the package, goes through every command."""

import ast
import re
import shutil
import sys

import pytest

from irslab.analysis import load, summary
from irslab.config import load_scenario
from irslab.config.evaluation import Evaluation
from irslab.config.experiment import load_experiment
from irslab.envs import parallel_env
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.evaluation.export import export_channels
from irslab.launch.single import train
from tests.launch.rig import REPOSITORY, SCRIPTS, Command

SCENARIO = "wiretap.yaml"


@pytest.fixture(scope="module")
def runs(project, embedded):
    for name in ("wiretap.py", SCENARIO, "wiretap-ddpg.yaml"):
        shutil.copy(REPOSITORY / "examples" / name, project.folder)
    train(load_experiment("wiretap-ddpg.yaml"), "runs/ddpg")
    evaluate("aligned", SCENARIO, out="runs/aligned")
    yield project.folder / "runs"
    del sys.modules["wiretap"]


def test_it_is_trained_and_ranked_by_its_own_score(runs):
    table = evaluate("runs/ddpg", SCENARIO)
    assert table.secrecy_se.mean() > 1.2 * table.untrained_score.mean()
    means = summary(load(runs)).set_index("method")["score"]
    assert means["DDPG"] == pytest.approx(table.secrecy_se.mean())
    assert means["aligned"] == pytest.approx(evaluate("aligned", SCENARIO).secrecy_se.mean())


def test_it_has_environments_rough_knowledge_and_channel_files(runs, project):
    env = parallel_env(SCENARIO)
    env.reset(seed=0)
    assert "secrecy_se" in env.step({"agent_0": env.action_space("agent_0").sample()})[4]["agent_0"]
    exact = evaluate("aligned", SCENARIO).secrecy_se
    rough = evaluate("aligned", load_scenario(SCENARIO, knowledge={"error_db": 10})).secrecy_se
    assert rough.mean() < 0.9 * exact.mean()
    export_channels("drawn.mat", Evaluation.of(SCENARIO))
    assert evaluate("aligned", SCENARIO, channels="drawn.mat").secrecy_se.equals(exact)


def test_its_runs_are_reported_where_its_code_is_not(runs, project, tmp_path):
    def irslab(*words):
        return Command([SCRIPTS / "irslab", *words], tmp_path, None, tmp_path / "log")

    assert "secrecy_se" in irslab("report", runs).wait()
    assert "aligned" in (runs / "report/report.html").read_text(encoding="utf-8")
    refusal = irslab("evaluate", "--method", runs / "ddpg", "--out", "again").wait(1)
    assert "would import wiretap:WiretapScenario" in refusal


def test_a_class_that_is_no_scenario_is_refused():
    with pytest.raises(IrslabError, match="no subclass of Scenario"):
        load_scenario(system="pathlib:Path")


def test_nothing_outside_a_systems_own_modules_asks_which_system_it_is():
    """Only the registry imports a system's modules, and no other code compares with its name."""
    for path in (REPOSITORY / "irslab").rglob("*.py"):
        place = path.relative_to(REPOSITORY).as_posix()
        if re.search("d2d|miso", place) or place.endswith(
            ("config/systems.py", "config/__init__.py")
        ):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import | ast.Compare | ast.MatchValue):
                assert not re.search(r"(?i)\b(d2d|miso)(\b|Scenario)", ast.unparse(node)), place


def test_it_runs_online_with_no_code_of_its_own(runs):
    def scenario(delay):
        return load_scenario(SCENARIO, time={"slots": 6, "report_delay_slots": delay})

    current, late = (evaluate("aligned", scenario(delay)).secrecy_se.mean() for delay in (0, 6))
    assert late < 0.98 * current
    env = parallel_env(scenario(1), history=2)
    env.reset(seed=0)
    observations = env.step({"agent_0": env.action_space("agent_0").sample()})[0]
    assert observations["agent_0"] in env.observation_space("agent_0")
