"""Jakes fading and the shared predictor: their autocorrelation and their stated variance."""

import math

import numpy as np
import pytest
import torch
from scipy.special import j0

from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.physics.link import power_gain
from irslab.physics.online.world import SlotNoise, World
from tests.cells import RELEASED_CHANNELS
from tests.online.test_world import run_slots

RADIANS_PER_M = 2 * math.pi * 700e6 / 3e8
STEP_RAD = RADIANS_PER_M * 30 / 3.6 * 0.005
LAGS = np.arange(1, 11)
SPEEDS_M_PER_S = {"cu": 0.0, "tx": 4.0, "rx": 12.0}


def build_scenario(**changes):
    settings = {"num_cus": 3, "num_pairs": 5, "num_elements": 6, "traffic.packets_per_slot": None}
    return load_scenario("d2d-online", **settings | changes)


def record_channels(scenario, episode_count):
    """Return each array's fading and line of sight, with the slot as first axis."""
    start = DrawStream(scenario).take(episode_count).start
    world, records = World.from_start(start, SlotNoise.draw(start, 0, scenario), scenario), []
    for slot in range(1, scenario.time.slots + 1):
        statistics = world.compute_statistics(scenario)
        records.append({name: (world.fading[name], statistics[name].mean) for name in statistics})
        world = world.advance(SlotNoise.draw(start, slot, scenario), scenario)
    return {
        name: [
            torch.stack(part) for part in zip(*(record[name] for record in records), strict=True)
        ]
        for name in records[0]
    }


def measure_autocorrelation(series):
    return np.array([(series[lag:] * series[:-lag].conj()).mean().item() for lag in LAGS])


@pytest.mark.parametrize("preset", ["d2d", "miso"])
def test_fading_has_its_autocorrelation_with_zero_one_and_two_moving_ends(preset):
    time = {"slots": 24, "speed_m_per_s": 30 / 3.6}
    scenario = build_scenario(**{"time.slots": 24})
    end_counts = {"bs_irs": 0, "bs_cu": 1, "tx_irs": 1, "tx_rx": 2, "tx_cu": 2}
    if preset == "miso":  # its users have no positions
        scenario = load_scenario("miso", num_elements=4, carrier_hz=700e6, time=time)
        end_counts = {"bs_irs": 0, "irs_user": 1}
    series = record_channels(scenario, 500)
    for name, end_count in end_counts.items():
        fading = series[name][0]
        power = power_gain(fading).mean().item()
        assert power == pytest.approx(1, abs=0.05), name
        expected = j0(STEP_RAD * LAGS) ** end_count
        np.testing.assert_allclose(measure_autocorrelation(fading) / power, expected, atol=0.025)
        assert (power_gain(fading[-1]) < 0.1).float().mean() == pytest.approx(0.095, abs=0.02)


def move_at_role_speed(movers, scenario):
    direction = torch.nn.functional.normalize(movers.velocity_m_per_s, dim=-1)
    return SPEEDS_M_PER_S[movers.role] * direction


def test_each_link_fades_at_the_speeds_of_its_two_ends():
    scenario = build_scenario(
        **{"time.slots": 24, "time.movement": f"{__name__}:move_at_role_speed"}
    )
    series = record_channels(scenario, 400)
    for name in ("bs_cu", "bs_rx", "tx_cu", "tx_rx"):
        speeds = (SPEEDS_M_PER_S.get(role, 0) for role in scenario.arrays[name].roles)
        expected = math.prod(j0(RADIANS_PER_M * speed * 0.005 * LAGS) for speed in speeds)
        fading = series[name][0]
        actual = measure_autocorrelation(fading) / power_gain(fading).mean().item()
        np.testing.assert_allclose(actual, expected, atol=0.03)


def move_east(movers, scenario):
    return np.broadcast_to([6.0, 0], movers.position_m.shape).copy()


