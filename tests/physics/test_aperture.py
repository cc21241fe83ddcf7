"""The `aperture` model of the hops: its formulas, and the conservation of energy."""

import cmath
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.config.evaluation import Evaluation
from irslab.config.experiment import load_experiment
from irslab.config.reproduction import FIGURES, figure_experiment
from irslab.config.systems import PRESETS
from irslab.evaluation import evaluate
from irslab.evaluation.check import check_scenario
from irslab.physics.draws import DrawStream
from irslab.physics.spatial_correlation import apply_polynomial_root
from tests.cells import RELEASED_CHANNELS
from tests.physics.test_propagation import draw_channels

ROOT = Path(__file__).parents[2]
WAVELENGTH_M = 3e8 / 700e6
AREA_M2 = (WAVELENGTH_M / 2) ** 2
LINE_OF_SIGHT = {"links": {"irs": {"fades": False}}}
PUBLISHED = ("d2d-paper", "miso-3d")  # the others have no hops with positions


def build_downlink(users, irs=(0, 0, 0), **changes):
    settings = {"irs_positions_m": [irs], "users": {"positions_m": users}, "num_elements": 12}
    return load_scenario("miso-geometric", **{"propagation": LINE_OF_SIGHT} | settings | changes)


def list_element_positions(rows, columns, azimuth_deg, tilt_deg):
    """Return the elements of a panel at the origin, row by row, and its normal."""
    azimuth, tilt = math.radians(azimuth_deg), math.radians(tilt_deg)
    horizontal = np.array([math.cos(azimuth), math.sin(azimuth), 0])
    normal = math.cos(tilt) * horizontal - [0, 0, math.sin(tilt)]
    across = np.array([-math.sin(azimuth), math.cos(azimuth), 0])
    row, column = np.indices((rows, columns)).reshape(2, -1, 1)
    offsets = (column - (columns - 1) / 2) * across + (row - (rows - 1) / 2) * np.cross(
        normal, across
    )
    return offsets * WAVELENGTH_M / 2, normal


def compute_expected_hop(point, elements, normal):
    distance = np.linalg.norm(point - elements, axis=-1)
    cosine = np.maximum((point - elements) @ normal / distance, 0)
    gain = AREA_M2 * cosine / (4 * np.pi * distance**2)
    return gain**0.5 * np.exp(-2j * np.pi * distance / WAVELENGTH_M)


@pytest.mark.parametrize(("azimuth_deg", "tilt_deg"), [(0, 0), (35, 20), (-160, 90), (10, -30)])
def test_element_gain_and_phase_follow_the_element_distance(azimuth_deg, tilt_deg):
    users = [[2, 1, -1.5], [400, 300, -20], [-30, 5, 40]]
    scenario = build_downlink(
        users,
        panel={"facing_deg": azimuth_deg, "tilt_deg": tilt_deg},
        station={"position_m": [6, 3, -2], "facing_deg": 90},
        num_antennas=3,
    )
    channels, panel = (
        draw_channels(scenario, 1)[0],
        list_element_positions(3, 4, azimuth_deg, tilt_deg),
    )
    antennas = [[6 - index * WAVELENGTH_M / 2, 3, -2] for index in range(3)]
    for actual, points in ((channels["irs_user"][0], users), (channels["bs_irs"][0].T, antennas)):
        expected = [compute_expected_hop(np.array(point), *panel) for point in points]
        np.testing.assert_allclose(actual, expected, rtol=1e-4)
    assert not channels["irs_user"][0, 2].any()  # that user is behind the panel


def test_isotropic_elements_have_equal_gain_in_all_directions():
    scenario = build_downlink([[-300, 0], [0, 300]], panel={"facing_deg": None})
    gain = abs(draw_channels(scenario, 1)[0]["irs_user"]) ** 2
    np.testing.assert_allclose(gain, (WAVELENGTH_M / (4 * np.pi * 300)) ** 2, rtol=5e-3)


