"""Against an independent implementation, and the worked example of the manual."""

import doctest
import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from irslab.config import load_scenario
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.draws import DrawStream
from irslab.physics.miso.rates import MisoDecision
from irslab.physics.scoring import score
from irslab.physics.simulator import evaluate_decision
from irslab.physics.system import build_system
from irslab.solvers.d2d.one_to_one.allocation import SnrEstimate, allocate_resources
from irslab.solvers.network_estimate import NetworkEstimate
from tests.cells import RELEASED_CHANNELS
from tests.physics.channel_statistics import summarize_channels

D2D_SETS = ["d2d-10x10x50", "d2d-25x35x50"]
STANDARD_ERRORS = 4

assert_matches = partial(torch.testing.assert_close, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    "source",
    [
        *((name,) for name in D2D_SETS),
        ("d2d-dense", ".downlink", "d2d-dense"),
        ("d2d-dense", ".uplink", {"preset": "d2d-dense", "link": "uplink"}),
    ],
)
def test_d2d_rates_and_scores(reference, source):
    scenario, channels, expected = reference(*source)
    keys = ("phases_rad", "block", "cu_power_w", "d2d_power_w", "beamformer")
    decision, system = D2DDecision(*map(expected.get, keys)), build_system(scenario)
    achieved = evaluate_decision(system, channels, decision)[0].achieved
    assert_matches(achieved.cu, expected["cu_rate"])
    assert_matches(achieved.d2d, expected["d2d_rate"])
    figures = score(channels, decision, scenario)
    assert_matches(figures["served_se"], expected["served_se"])
    assert_matches(figures["sum_se"], expected["cu_rate"].sum(1) + expected["d2d_rate"].sum(1))


@pytest.mark.parametrize("name", D2D_SETS)
@pytest.mark.parametrize("optimum", ["best_at_these_phases", "best_without_irs"])
@pytest.mark.parametrize("precision", ["to_single", "double"])
def test_exact_optima(reference, name, optimum, precision):
    scenario, channels, expected = reference(name)
    phases = expected["phases_rad"] if optimum == "best_at_these_phases" else None
    snr = SnrEstimate.from_estimate(
        NetworkEstimate.from_channels(channels, scenario), phases, scenario.surface
    ).snr
    links = allocate_resources(SnrEstimate(getattr(snr, precision)()), scenario)
    decision = D2DDecision.from_links(phases, links, scenario)
    assert_matches(score(channels, decision, scenario)["served_se"], expected[optimum])


def test_miso_sum_rates(reference):
    scenario, channels, expected = reference("miso-8x32x8")
    decision = MisoDecision(expected["phases_rad"], expected["beamformer"])
    assert_matches(score(channels, decision, scenario)["sum_se"], expected["sum_se"])


def list_deviations(data, name, num_draws, **changes):
    """The statistics in which fresh draws differ from the whole of the set `name`."""
    cus, pairs, _ = map(int, name.removeprefix("d2d-").split("x"))
    scenario = load_scenario(RELEASED_CHANNELS, num_cus=cus, num_pairs=pairs, **changes)
    fresh = summarize_channels(DrawStream(scenario).take(num_draws).true.numpy())
    stored = json.loads((data / f"{name}.statistics.json").read_text())
    assert fresh.keys() == stored.keys()
    return [
        key
        for key, (mean, error) in stored.items()
        if abs(fresh[key][0] - mean) > STANDARD_ERRORS * math.hypot(error, fresh[key][1])
    ]


@pytest.mark.parametrize("name", D2D_SETS)
def test_fresh_channels_have_the_statistics_of_the_sets(data, name):
    assert list_deviations(data, name, 400) == []


@pytest.mark.parametrize(
    ("change", "statistic"),
    [
        ({"rician_factor": 9}, "irs_cu sight share"),
        ({"shadowing_db": 6}, "tx_cu spread dB"),
        ({"element_gain": 1}, "irs_cu mean dB"),
        ({"direct_exponent": 3.9}, "bs_cu mean dB"),
    ],
)
def test_the_statistics_tell_a_slightly_different_model_apart(data, change, statistic):
    assert statistic in list_deviations(data, D2D_SETS[0], 200, propagation=change)


@pytest.mark.parametrize("name", ["bs_irs", "irs_cu", "tx_irs", "irs_rx"])
def test_default_hops_have_the_gains_of_the_panel_set(data, name):
    """Compare each draw's share of hidden nodes and mean level, within their standard errors."""
    fresh = DrawStream(load_scenario()).take(400).true.numpy()[name]
    summaries = []
    for hop in (fresh, np.load(data / "d2d-panel.npz")[name]):
        gain = (abs(hop) ** 2).mean(-1).reshape(len(hop), -1)
        level_db = np.ma.log10(np.ma.masked_equal(gain, 0)).mean(-1).compressed() * 10
        summaries.append([(gain == 0).mean(-1), level_db])
    for ours, theirs in zip(*summaries, strict=True):
        error = math.hypot(*(values.std() / len(values) ** 0.5 for values in (ours, theirs)))
        assert abs(ours.mean() - theirs.mean()) <= STANDARD_ERRORS * error


def test_the_worked_example_of_the_manual():
    manual = Path(__file__).parents[2] / "docs/model.md"
    outcome = doctest.testfile(str(manual), module_relative=False, encoding="utf-8")
    assert outcome.attempted > 10 and outcome.failed == 0
