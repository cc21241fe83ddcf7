"""Methods are compared on equal draws, and are named by their seeds and actions."""

import numpy as np
import pytest

from irslab.analysis import details, figures, gains, load, paired, summary
from irslab.analysis.latex import to_latex
from tests.analysis.outputs import get_figure_text, render_report
from tests.analysis.synthetic import evaluation, training

SCORES = np.array([100.0, 200, 300, 400])
FIXED_CHANNEL = {"scenario": {"preset": "miso", "fading": "fixed"}}
RATES = {"env.irs_action": "rates", "env.irs_steps": 5}
FIGURES = (figures.comparison, figures.cdf, figures.learning, figures.quality_against_time)


def write_seeds(directory, name, seed_count, changes=None, point=None):
    """Seed `n` scores `10 * n` more than seed 0, on test draws and on its learning curve."""
    for seed in range(seed_count):
        seed_changes, curve = (changes or {}) | {"seed": seed}, np.arange(3) + 10 * seed
        run_directory = directory / f"{name}-{seed}"
        training(run_directory, name, SCORES + 10 * seed, point, seed_changes, curve=curve)


def get_scores(table):
    return dict(zip(table.method, table.score, strict=True))


def test_means_in_one_table_are_over_the_same_draws(tmp_path):
    evaluation(tmp_path / "joint", "joint", np.r_[SCORES, 9000])
    training(tmp_path / "short", "DDPG", SCORES[:3] - 10)
    training(tmp_path / "long", "DDPG", SCORES - 20, changes={"seed": 1})
    table = summary(load(tmp_path))
    assert get_scores(table) == {"joint": 200, "DDPG": 185}
    assert table.draws.tolist() == [3, 3]
    assert details(load(tmp_path)).served_se.tolist() == table.score.tolist()
    outputs = render_report(tmp_path)
    for name in ("terminal", "page", "d2d-summary.tex", "d2d-summary.csv"):
        assert "the 3 of 5 test draws in common" in outputs[name]


def test_solver_is_restricted_to_the_fixed_channels_of_an_unfinished_sweep(tmp_path):
    for channel in range(3):
        point = {"scenario.fixed_seed": channel}
        evaluation(tmp_path / f"joint-{channel}", "joint", [10.0**channel], point, FIXED_CHANNEL)
        if channel < 2:
            training(tmp_path / f"ddpg-{channel}", "DDPG", [channel], point, FIXED_CHANNEL)
    assert get_scores(summary(load(tmp_path))) == {"joint": 5.5, "DDPG": 0.5}
    by_channel = summary(load(tmp_path), by="scenario.fixed_seed")
    assert by_channel.share.notna().all() and "draws_note" not in by_channel


def test_method_on_other_draws_is_marked_and_not_ranked(tmp_path):
    evaluation(tmp_path / "joint", "joint", SCORES)
    evaluation(tmp_path / "fp", "fp", SCORES - 10)
    evaluation(tmp_path / "other", "other", SCORES + 10, changes={"seed": 1})
    table = summary(load(tmp_path))
    assert table.set_index("method").draws_note.dropna().to_dict() == {
        "other": "scored on other test draws"
    }
    assert r"Joint & \textbf" in to_latex(table)
    assert "other (other test draws)" in get_figure_text(figures.cdf(load(tmp_path)))


def test_methods_on_disjoint_parts_of_the_reference_draws_both_have_shares(tmp_path):
    for channel, name in enumerate(["first", "second"]):
        point = {"scenario.fixed_seed": channel}
        evaluation(
            tmp_path / f"joint-{channel}", "joint", [10 + 10 * channel], point, FIXED_CHANNEL
        )
        training(tmp_path / name, name, [5], point, FIXED_CHANNEL)
    assert paired(load(tmp_path)).set_index("method").share.to_dict() == {
        "first": 0.5,
        "second": 0.25,
    }