def test_each_surface_faces_the_station_by_default():
    positions = [[300, 0], [-200, 200]]
    scenario = load_scenario(irs_positions_m=positions, propagation=LINE_OF_SIGHT)
    gain = abs(draw_channels(scenario, 1)[0]["bs_irs"].reshape(2, 25)) ** 2
    expected = AREA_M2 / (4 * np.pi * np.square(positions).sum(-1))
    np.testing.assert_allclose(gain.mean(-1), expected, rtol=1e-4)


def test_large_panel_captures_at_most_half_of_the_power():
    scenario = build_downlink(
        [[1, 0]], num_elements=250_000, panel={"facing_deg": 0}, num_antennas=1
    )
    assert 0.48 < (abs(draw_channels(scenario, 1)[0]["irs_user"]) ** 2).sum() < 0.5


def list_shipped_scenarios():
    scenarios = {name: load_scenario(name) for name in PRESETS}
    scenarios |= {path.stem + ".yaml": load_scenario(path) for path in ROOT.glob("envs/*.yaml")}
    for path in ROOT.glob("rllib_configs/*.yaml"):
        scenarios[f"experiment {path.stem}"] = load_experiment(path).scenario
    for name in FIGURES:
        scenarios[f"figure {name}"] = load_scenario(figure_experiment(name)["scenario"])
    published = [load_scenario(name).propagation for name in PUBLISHED]
    return {
        name: scenario
        for name, scenario in sorted(scenarios.items())
        if scenario.has_layout and scenario.num_elements and scenario.propagation not in published
    }


def measure_bound_ratio(scenario):
    """Return the largest mean gain of any hop, over the aperture bound at its least distance."""
    stream = DrawStream(scenario.replace(propagation=LINE_OF_SIGHT))
    channels, ratios = stream.take(20).true, []
    surfaces, spacing_m = stream.sites["irs"], 3e8 / scenario.carrier_hz / 2
    for name, array in scenario.needed_arrays.items():
        if not array.is_hop:
            continue
        nodes = stream.sites[next(role for role in array.roles if role != "irs")]
        horizontal_m = (nodes.plane_m[..., None] - surfaces.plane_m[:, None]).abs()
        distance_m = torch.hypot(horizontal_m, nodes.height_m[:, None] - surfaces.height_m)
        gain = getattr(channels, name).abs().square()
        gain = gain.view(20, scenario.num_elements, -1).mT if array.roles[0] == "irs" else gain
        by_surface = [part.mean(-1) for part in gain.split(scenario.elements_per_surface, -1)]
        extent_m = spacing_m * (scenario.num_elements**0.5 + scenario.num_antennas)
        bound = spacing_m**2 / (4 * math.pi * (distance_m - extent_m).clamp_min(1) ** 2)
        ratios.append((torch.stack(by_surface, -1) / bound).max().item())
    return max(ratios)


SHIPPED = list_shipped_scenarios()


@pytest.mark.parametrize("scenario", SHIPPED.values(), ids=SHIPPED)
def test_shipped_hops_are_within_the_aperture_bound(scenario):
    assert 0.1 < measure_bound_ratio(scenario) < 1.01


def test_released_hops_exceed_the_bound_and_check_reports_it():
    assert measure_bound_ratio(load_scenario(RELEASED_CHANNELS)) > 10
    small = {"num_cus": 2, "num_pairs": 2, "num_elements": 4}

    def has_aperture_warning(changes):
        return "aperture" in " ".join(check_scenario(Evaluation.of(small | changes, draws=4)))

    assert has_aperture_warning(RELEASED_CHANNELS)
    assert has_aperture_warning({"carrier_hz": 28e9, "propagation.links.irs.loss_at_1m_db": 40})
    assert not has_aperture_warning({"propagation.links.irs.loss_at_1m_db": 40})
    assert not has_aperture_warning({})


