"""The manual's tutorial and the examples, run as a user would, on a short budget."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from irslab.analysis import load, summary
from irslab.cli.main import main

ROOT = Path(__file__).parents[2]


def test_the_tutorial(tmp_path, monkeypatch):
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL))
    commands = re.findall(r"^irslab (.*)", text, re.MULTILINE)
    assert sum(each.count("\n") for each in files.values()) + len(commands) < 60
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with (tmp_path / "study.yaml").open("a") as study:
        study.write("validation_draws: 8\ntest_draws: 8\nenv: {slots: 2}\n")
    for words in map(shlex.split, commands):
        main(words + ["--steps", "1024"] * (words[0] == "tune"))
    for name in re.findall(r"`(results/report/\S+)`", text):
        assert (tmp_path / name).stat().st_size
    table = pd.read_csv(tmp_path / "results/report/Fair-sharing-summary.csv").set_index("method")
    assert table.seeds.to_dict() == {"Attention PPO": 3, "DDPG": 3, "joint": 1}
    sys.modules.pop("mine")


@pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL")
@pytest.mark.parametrize("name", ["sb3_supersuit", "torchrl_ippo"])
def test_an_example_trains_and_is_scored_as_a_learner(name, tmp_path, short_search):
    runpy.run_path(ROOT / f"examples/{name}.py")["train"](1, 512, str(tmp_path))
    results = load(tmp_path)
    assert summary(results).protocol.tolist() == ["policy"] and len(results.curves) > 1
