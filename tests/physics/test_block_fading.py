"""Channel arrays with a block axis, and a custom role that stands for two base stations."""

import math
from dataclasses import make_dataclass
from typing import ClassVar, NamedTuple, override

import numpy as np
import pytest
import torch
from scipy.special import j0

from irslab.config.evaluation import Evaluation
from irslab.config.geometry import Nodes, Placement
from irslab.config.scenario import ChannelArray, Count, Scenario
from irslab.errors import IrslabError
from irslab.evaluation.export import export_channels
from irslab.physics.arrays import Arrays
from irslab.physics.draws import DrawStream
from irslab.physics.estimation import estimate_channels
from irslab.physics.link import power_gain
from irslab.physics.links import Links
from irslab.physics.network import Network
from irslab.physics.online.world import SlotNoise, World
from irslab.physics.system import Decision, System
from irslab.results.channel_files import load_channels, write_channels
from tests.online.test_fading import (
    LAGS,
    measure_autocorrelation,
    move_gauss_markov,
    record_channels,
)
from tests.online.test_world import run_slots

SITE_POSITIONS_M = (-40, -60), (150, -90)
ARRAYS = {
    "bs_irs": ChannelArray("irs:N", "bs:A", squeezed="A", blocks="F"),
    "bs_user": ChannelArray("user:K", "bs:A", squeezed="A", blocks="F"),
    "irs_user": ChannelArray("user:K", "irs:N", blocks="F"),
    "user_peer": ChannelArray("user:K", "peer:K", blocks="F"),
    "user_other_peer": ChannelArray("user:K", "peer:R", blocks="F"),
    "site_user": ChannelArray("user:K", "site:B", blocks="F"),
    "site_irs": ChannelArray("site:B", "irs:N"),
}
BLOCK_ARRAYS = [name for name, array in ARRAYS.items() if array.blocks]
RICIAN = {"links": {"all": {"rician_factor": 1}}}


class BlockScenario(Scenario):
    """Has each kind of array with blocks: hop, direct, squeezed, one-to-one and off-diagonal."""

    implementation: ClassVar = f"{__name__}:BlockSystem"
    rate_score: ClassVar = "sum_se"
    arrays: ClassVar = ARRAYS
    sizes: ClassVar = {
        "F": "num_blocks",
        "N": "num_elements",
        "K": "num_users",
        "R": "num_users",
        "A": "num_antennas",
        "B": "num_sites",
    }
    stationary_roles: ClassVar = ("site",)

    num_blocks: Count = 5
    num_users: Count = 3
    num_antennas: Count = 4
    num_sites: Count = 2

    @property
    def nodes(self):
        return {
            "user": Nodes(self.num_users, Placement(centre_m=(50, -60), radius_m=30)),
            "peer": Nodes(self.num_users, Placement(), near="user", distance_m=(10, 20)),
            "site": Nodes(self.num_sites, Placement(positions_m=SITE_POSITIONS_M)),
        }


class FlatScenario(BlockScenario):
    arrays: ClassVar = {name: array._replace(blocks="") for name, array in ARRAYS.items()}


class SiteCentredScenario(BlockScenario):
    @property
    def nodes(self):
        user = Nodes(self.num_sites, Placement(), near="site", distance_m=(10, 20))
        return {"site": super().nodes["site"], "user": user, "peer": user}


class Rates(NamedTuple):
    rates: torch.Tensor

    def scores(self):
        return {"sum_se": self.rates.sum(-1)}

    def parts(self):
        return self.rates


class BlockSystem(System):
    """Each of the two sites serves one user, on the first block."""

    channels_type = make_dataclass("BlockChannels", list(ARRAYS), bases=(Arrays,), frozen=True)
    decision_type, solvers = Decision, {}

    @override
    def network(self, channels):
        return Network(
            channels.site_user[:, :, :2], channels.irs_user[:, :, :2], channels.site_irs[:, None]
        )

    @override
    def links(self, decision):
        return Links(torch.zeros(len(decision), 2).long(), torch.ones(len(decision), 2))

    @override
    def outcome(self, rates, links):
        return Rates(rates)

    @override
    def decision_shapes(self):
        return {}

    @override
    def check(self, decision):
        """Any phases are valid."""

    @override
    def metrics(self, outcome, decision):
        return {}

    @override
    def controller(self, settings):
        raise NotImplementedError