@pytest.mark.parametrize(
    "changes",
    [
        {"irs_exponent": 2.2},
        {"element_gain": 2},
        {"links.irs.exponent": 2.2},
        {"links.irs.loss_at_1m_db": 20},
    ],
    ids=str,
)
def test_power_law_value_selects_the_power_law(changes):
    implicit = load_scenario(propagation=changes).replace(num_cus=2)
    explicit = load_scenario(propagation=RELEASED_CHANNELS["propagation"], num_cus=2)
    actual, expected = (
        draw_channels(scenario, 2)[0]["irs_cu"] for scenario in (implicit, explicit)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def compute_sinc_correlation(rows, columns):
    elements, _ = list_element_positions(rows, columns, 0, 0)
    return np.sinc(2 * np.linalg.norm(elements[:, None] - elements, axis=-1) / WAVELENGTH_M)


@pytest.mark.parametrize(
    ("changes", "is_correlated"),
    [
        ({}, True),
        ({"panel.spatial_correlation": False}, False),
        ({"propagation.irs_exponent": 2}, False),
        ({"propagation.irs_exponent": 2, "panel.spatial_correlation": True}, True),
    ],
    ids=str,
)
def test_scattered_parts_have_the_sinc_correlation(changes, is_correlated):
    scenario = build_downlink(
        [[60, -90]], irs=[50, 10], propagation={"rician_factor": 0}, **changes
    )
    channels = draw_channels(scenario, 6000)[0]
    expected = compute_sinc_correlation(3, 4) if is_correlated else np.eye(12)
    for samples in (channels["irs_user"][:, 0], channels["bs_irs"][..., 0]):
        np.testing.assert_allclose(np.corrcoef(samples.T), expected, atol=0.05)


def test_polynomial_root_matches_the_dense_correlation():
    root = apply_polynomial_root(torch.eye(340).view(340, 17, 20) + 0j).flatten(1)
    np.testing.assert_allclose(root.T @ root.conj(), compute_sinc_correlation(17, 20), atol=5e-3)


@given(st.integers(-720, 720), st.integers(-2, 2), st.sampled_from(["aperture", "power-law"]))
def test_equal_geometries_give_equal_channels(rotation_deg, revolutions, model):
    """The station and one user lie exactly in the plane of the panel."""

    def draw_rotated(rotation_deg, facing_deg, shift_m):
        def move(*point):
            moved = complex(*point) * cmath.rect(1, math.radians(rotation_deg)) + shift_m
            return [moved.real, moved.imag]

        scenario = build_downlink(
            [move(70, -10), move(90, 0), move(85, 4)],
            irs=move(80, 0),
            station={"position_m": move(0, 0), "facing_deg": rotation_deg},
            panel={"facing_deg": facing_deg + rotation_deg},
            propagation={"links": {"irs": {"model": model}}},
        )
        return draw_channels(scenario, 2)[0]

    expected, actual = (
        draw_rotated(0, -90, 0),
        draw_rotated(rotation_deg, -90 + 360 * revolutions, 3 - 7j),
    )
    assert expected["irs_user"][:, 0].all() and not expected["irs_user"][:, 1:].any()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-3)


@pytest.mark.parametrize("facing_deg", [-90, 270])
def test_check_names_the_nodes_behind_the_panel(facing_deg):
    scenario = build_downlink(
        [[70, -10], [70, 10]], irs=[80, 0], panel={"facing_deg": facing_deg}, direct_path=False
    )
    text = " ".join(check_scenario(Evaluation.of(scenario, draws=2)))
    assert "no reflection: the base station; user 1." in text and "power_db" not in text


@pytest.mark.parametrize(
    ("preset", "noise"),
    [("d2d", {"noise_dbm_per_hz": -167}), ("miso-geometric", {"noise_db": -113})],
)
def test_noise_figure_adds_to_the_noise(preset, noise):
    baseline, with_figure, noisy = (
        evaluate("no-irs", load_scenario(preset, **changes), draws=3)["sum_se"]
        for changes in ({}, {"noise_figure_db": 7}, noise)
    )
    assert np.allclose(with_figure, noisy) and (with_figure < baseline).all()
