"""Tables and figures have one score, name it correctly, and stay within its range."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest

from irslab.analysis import (
    cdf,
    details,
    estimates,
    figures,
    gains,
    learning_curves,
    load,
    paired,
    summary,
    trials,
)
from irslab.analysis.latex import to_latex
from irslab.analysis.sheets import by_value, sheet
from irslab.errors import IrslabError
from tests.analysis.outputs import get_figure_text, render_report
from tests.analysis.synthetic import evaluation, study, training

LOAD = "scenario.traffic.packets_per_slot"
PACKETS = {"scenario.preset": "d2d-online"}
OBJECTIVE = {"scenario.objective": "mine:log_utility"}
SCORES = np.array([0.1, 0.2, 0.3, 0.4])


def write_methods(directory, changes, point=None):
    """Write two solvers, of which `high` has the larger values, and two seeds of a learner."""
    evaluation(directory / "low", "low", SCORES, point, changes)
    evaluation(directory / "high", "high", 2 * SCORES, point, changes)
    for seed in range(2):
        scores = 1.5 * SCORES + 0.01 * seed
        training(directory / f"ddpg-{seed}", "DDPG", scores, point, changes | {"seed": seed})


def list_bold_methods(table):
    return [row[0].text for row in sheet(table).rows if any(entry.is_best for entry in row)]


def test_report_by_a_setting_that_changes_the_score_has_one_score_per_table(tmp_path):
    for load_value in (None, 0.25):
        write_methods(tmp_path / str(load_value), PACKETS, {LOAD: load_value})
    outputs = render_report(tmp_path, by=["packets_per_slot"])
    summaries = [text for name, text in outputs.items() if name.endswith("summary.tex")]
    losses, rates = sorted(summaries, key=lambda latex: "bit/s/Hz" in latex)
    assert "Share of packets lost" in losses and "bit/s/Hz" not in losses
    assert "bit/s/Hz" in rates and "packets lost" not in rates
    assert re.findall(r"(?m)^(\w+) & \\textbf", losses) == ["low"]
    assert re.findall(r"(?m)^(\w+) & \\textbf", rates) == ["high"]
    terminal_lines = outputs["terminal"].splitlines()
    assert "Share of packets lost, less is better" in terminal_lines
    assert "Served spectral efficiency (bit/s/Hz)" in terminal_lines


@pytest.mark.parametrize(
    ("key", "values"),
    [
        (LOAD, [None, 0.25]),
        ("scenario.objective", [None, "mine:utility"]),
        ("scenario.objective", ["mine:utility", "mine:fairness"]),
        ("scenario.pair_weights", [None, [2] * 20]),
    ],
)
def test_different_scores_are_split_in_a_study_and_rejected_by_the_api(tmp_path, key, values):
    study(tmp_path, "sweep")
    for index, value in enumerate(values):
        training(tmp_path / f"runs/{index}", "DDPG", SCORES, {key: value}, PACKETS)
    assert sum(name.endswith("summary.csv") for name in render_report(tmp_path)) == 2
    results = load(tmp_path)
    for function in (summary, details, paired, gains, estimates, cdf, learning_curves):
        with pytest.raises(IrslabError, match="different quantity"):
            function(results, by=key)
    with pytest.raises(IrslabError, match="different quantity"):
        figures.sweep(results, key)
    assert [len(summary(group)) for group in results.split_by_score()] == [1, 1]
    assert len(estimates(results, "outage", by=key)) == 2


def test_bold_marks_the_best_method_of_each_channel_file(tmp_path):
    for scale, file_hash in ((1, "aaaa"), (10, "bbbb")):
        for name, scores in (("low", scale * SCORES), ("high", 2 * scale * SCORES)):
            evaluation(tmp_path / file_hash / name, name, scores, changes={"channels": file_hash})
    assert list_bold_methods(summary(load(tmp_path), by="channels")) == ["aaaa", "bbbb"]


@pytest.mark.parametrize(
    ("changes", "solver_scores", "method_scores"),
    [
        (PACKETS, [0.1, 0.3], [0.0, 0.0]),
        (PACKETS, [0.1, 0.3], [0.2, 0.4]),
        (OBJECTIVE, [-3.0, 4.0], [-2.0, 1.0]),
        (OBJECTIVE, [-3.0, -4.0], [-2.0, -1.0]),
        (OBJECTIVE, [3.0, 4.0], [-2.0, 1.0]),
        ({}, [0.0, 0.0], [1.0, 2.0]),
    ],
)
def test_difference_replaces_share_unless_score_is_positive_and_maximised(
    tmp_path, changes, solver_scores, method_scores
):
    evaluation(tmp_path / "solver", "joint", solver_scores, changes=changes)
    training(tmp_path / "method", "DDPG", method_scores, changes=changes)
    expected = np.mean(method_scores) - np.mean(solver_scores)
    for function in (summary, paired):
        table = function(load(tmp_path)).set_index("method")
        assert table.filter(regex="^share").isna().all(axis=None)
        assert table.difference["DDPG"] == pytest.approx(expected)
    outputs = render_report(tmp_path)
    assert "minus best solver" in outputs["terminal"]
    assert "of best solver" not in outputs["terminal"]
    assert not any(re.search(r"Share \(\\?%\)", text) for text in outputs.values())


@pytest.mark.parametrize("changes", [{}, OBJECTIVE])
def test_positive_maximised_score_has_a_share(tmp_path, changes):
    write_methods(tmp_path, changes)
    table = summary(load(tmp_path)).set_index("method")
    assert table.share["low"] == pytest.approx(0.5)
    assert "difference" not in table


@pytest.mark.parametrize(
    ("scenario", "weighted_score"),
    [
        ({"pair_weights": [100, 100, 100]}, "served_se"),
        ({"cu_weights": [2, 1]}, "served_se"),
        ({"preset": "miso", "user_weights": [0.7, 0.3]}, "sum_se"),
        ({"preset": "d2d-online", "pair_weights": [2, 1]}, "lost_share"),
        ({"pair_weights": [1, 1, 1], "cu_weights": [1, 1]}, None),
        ({"preset": "miso", "user_weights": [1, 1]}, None),
    ],
)
def test_weighted_score_is_labelled_in_every_output(tmp_path, scenario, weighted_score):
    write_methods(tmp_path, {"scenario": scenario}, {"learner.lr": 0.1})
    outputs, results = render_report(tmp_path), load(tmp_path)
    outputs["terminal"] = outputs["terminal"].replace(str(tmp_path), "")
    outputs["page"] = outputs["page"].replace(str(tmp_path), "")
    outputs["trials"] = to_latex(trials(results))
    for draw in (figures.comparison, figures.cdf, figures.learning, figures.search_settings):
        outputs[draw.__name__] = get_figure_text(draw(results))
    is_labelled = {name: "weighted" in text.lower() for name, text in outputs.items()}
    assert is_labelled == dict.fromkeys(outputs, weighted_score is not None)
    for function in (summary, estimates, cdf, learning_curves):
        assert set(function(results).get("weighted", [None])) == {weighted_score}


def test_only_metrics_that_use_the_weights_are_labelled_as_weighted(tmp_path):
    write_methods(tmp_path, PACKETS | {"scenario.cu_weights": [2, 1]})
    results = load(tmp_path)
    assert summary(results).attrs["score"] == "Share of packets lost"
    assert "weighted" not in estimates(results, "outage")
    assert [heading for heading in sheet(details(results)).header if "eighted" in heading] == [
        "Weighted served spectral efficiency (bit/s/Hz)",
        "Weighted sum rate (bit/s/Hz)",
        "Weighted energy efficiency (bit/s/Hz per W)",
    ]


@pytest.mark.parametrize(
    ("changes", "seed_means", "maximum"),
    [(PACKETS, [0.06, 0.08], 1), (PACKETS, [0.1, 0.95], 1), ({}, [1.0, 30.0], np.inf)],
)
def test_intervals_stay_within_the_range_of_the_score(tmp_path, changes, seed_means, maximum):
    evaluation(tmp_path / "solver", "joint", [0.5, 0.6], changes=changes)
    for seed, mean in enumerate(seed_means):
        training(tmp_path / str(seed), "DDPG", [mean, mean], changes=changes | {"seed": seed})
    results = load(tmp_path)
    for table in (summary(results), details(results), estimates(results, statistic="iqm")):
        assert table.low.min() == 0 and table.high.max() <= maximum
        row = table.set_index("method").loc["DDPG"]
        (text,) = (cells[1].text for cells in sheet(table).rows if cells[0].text == "DDPG")
        low, high = map(float, re.fullmatch(r"\S+ \[(\S+), (\S+)\]", text).groups())
        assert (low, high) == pytest.approx((0, row.high), abs=0.05)
    for table in (paired(results), gains(results)):
        assert -maximum <= table.low.min() <= table.high.max() <= maximum
    assert not (paired(results).share_low < 0).any()
    for bars in figures.comparison(results).axes[0].collections:
        (segment,) = bars.get_segments()
        assert -1e-9 <= segment[0, 0] <= segment[1, 0] <= maximum + 1e-9


def test_outage_interval_is_clipped_and_objective_interval_is_not(tmp_path):
    evaluation(tmp_path, "joint", [0.1, 5], changes=OBJECTIVE)
    assert estimates(load(tmp_path), "outage").low.item() == 0
    assert summary(load(tmp_path)).low.item() < 0


@pytest.mark.parametrize("loads", [[0.25], [0.1, 0.25]])
def test_outage_accompanies_lost_share_in_every_table(tmp_path, loads):
    for load_value in loads:
        write_methods(tmp_path / str(load_value), PACKETS, {LOAD: load_value})
    outputs = render_report(tmp_path, by=["packets_per_slot"])
    for kind in ("summary", "paired", "gains", "details"):
        table = pd.read_csv(io.StringIO(outputs[f"d2d-{kind}.csv"]))
        assert table.outage.tolist() == pytest.approx([0.05] * len(table))
        assert "CU outage" in outputs[f"d2d-{kind}.tex"] and "0.0500" in outputs[f"d2d-{kind}.tex"]
    page_tables = re.findall(r"(?s)<table>.*?</table>", outputs["page"])
    assert all("CU outage" in table for table in page_tables if "packets lost" in table)
    assert re.search(r"95% interval +outage", outputs["terminal"])
    for function in (estimates, cdf):
        assert "outage" in function(load(tmp_path), "lost_share", by=LOAD)


def test_sweep_table_has_an_outage_row_under_each_method(tmp_path):
    for load_value in (0.1, 0.25):
        evaluation(tmp_path / str(load_value), "edf", SCORES, {LOAD: load_value}, PACKETS)
    method_row, outage_row = by_value(summary(load(tmp_path), by=LOAD)).rows
    assert method_row[0].text == "EDF"
    assert [entry.text.strip() for entry in outage_row] == ["CU outage", "0.0500", "0.0500"]


def test_outdated_results_are_never_compared_with_current_ones(tmp_path):
    evaluation(tmp_path / "old", "joint", 10 * SCORES)
    manifest = json.loads((tmp_path / "old/run.json").read_text())
    manifest["content"]["outdated"] = True
    (tmp_path / "old/run.json").write_text(json.dumps(manifest))
    evaluation(tmp_path / "low", "low", SCORES)
    evaluation(tmp_path / "high", "high", 2 * SCORES)
    table = summary(load(tmp_path))
    assert dict(zip(table.method, table.share, strict=True)) == pytest.approx(
        {"joint (outdated)": 1, "low": 0.5, "high": 1}
    )
    assert list_bold_methods(table) == ["high"]
    outputs = render_report(tmp_path)
    assert "joint" in outputs["d2d-outdated-summary.csv"]
    assert "joint" not in outputs["d2d-summary.csv"]
    assert outputs["page"].count("These results are outdated") == 1