def build_scenario(scenario_type=BlockScenario, **changes):
    defaults = {"num_elements": 6, "irs_positions_m": [[50, 10]], "carrier_hz": 700e6}
    scenario = scenario_type.parse(defaults | {"panel": {"facing_deg": -90}})
    return scenario.replace(**changes)


def compute_statistics(scenario, draw_count):
    """Return the statistics of the first draws, which an online scenario exposes in slot 0."""
    scenario = scenario.replace(time={"slots": 1})
    start = DrawStream(scenario).take(draw_count).start
    world = World.from_start(start, SlotNoise.draw(start, 0, scenario), scenario)
    return world.compute_statistics(scenario)


def measure_block_covariance(samples):
    """Return the covariance (F, F) of `samples` (S, F, ...), without the entries that are NaN."""
    by_block = samples.movedim(1, 0).flatten(1)
    by_block = by_block[:, by_block.isfinite().all(0)]
    return by_block @ by_block.mH / by_block.shape[1]


def choose_zero_phases(channels, scenario, rng):
    return Decision(torch.zeros(len(channels), scenario.num_elements))


@pytest.mark.parametrize("num_blocks", [1, 5])
@pytest.mark.parametrize("num_antennas", [1, 4])
def test_block_axis_follows_the_draw_axis(num_blocks, num_antennas):
    scenario = build_scenario(
        num_blocks=num_blocks, num_antennas=num_antennas, knowledge={"error_db": -10}
    )
    antennas = (num_antennas,) if num_antennas > 1 else ()
    expected = {
        "bs_irs": (7, num_blocks, 6, *antennas),
        "bs_user": (7, num_blocks, 3, *antennas),
        "irs_user": (7, num_blocks, 3, 6),
        "user_peer": (7, num_blocks, 3),
        "user_other_peer": (7, num_blocks, 3, 3),
        "site_user": (7, num_blocks, 3, 2),
        "site_irs": (7, 2, 6),
    }
    draws = DrawStream(scenario).take(7)
    for channels in (draws.true, draws.known, draws.known.estimate.variance):
        assert {name: array.shape for name, array in channels.numpy().items()} == expected


@pytest.mark.parametrize("num_antennas", [1, 4])
@pytest.mark.parametrize("model", ["aperture", "power-law"])
def test_blocks_share_the_gain_shadowing_and_line_of_sight_of_a_flat_array(model, num_antennas):
    changes = {
        "num_antennas": num_antennas,
        "irs_positions_m": [[50, 10], [20, 30]],
        "propagation.links": {"all": {"fades": False, "shadowing_db": 6}, "irs": {"model": model}},
    }
    by_block, flat = (
        DrawStream(build_scenario(scenario_type, **changes)).take(4).true.get_tensors()
        for scenario_type in (BlockScenario, FlatScenario)
    )
    for name in BLOCK_ARRAYS:
        assert flat[name].any(), name
        assert by_block[name].equal(flat[name][:, None].expand_as(by_block[name])), name


def test_scattered_parts_are_independent_between_blocks_and_correlated_between_elements():
    scenario = build_scenario(propagation=RICIAN)
    channels, statistics = DrawStream(scenario).take(2000).true, compute_statistics(scenario, 2000)
    scattered = {
        name: (getattr(channels, name) - mean) / std for name, (mean, std) in statistics.items()
    }
    for name in BLOCK_ARRAYS:
        np.testing.assert_allclose(measure_block_covariance(scattered[name]), np.eye(5), atol=0.05)
    for hop in (scattered["irs_user"], scattered["bs_irs"].mT, scattered["site_irs"]):
        diagonal_neighbours = (hop[..., 0] * hop[..., 4].conj()).mean().real
        assert diagonal_neighbours == pytest.approx(np.sinc(2**0.5), abs=0.03)


