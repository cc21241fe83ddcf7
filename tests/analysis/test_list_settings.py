"""Sweeps of settings whose values are points or lists."""

import pytest

from irslab.analysis import figures, load, summary
from irslab.analysis.sheets import by_value
from tests.analysis.synthetic import evaluation

X_VALUES = [20, 100, 200, 1000]


def write_sweep(directory, key, values):
    """The score falls in the order of `values`, and the directories sort in the opposite order."""
    for index, value in enumerate(values):
        evaluation(
            directory / str(9 - index), "joint", [10 - index] * 2, {f"scenario.{key}": value}
        )
    return load(directory)


@pytest.mark.parametrize(
    ("key", "make_value", "label"),
    [
        ("irs_positions_m", lambda x: [[x, 10]], "IRS position, x (m)"),
        ("irs_positions_m", lambda x: [[5, 10, x]], "IRS position, z (m)"),
        ("irs_positions_m", lambda x: [[5, 5], [9, x]], "IRS position, y of point 2 (m)"),
        ("station.position_m", lambda x: [0, x], "Position, y (m)"),
        ("pair_weights", lambda x: [1, x, 1], "Pair weights, entry 2"),
        ("pair_weights", lambda x: [x, x], "Pair weights"),
    ],
)
def test_list_setting_is_plotted_in_order_against_its_varying_coordinate(
    tmp_path, key, make_value, label
):
    results = write_sweep(tmp_path, key, list(map(make_value, X_VALUES)))
    (axes,) = figures.sweep(results, key).axes
    assert axes.lines[0].get_xydata().tolist() == [[20, 10], [100, 9], [200, 8], [1000, 7]]
    assert axes.get_xlabel() == label
    table = summary(results, by=key)
    assert table.score.tolist() == [10, 9, 8, 7]
    assert by_value(table).header == ["Method", "20", "100", "200", "1000"]
    assert by_value(table).title.lower().endswith(label.lower())


@pytest.mark.parametrize(
    ("points", "is_joined"),
    [
        ([[-100, 9], [-20, 5], [20, 3], [100, 1]], True),
        ([[20, 5], [20, 10], [100, 5], [100, 10]], False),
        ([[20, 5], [100, 5, 3], [200, 5], [1000, 5]], False),
    ],
)
def test_points_that_vary_in_several_coordinates_are_joined_only_along_a_path(
    tmp_path, points, is_joined
):
    results = write_sweep(tmp_path, "irs_positions_m", [[point] for point in points])
    line = figures.sweep(results, "irs_positions_m").axes[0].lines[0]
    assert line.get_xydata().tolist() == [[0, 10], [1, 9], [2, 8], [3, 7]]
    assert (line.get_linestyle() != "None") == is_joined


def test_sweep_of_a_whole_section_is_in_numeric_order(tmp_path):
    results = write_sweep(tmp_path, "station", [{"position_m": [x, 0]} for x in X_VALUES])
    assert summary(results, by="scenario.station").score.tolist() == [10, 9, 8, 7]


def test_where_selects_by_a_list_value(tmp_path):
    results = write_sweep(tmp_path, "irs_positions_m", [[[x, 10]] for x in X_VALUES])
    assert summary(results.where({"irs_positions_m": [[100, 10]]})).score.tolist() == [9]
