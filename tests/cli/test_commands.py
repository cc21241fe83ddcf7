import inspect
import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from irslab.cli import commands
from irslab.cli.main import COMMANDS, main
from irslab.config.experiment import load_experiment
from irslab.evaluation import TrainedPolicy

pytestmark = pytest.mark.usefixtures("short_search")

MANUAL = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")


@pytest.fixture
def irslab(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        main(shlex.split(line))
        return capsys.readouterr().out

    return run


def write_policy(file, **changes):
    policy = TrainedPolicy(load_experiment(**changes), {}).build_untrained()
    Path(file).write_bytes(policy.to_bytes())


@pytest.mark.parametrize(
    ("scenario", "column", "caption"),
    [("d2d", "served_se", "Served spectral efficiency"), ("miso", "sum_se", "Sum rate")],
)
def test_the_summary_names_the_score_and_its_interval(scenario, column, caption, irslab):
    printed = irslab(f"evaluate --method random-phases --scenario {scenario} --draws 9 --out out")
    *_, title, header, row = printed.splitlines()
    assert title == f"{caption} (bit/s/Hz)"
    assert " ".join(header.split()) == "method mean 95% interval ms a decision ms alone seeds draws"
    _, mean, low, _, high, *_ = row.split()
    assert mean == f"{pd.read_parquet('out/draws.parquet')[column].mean():.2f}"
    assert float(low) < float(mean) < float(high)


def test_the_summary_has_no_empty_column_and_no_other_run(irslab):
    irslab("evaluate --method no-irs --scenario miso --draws 1 --out out/below")
    printed = irslab("evaluate --method random --draws 1 --out out")
    assert "interval" not in printed
    assert "no-irs" not in printed


def test_a_weighted_scenario_takes_its_other_sizes_from_a_file_with_other_axes(irslab):
    Path("cell.yaml").write_text("preset: miso\npower_db: 0\nuser_weights: [0.4, 0.2, 0.2, 0.2]")
    rng = np.random.default_rng(0)
    np.savez("theirs.npz", H=rng.normal(size=(6, 5, 3)), G=rng.normal(size=(4, 6, 3)))
    irslab(
        "evaluate --method wmmse --scenario cell.yaml --channels theirs.npz --name WMMSE "
        "--arrays bs_irs=H:N,M,S irs_user=G:K,N,S --out out"
    )
    beamformer = np.load("out/decisions.npz")["beamformer"]
    assert beamformer.shape == (3, 5, 4)
    assert (abs(beamformer) ** 2).sum((1, 2)) == pytest.approx(1, rel=1e-5)
    assert set(pd.read_parquet("out/draws.parquet")["method"]) == {"WMMSE"}


def test_check_reads_an_exported_file_as_it_does_the_scenario(irslab):
    irslab("export cell.mat --scenario d2d-paper --draws 100")
    printed = irslab("check --scenario d2d-paper")
    assert "The IRS does next to nothing here" in printed
    notice, rest = irslab("check --scenario d2d-paper --channels cell.mat").split("\n", 1)
    assert "takes the place of the scenario's" in notice and "propagation" in notice
    assert rest == printed
    assert "The users depend on the IRS" in irslab("check --scenario miso")


def test_report_compares_a_policy_with_a_solver(irslab):
    write_policy("mine.safetensors", name="Mine")
    irslab("evaluate --method mine.safetensors --draws 5 --out results/mine")
    irslab("evaluate --method no-irs --draws 5 --out results/no-irs")
    printed = irslab("report results")
    for part in ("(bit/s/Hz)", "95% interval", "of best solver", "untrained", "Mine", "no-irs"):
        assert part in printed
    paths = re.findall(r"^(?:Figure|Report): (.*)", printed, re.MULTILINE)
    assert {Path(path).suffix for path in paths if Path(path).is_file()} == {".png", ".html"}


def test_cli_output_replaces_control_characters(irslab):
    write_policy("theirs.safetensors", name="a\x1b[2Jb")
    assert "a [2Jb" in irslab("evaluate --method theirs.safetensors --draws 1 --out out")
    Path("cell.yaml").write_text('"a\\e[2Jb": 1')
    with pytest.raises(SystemExit, match=r"a \[2Jb: unknown key"):
        irslab("check --scenario cell.yaml")


def test_a_name_that_the_terminal_cannot_show_is_escaped(irslab, monkeypatch):
    shown = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown, "ascii"))
    irslab("evaluate --method no-irs --name Zoë --draws 1 --out out")
    assert rb"Zo\xeb" in shown.getvalue()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method jiont", "method: 'jiont' .*did you mean 'joint'"),
        ("--method wmmse", "method: 'wmmse' is a miso solver"),
        ("--method ddpg", "method: 'ddpg' is a learner"),
        ("--method runs/none", "contains no trained policy"),
        ("--method nowhere:method", "cannot import nowhere:method"),
        ("--method no-irs --effort 2", "effort: no-irs has no such setting"),
        ("--method no-irs --device abacus", "device: cannot use 'abacus'"),
        ("--method no-irs --channels none.npz", "none.npz: No such file"),
        ("--method no-irs --channels two.npz --draws 3", "draws: two.npz holds only 2"),
        ("--method no-irs --channels two.npz --scenario miso", "channels are of the d2d system"),
    ],
)
def test_evaluate_refuses_before_it_makes_a_folder(options, message, irslab):
    irslab("export two.npz --draws 2")
    with pytest.raises(SystemExit, match=message):
        irslab(f"evaluate {options} --out out")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "text", "start"),
    [
        ("train in.yaml --out out", "learner: {lr: fast}", "learner.lr: "),
        ("train --steps 0 --out out", "", "budget.steps: "),
        ("tune in.yaml --out out", "sweep: {values: {env.slots: [0]}}", "sweep, method DDPG: env"),
        ("tune in.yaml --trials 2 --out out", "seed: 1", "trials: "),
        (
            "evaluate --method joint --scenario in.yaml --out out",
            "power_db: 0",
            "scenario.power_db",
        ),
        ("evaluate --method joint --draws 0 --out out", "", "draws: "),
        ("check --arrays bs_irs=H", "", "arrays: "),
        ("export out.npz --scenario d2", "", "scenario: "),
        ("reproduce d2d-3 --out out", "", "figure: "),
    ],
)
def test_bad_settings_get_one_line_without_torch_or_ray(line, text, start, tmp_path):
    (tmp_path / "in.yaml").write_text(text)
    script = """
import atexit, sys
atexit.register(lambda: print({"torch", "ray"} & set(sys.modules) or "light"))
import irslab.__main__
"""
    command = [sys.executable, "-c", script, *line.split()]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (1, "light\n")
    assert re.fullmatch(f"irslab: {start}.*\n", ended.stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["in.yaml"]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_lists_every_flag(command):
    section = MANUAL.split(f"## `irslab {command}")[1].split("\n## ")[0]
    parameters = inspect.signature(getattr(commands, command)).parameters.values()
    flags = [each.name.replace("_", "-") for each in parameters if each.kind is each.KEYWORD_ONLY]
    assert [flag for flag in flags if f"--{flag}" not in section] == []