def test_ageing_and_estimation_errors_are_independent_between_blocks():
    scenario = build_scenario(
        propagation=RICIAN, knowledge={"error_db": -10, "ageing_correlation": 0.8}
    )
    draws = DrawStream(scenario).take(2000)
    estimate = draws.known.estimate
    for name in BLOCK_ARRAYS:
        true = getattr(draws.true, name)
        # Half of the gain ages, with the variance 2 (1 - 0.8), and the error adds 0.1.
        error = (getattr(draws.known, name) - true) / getattr(estimate.mean_gain, name).sqrt()
        np.testing.assert_allclose(measure_block_covariance(error), 0.3 * np.eye(5), atol=0.015)
        ratio = power_gain(getattr(estimate.mean, name) - true) / getattr(estimate.variance, name)
        assert ratio.nanmean() == pytest.approx(1, abs=0.04), name


def test_estimate_without_mean_gains_averages_over_blocks():
    scenario = build_scenario()
    channels = DrawStream(scenario).take(3).true
    mean_gain = estimate_channels(channels, scenario).mean_gain
    for name, axes in {"bs_user": (1, 3), "irs_user": (1, 3), "user_peer": (1,)}.items():
        gain = power_gain(getattr(channels, name))
        expected = gain.mean(axes, keepdim=True).expand_as(gain)
        np.testing.assert_allclose(getattr(mean_gain, name), expected, rtol=1e-5)


@pytest.mark.parametrize("fading_model", ["jakes", "markov"])
def test_each_block_fades_independently_in_time(fading_model):
    scenario = build_scenario(time={"slots": 14, "speed_m_per_s": 8, "fading_model": fading_model})
    series = record_channels(scenario, 300)
    step_rad = 2 * math.pi * 8 * 0.005 / scenario.wavelength_m
    end_counts = {"bs_irs": 0, "bs_user": 1, "irs_user": 1, "site_user": 1, "user_peer": 2}
    for name, end_count in end_counts.items():
        fading = series[name][0]
        expected = j0(step_rad * LAGS) ** end_count
        if fading_model == "markov":
            expected = j0(step_rad) ** LAGS
        actual = measure_autocorrelation(fading) / power_gain(fading).mean().item()
        np.testing.assert_allclose(actual, expected, atol=0.04, err_msg=name)
        np.testing.assert_allclose(measure_block_covariance(fading[-1]), np.eye(5), atol=0.11)


@pytest.mark.parametrize("num_antennas", [1, 4])
def test_blocks_share_the_doppler_shift_of_the_line_of_sight(num_antennas):
    changes = {"propagation": RICIAN, "num_antennas": num_antennas, "time": {"slots": 3}}
    by_block, flat = (
        record_channels(build_scenario(scenario_type, **changes), 2)
        for scenario_type in (BlockScenario, FlatScenario)
    )
    for name in BLOCK_ARRAYS:
        assert by_block[name][1].equal(flat[name][1][:, :, None]), name


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"num_antennas": 1, "propagation": RICIAN},
        {"time.fading_model": "markov"},
        {"time.movement": f"{move_gauss_markov.__module__}:move_gauss_markov"},
    ],
    ids=str,
)
def test_prediction_errors_have_their_stated_variance(changes):
    defaults = {"time.slots": 12, "time.speed_m_per_s": 8, "knowledge.error_db": -20}
    scenario = build_scenario(**defaults | changes)
    slots = [record.before for record in run_slots(scenario, choose_zero_phases, 24)]
    for name in filter(scenario.count_moving_ends, BLOCK_ARRAYS):
        ratios = []
        for slot in slots:
            estimate = slot.report.channels.estimate
            error = power_gain(getattr(slot.true, name) - getattr(estimate.mean, name))
            variance = getattr(estimate.variance, name)
            assert variance.equal(variance[:, :1].expand_as(error)), name
            ratios.append((error / variance)[variance > 0])
        assert torch.cat(ratios).mean() == pytest.approx(1, abs=0.2), name


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize(("num_blocks", "num_antennas"), [(5, 4), (5, 1), (1, 1)])
def test_exported_channels_are_read_back_with_their_sizes(
    tmp_path, suffix, num_blocks, num_antennas
):
    scenario = build_scenario(num_blocks=num_blocks, num_antennas=num_antennas)
    path = tmp_path / f"channels{suffix}"
    export_channels(path, Evaluation.of(scenario, draws=7, seed=0))
    fitted, channels, _ = load_channels(path, None, BlockScenario.parse({}))
    assert fitted.shapes == scenario.shapes
    for name, expected in DrawStream(scenario).take(7).true.numpy().items():
        np.testing.assert_array_equal(channels[name], expected, strict=True)


