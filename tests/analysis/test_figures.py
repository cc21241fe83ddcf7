import pandas as pd
import pytest

from irslab.analysis import figures, load
from irslab.analysis.styles import FIXED, method_styles
from irslab.analysis.tables import to_csv, to_latex, to_markdown
from tests.analysis.synthetic import evaluation, study, training


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_sweep_of_a_learner_setting_has_solvers_as_levels(tmp_path):
    study(tmp_path, "rates", label="quick")
    full = {"budget.label": "full"}
    for rate, score in ((1e-4, 5), (1e-2, 7)):
        point = {"learner.lr": rate}
        training(
            tmp_path / f"runs/{rate}", "_a$b$", [score], point, full, protocol="per-channel search"
        )
    evaluation(tmp_path / "runs/joint", "joint", [9])
    figure = figures.sweep(load(tmp_path), "lr")
    (axes,) = figure.axes
    assert axes.lines[0].get_xydata().tolist() == [[1e-4, 5], [1e-2, 7]]
    assert set(axes.lines[1].get_ydata()) == {9}
    assert axes.get_ylim()[1] > 9
    assert axes.get_xscale() == "log"
    assert legend(figure) == [r"_a\$b\$ (per-channel search)", "Joint", "Best constant action"]
    assert axes.lines[2].get_xydata().tolist() == [[1e-4, 3.75], [1e-2, 5.25]]
    assert axes.get_title("right").startswith("full budget; 95%")  # the runs', not the study's


@pytest.mark.parametrize(
    ("changes", "is_rate"),
    [
        ({}, True),
        ({"env.reward_scope": "agent"}, False),
        ({"scenario.preset": "miso"}, True),
        ({"scenario.preset": "miso", "env.reward_gain": True}, False),
    ],
)
def test_a_reward_is_labelled_as_a_rate_only_if_it_is_one(tmp_path, changes, is_rate):
    training(tmp_path, "DDPG", None, changes=changes)
    (axes,) = figures.learning(load(tmp_path), ["reward", "running_mean_reward"]).axes
    assert ("bit/s/Hz" in axes.get_ylabel()) == is_rate


def test_the_cell_map_joins_a_pair_to_its_cu(tmp_path):
    evaluation(tmp_path, "joint", [1])
    (axes,) = figures.cell_map(load(tmp_path).records[0]).axes
    (shared,) = (line for line in axes.lines if line.get_label() == "Shared block")
    assert shared.get_xydata()[:-1].tolist() == [[150, 300], [200, -250]]


def test_styles_differ_without_colour_and_do_not_depend_on_company():
    styles = method_styles([*FIXED, "DDPG", *(f"mine {number}" for number in range(30))])
    assert len({(style["marker"], style["linestyle"]) for style in styles.values()}) == len(styles)
    assert method_styles(["mine"])["mine"] == method_styles(["DQN", "joint", "mine"])["mine"]


@pytest.mark.parametrize(
    ("write", "name", "expected"),
    [
        (to_latex, r"[a_b] & \x 5%", r"{[}a\_b] \& \textbackslash{}x 5\% & $-$1.50 \\"),
        (to_markdown, "a|<b>\n_c_ d_e", r"| a\|\<b\> \_c\_ d_e | -1.50 |"),
        (to_csv, "=1+1", "'=1+1,-1.5"),
    ],
)
def test_names_stay_text_in_tables(write, name, expected):
    assert expected in write(pd.DataFrame({"method": [name], "score": [-1.5]})).splitlines()


@pytest.mark.parametrize(
    ("key", "values", "ticks"),
    [
        ("knowledge.error_db", [-10, None, -20], ["exact", "-20", "-10"]),
        ("surface.phase_bits", [None, 1, 2], ["1", "2", "continuous"]),
        ("surface.phase_noise_kappa", [None, 5, 50], ["5", "50", "no noise"]),
    ],
)
def test_an_ideal_lies_at_its_own_end_of_the_axis(tmp_path, key, values, ticks):
    for value in values:
        evaluation(tmp_path / str(value), "joint", [1, 2], {f"scenario.{key}": value})
    (axes,) = figures.sweep(load(tmp_path), key).axes
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ticks
    assert axes.lines[0].get_xdata().tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["learning", "cdf", "comparison", "quality_against_time"])
def test_each_figure_of_a_policy_has_its_constant_action_and_says_if_it_never_learned(
    tmp_path, name
):
    training(tmp_path, "DDPG", [4, 8], curve=[3, 2, 1])
    figure = getattr(figures, name)(load(tmp_path))
    texts = [*legend(figure), *(tick.get_text() for tick in figure.axes[0].get_yticklabels())]
    shown = " ".join(" ".join(texts).lower().split())
    assert "best constant action" in shown
    assert "ddpg (never beat its start)" in shown
