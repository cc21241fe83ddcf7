import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from irslab.analysis.report import write_report
from tests.analysis.synthetic import cus_sweep, evaluation, search, study, training

MARKUP = "<img src=x onerror=alert(1)> $^$"


def stems(report):
    return [Path(path).stem for path in report.figures if path.endswith(".pdf")]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep")
    cus_sweep(path, values=(5, 10), seeds=2, name="../cus")
    evaluation(path / "runs/markup", MARKUP, [1, 2], {"scenario.num_cus": 10})
    return path


@pytest.fixture(scope="module")
def report(sweep, tmp_path_factory):
    return write_report([sweep], tmp_path_factory.mktemp("report"))


def test_a_study_is_grouped_by_what_it_swept(report):
    kinds = ("num_cus", "learning", "methods", "cdf", "time", "cell")
    assert stems(report) == [f"cus-{kind}" for kind in kinds]
    assert list(report.summaries["../cus"]["scenario.num_cus"]) == [5] * 4 + [10] * 5


def test_pdfs_are_a_column_wide_with_embedded_truetype_fonts(report):
    pdf = Path(report.figures[1]).read_bytes()
    assert re.search(rb"/MediaBox \[ 0 0 252 ", pdf)
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_stored_figures_wait_until_they_have_data(tmp_path):
    figures = [
        {"kind": "sweep", "x": "scenario.num_cus"},
        {"kind": "curve", "y": ["validation_score", "reward"]},
    ]
    study(tmp_path, "early", figures)
    assert write_report([tmp_path], tmp_path).figures == []
    training(tmp_path / "runs/a", "DDPG", None, {"scenario.num_cus": 5}, curve=[1])
    report = write_report([tmp_path], tmp_path)
    assert stems(report) == ["early-2", "early-learning"]  # its own, and the usual one
    assert "DDPG, 0 steps" in Path(report.page).read_text()


def test_a_search_has_its_own_views(tmp_path):
    search(tmp_path)
    report = write_report([tmp_path], tmp_path)
    assert stems(report)[:2] == ["search-trials", "search-settings"]
    assert len(pd.read_csv(tmp_path / "search-trials.csv")) == 6


def test_other_scenarios_get_a_section_each_unless_grouped(tmp_path):
    for power_db in (0, 10):
        scenario = {"preset": "miso", "power_db": power_db}
        evaluation(tmp_path / str(power_db), "wmmse", [1, 2], changes={"scenario": scenario})
    assert list(write_report(tmp_path, tmp_path).summaries) == ["miso, P = 0 dB", "miso, P = 10 dB"]
    assert list(write_report(tmp_path, tmp_path, by=["power_db"]).summaries) == ["miso"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_stands_alone_in_a_browser(report, tmp_path):
    probe = """<script>onload = () => document.title = [
        [...document.images].map(image => image.naturalWidth),
        performance.getEntriesByType("resource").length,
        [document.documentElement, ...document.querySelectorAll(".table")].every(
            box => box.scrollWidth <= box.clientWidth)].join(" ")</script>"""
    page = tmp_path / "alone.html"
    # The probe goes ahead of the page's policy, which forbids scripts.
    page.write_text(Path(report.page).read_text().replace("<head>", f"<head>{probe}"))
    command = "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    command += " --disable-background-networking --disable-component-update --dump-dom"
    flags = ["--host-resolver-rules=MAP * ^NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-proxy-server", "--window-size=1300,900"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    arguments = [*command.split(), *flags, page.as_uri()]
    dom = subprocess.run(arguments, capture_output=True, text=True, check=True, timeout=120).stdout
    assert f"<title>{','.join(['1050'] * 6)} 0 true</title>" in dom
    assert "<td>&lt;img src=x onerror=alert(1)&gt; $^$</td>" in dom


def run_script(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(Path(__file__).parents[2] / "analysis" / name))


def test_the_sweep_script(sweep, tmp_path, monkeypatch):
    run_script(monkeypatch, "sweep_figure.py", sweep, tmp_path, "num_cus", "outage")
    assert list(pd.read_csv(tmp_path / "outage.csv").outage) == pytest.approx([0.05] * 9)
    assert (tmp_path / "outage.pdf").exists()


def test_the_comparison_script(sweep, tmp_path, monkeypatch):
    runs = (sweep / "runs" / name for name in ("joint-5", "scheme-1-5"))
    run_script(monkeypatch, "compare_methods.py", tmp_path, "joint", *runs)
    assert list(pd.read_csv(tmp_path / "paired.csv").share) == pytest.approx([0.7])
    assert (tmp_path / "cdf.pdf").exists()