@pytest.mark.parametrize("fading_model", ["jakes", "markov"])
@pytest.mark.parametrize("model", ["aperture", "power-law"])
def test_line_of_sight_rotates_with_its_doppler_shift_under_jakes(model, fading_model):
    scenario = load_scenario(
        "miso-geometric",
        users={"positions_m": [[350, -390]]},  # 3-4-5 triangles from the surface and the station
        station={"position_m": [750, -90]},
        propagation={"links": {"irs": {"model": model}, "direct": {"rician_factor": 1}}},
        time={"slots": 3, "movement": f"{__name__}:move_east", "fading_model": fading_model},
    )
    series = record_channels(scenario, 1)
    for name, radial_fraction in {"irs_user": 0.6, "bs_user": -0.8, "bs_irs": 0}.items():
        expected = -RADIANS_PER_M * 6 * radial_fraction * 0.005 * (fading_model == "jakes")
        mean = series[name][1]
        np.testing.assert_allclose((mean[1:] / mean[:-1]).angle(), expected, atol=2e-3)


def test_scattered_parts_stay_correlated_in_space():
    for fading_model in ("jakes", "markov"):
        scenario = build_scenario(**{"time.slots": 30, "time.fading_model": fading_model})
        fading = record_channels(scenario, 800)["tx_irs"][0][-1]
        diagonal_neighbours = (fading[..., 0] * fading[..., 4].conj()).mean().real
        assert diagonal_neighbours == pytest.approx(np.sinc(2**0.5), abs=0.04)


def move_gauss_markov(movers, scenario):
    innovation = scenario.time.speed_m_per_s * movers.normals[..., :2] / 2**0.5
    return 0.99 * movers.velocity_m_per_s + (1 - 0.99**2) ** 0.5 * innovation


def list_slots(scenario):
    return [record.before for record in run_slots(scenario, episodes=32)]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"knowledge.error_db": None},
        {"time.report_delay_slots": 0},
        {"time.report_delay_slots": 4},
        {"time.speed_m_per_s": 1, "knowledge.error_db": -10},
        {"time.speed_m_per_s": 50},
        RELEASED_CHANNELS | {"time.fading_model": "markov", "time.speed_m_per_s": 3},
        {"num_antennas": 2, "irs_positions_m": [[400, 0], [0, 400]], "link": "uplink"},
        {"time.movement": f"{__name__}:move_gauss_markov"},
    ],
    ids=str,
)
def test_prediction_errors_have_their_stated_variance(changes):
    """A Gaussian error exceeds three times its variance in 5% of the cases."""
    scenario = build_scenario(**{"time.slots": 30} | changes)
    slots = list_slots(scenario)
    for name in filter(scenario.count_moving_ends, scenario.shapes):
        ratios = []
        for slot in slots:
            estimate = slot.report.channels.estimate
            error = power_gain(getattr(slot.true, name) - getattr(estimate.mean, name))
            variance = getattr(estimate.variance, name)
            ratios.append((error / variance)[variance > 0])
        ratios = torch.cat(ratios)
        assert ratios.clamp_max(30).mean() == pytest.approx(1, abs=0.2), name
        assert 0.025 < (ratios > 3).float().mean() < 0.1, name


def test_prediction_has_less_error_than_the_delayed_report_and_tracks_the_mean_gain():
    scenario = build_scenario(**{"time.slots": 30, "num_elements": 16, "panel.facing_deg": None})
    slots = list_slots(scenario)[10:]
    for name, max_error in {"bs_cu": 0.05, "tx_cu": 0.12, "tx_irs": 0.02}.items():
        true, delayed, mean, tracked, gain = (
            torch.stack(part)
            for part in zip(*(select_parts(slot, name, scenario) for slot in slots), strict=True)
        )
        error, delayed_error = (
            (power_gain(true - estimate) / gain).mean() for estimate in (mean, delayed)
        )
        assert error < max_error and error < delayed_error / 3, name
        assert (tracked / gain).log().abs().median() < 0.35, name


def select_parts(slot, name, scenario):
    known = slot.report.channels
    parts = slot.true, known, known.estimate.mean, known.estimate.mean_gain
    mean_gain = slot.world.compute_statistics(scenario)[name].mean_gain
    return *(getattr(part, name) for part in parts), mean_gain