def test_block_axis_of_a_file_is_located_by_its_letter(tmp_path):
    expected = DrawStream(build_scenario()).take(7).true.numpy()
    permuted = {"H": expected["irs_user"].transpose(3, 2, 0, 1)}
    write_channels(tmp_path / "channels.npz", expected | permuted)
    arrays = {"irs_user": "H:N,K,S,F"}
    channels = load_channels(tmp_path / "channels.npz", arrays, BlockScenario.parse({})).channels
    np.testing.assert_array_equal(channels["irs_user"], expected["irs_user"], strict=True)


@pytest.mark.parametrize("num_antennas", [1, 4])
def test_estimation_error_of_stored_channels_has_equal_power_on_all_blocks(num_antennas):
    scenario = build_scenario(num_antennas=num_antennas, knowledge={"error_db": -10})
    stored = DrawStream(scenario).take(1).true.numpy()
    draws = DrawStream(scenario.for_file(), stored=stored).take(4000)
    error = power_gain(draws.known.site_user - draws.true.site_user).mean(0)
    expected = 0.1 * power_gain(draws.true.site_user[0]).mean(0).expand_as(error)
    np.testing.assert_allclose(error, expected, rtol=0.08)


def test_custom_role_has_the_channels_of_a_single_antenna_station_at_each_position():
    for index, position_m in enumerate(SITE_POSITIONS_M):
        scenario = build_scenario(
            num_antennas=1,
            station={"position_m": position_m},
            propagation={"links": {"all": {"fades": False, "shadowing_db": 0}}},
        )
        channels = DrawStream(scenario).take(3).true
        assert channels.bs_irs.all()
        np.testing.assert_allclose(channels.site_irs[:, index], channels.bs_irs[:, 0], rtol=1e-5)
        # A direct line of sight has a random phase.
        site_gain = power_gain(channels.site_user[..., index])
        np.testing.assert_allclose(site_gain, power_gain(channels.bs_user), rtol=1e-5)


@pytest.mark.parametrize(
    ("scenario_type", "movement"),
    [
        (BlockScenario, "straight"),
        (BlockScenario, "random-waypoint"),
        (SiteCentredScenario, "straight"),
    ],
)
def test_stationary_role_keeps_its_positions_and_its_hop(scenario_type, movement):
    scenario = build_scenario(scenario_type, num_users=2, time={"slots": 4, "movement": movement})
    first, *_, last = (record.before for record in run_slots(scenario, choose_zero_phases, 2))
    first_sites, last_sites = (slot.world.get_sites(scenario) for slot in (first, last))
    assert first_sites["site"].plane_m.equal(last_sites["site"].plane_m)
    assert first.true.site_irs.equal(last.true.site_irs)
    distance_m = (last_sites["user"].plane_m - first_sites["user"].plane_m).abs()
    np.testing.assert_allclose(distance_m, 3 * 3.0 * 0.005, rtol=1e-6)


def test_waypoints_are_rejected_for_nodes_near_a_stationary_role():
    with pytest.raises(IrslabError, match="requires a disc or a rectangle, and role 'user'"):
        build_scenario(SiteCentredScenario, time={"slots": 4, "movement": "random-waypoint"})
