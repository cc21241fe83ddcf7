"""Figures and tables that go into a paper unchanged."""

import itertools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from irslab.analysis import figures, labelled, load, summary
from irslab.analysis.latex import to_latex
from irslab.analysis.report import write_report
from irslab.analysis.sheets import by_value
from irslab.analysis.styles import FIXED, line_styles
from irslab.errors import IrslabError
from tests.analysis.synthetic import cus_sweep, evaluation, search, study

LONG_NAME = "Attention-based_multi-agent_learner_with_100%_of_#features & a long name [v2]"
PAPER = r"""\documentclass[journal]{IEEEtran}
\usepackage{booktabs}
\begin{document}
%s
\end{document}
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs")
    cus_sweep(path / "sweep", values=(2, 4, 6, 8, 10, 15, 20, 25, 400), seeds=2, draws=6)
    evaluation(path / "sweep/runs/long", LONG_NAME, [-1, 2, 5], {"scenario.num_cus": 10})
    search(path / "search")
    return path


def test_a_table_has_methods_by_value_with_intervals_units_and_the_best_marked(runs):
    table = summary(load(runs / "sweep"), by="num_cus")
    shown = by_value(table)
    assert shown.title == "Served spectral efficiency (bit/s/Hz) by number of cellular users"
    assert shown.header[:3] == ["Method", "2", "4"]
    rows = {row[0].text: row[1:] for row in shown.rows}
    first = table[table.method == "joint"].iloc[0]
    error = max(first.high - first.score, first.score - first.low)
    assert rows["Joint"][0].text == f"{first.score:.1f} \N{PLUS-MINUS SIGN} {error:.1f}"
    assert [name for name, row in rows.items() if any(each.is_best for each in row)] == ["Joint"]
    assert sum("constant action" in row[0].text for row in shown.rows) == 2
    assert rf"\textbf{{{first.score:.1f} $\pm$" in to_latex(table)


def has_ieee_class():
    return (
        shutil.which("kpsewhich") and not subprocess.run(["kpsewhich", "IEEEtran.cls"]).returncode
    )


@pytest.mark.skipif(not has_ieee_class(), reason="needs LaTeX with IEEEtran")
def test_every_table_fits_a_column_of_an_ieee_paper(runs, tmp_path):
    tables = [path for path in write_report(runs, tmp_path).tables if path.endswith(".tex")]
    assert len(tables) >= 7
    inputs = (rf"\noindent\input{{{Path(path).name}}}\clearpage" for path in tables)
    (tmp_path / "paper.tex").write_text(PAPER % "\n".join(inputs))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log


def test_a_user_names_methods_settings_and_the_score(runs, tmp_path):
    results = load(runs / "sweep")
    with labelled({"joint": "Ours", "num_cus": "Users", "score": "Rate"}):
        figure = figures.sweep(results, "num_cus")
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("Users", "Rate")
    assert {"Ours", "Scheme 1"} <= {text.get_text() for text in figure.legends[0].get_texts()}
    evaluation(tmp_path / "run", "joint", [1, 2])
    write_report(tmp_path / "run", tmp_path, labels={"joint": "Ours"})
    assert "Ours &" in (tmp_path / "d2d-summary.tex").read_text()
    assert "joint," in (tmp_path / "d2d-summary.csv").read_text()
    with pytest.raises(IrslabError, match="did you mean 'joint'"):
        write_report(tmp_path / "run", tmp_path, labels={"jiont": "Ours"})


@pytest.mark.parametrize("settings", [[""], ["a", "b"]])
def test_no_colour_is_used_twice(settings):
    lines = list(itertools.product([*FIXED, "mine"], settings))[-24:]
    assert len({style["color"] for style in line_styles(lines)}) == len(lines)


def test_error_bars_stand_side_by_side(runs):
    figure = figures.sweep(load(runs / "sweep").where({"num_cus": 10}), "num_cus")
    FigureCanvasAgg(figure).draw()
    places = [bars.get_transform().transform((10, 0))[0] for bars in figure.axes[0].collections]
    assert np.diff(sorted(places)).min() > 0.6 * figure.dpi / 72


def test_long_tick_labels_do_not_touch(tmp_path):
    for radius in range(100, 1000, 100):
        evaluation(
            tmp_path / str(radius),
            "joint",
            [1, 2],
            {"scenario.pair_distance_m": [radius / 10 + 0.125, radius]},
        )
    figure = figures.sweep(load(tmp_path), "pair_distance_m")
    FigureCanvasAgg(figure).draw()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert not any(one.overlaps(other) for one, other in itertools.pairwise(boxes))


@pytest.mark.parametrize(("kind", "scale"), [("log_uniform", "log"), ("uniform", "linear")])
def test_a_searched_setting_has_the_axis_of_its_range(tmp_path, kind, scale):
    search(tmp_path, trials=3)
    study(tmp_path, "search", search={"space": {"learner.lr": {kind: [1e-3, 1e-2]}}})
    assert figures.search_settings(load(tmp_path)).axes[0].get_xscale() == scale