@pytest.mark.parametrize("user_counts", [[5], [5, 10]])
@pytest.mark.parametrize("seed_count", [1, 2])
def test_one_training_seed_is_labelled_in_every_output_and_has_no_winner(
    tmp_path, seed_count, user_counts
):
    for user_count in user_counts:
        point = {"scenario.num_cus": user_count}
        evaluation(tmp_path / f"joint-{user_count}", "joint", SCORES / 2, point)
        write_seeds(tmp_path / str(user_count), "DDPG", seed_count, point=point)
    outputs, results = render_report(tmp_path, by=["num_cus"]), load(tmp_path)
    outputs["sweep"] = get_figure_text(figures.sweep(results, "num_cus"))
    for draw in (figures.comparison, figures.quality_against_time):
        outputs[draw.__name__] = get_figure_text(draw(results, "num_cus"))
    is_labelled = {name: "over test draws alone" in text for name, text in outputs.items()}
    assert is_labelled == dict.fromkeys(outputs, seed_count == 1)
    assert (r"\textbf" in outputs["d2d-summary.tex"]) == (seed_count > 1)
    assert ('class="number best"' in outputs["page"]) == (seed_count > 1)


def test_one_seed_of_the_reference_labels_the_difference(tmp_path):
    write_seeds(tmp_path, "DDPG", 1)
    write_seeds(tmp_path, "DQN", 2)
    results = load(tmp_path)
    assert "one training seed" in paired(results, "DDPG").interval.item()
    assert ["one training seed" in text for text in gains(results).interval] == [True, False]
    text = get_figure_text(figures.comparison(results))
    assert "DDPG (one seed)" in text and "DQN (one seed)" not in text


@pytest.mark.parametrize(
    ("draw", "axis", "expected_series"),
    [
        (figures.comparison, 0, [[250, 260, 270]]),
        (figures.quality_against_time, 1, [[250, 260, 270]]),
        (lambda results: figures.sweep(results, "num_cus"), 1, [[250, 260, 270]]),
        (figures.learning, 1, [[0, 1, 2], [20, 21, 22]]),
        (figures.cdf, 0, [[100, 100, 200, 300, 400], [120, 120, 220, 320, 420]]),
    ],
)
def test_figures_show_each_training_seed(tmp_path, draw, axis, expected_series):
    write_seeds(tmp_path, "DDPG", 3)
    figure = draw(load(tmp_path))
    plotted_series = [line.get_xydata()[:, axis].tolist() for line in figure.axes[0].lines]
    assert all(series in plotted_series for series in expected_series)
    assert "training seeds" in get_figure_text(figure)


@pytest.mark.parametrize(
    ("changes", "variants"),
    [
        ({"env.irs_action": "beams"}, ["rates", "beams"]),
        ({"env.allocation": "agents"}, ["allocation by solver", "allocation by agents"]),
        ({"env.irs_steps": 1}, ["IRS steps = 5", "IRS steps = 1"]),
    ],
)
def test_methods_with_different_actions_are_named_by_them(tmp_path, changes, variants):
    evaluation(tmp_path / "joint", "joint", SCORES)
    write_seeds(tmp_path, "DDPG", 2, RATES)
    write_seeds(tmp_path, "Mine", 2, RATES | changes)
    results = load(tmp_path)
    for name, variant in zip(["DDPG", "Mine"], variants, strict=True):
        for text in render_report(tmp_path).values():
            assert f"{name} ({variant})" in text
        for draw in FIGURES:
            assert f"{name}, {variant}" in get_figure_text(draw(results))
    assert paired(results, "DDPG").reference.unique().tolist() == [f"DDPG ({variants[0]})"]


def test_method_keeps_its_name_where_its_action_has_no_effect(tmp_path):
    for element_count in (0, 8):
        directory, point = tmp_path / str(element_count), {"scenario.num_elements": element_count}
        write_seeds(directory, "DDPG", 1, RATES if element_count else {}, point)
        write_seeds(directory, "Mine", 1, {}, point)
    results = load(tmp_path)
    assert set(summary(results, by="num_elements").method) == {"DDPG (rates)", "Mine (beams)"}
    assert set(summary(results.where({"num_elements": 0})).method) == {"DDPG", "Mine"}
