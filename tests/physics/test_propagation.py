"""Node positions, and the channels that they imply."""

import numpy as np
import pytest
from scipy import stats

from irslab.config import load_scenario
from irslab.errors import IrslabError
from irslab.physics.draws import DrawStream
from tests.cells import RELEASED_CHANNELS

PURE_LOS = {"rician_factor": 1e14}
D2D_SCENARIO = load_scenario(RELEASED_CHANNELS, num_cus=2, num_pairs=3, num_elements=5)


def draw_channels(scenario, count):
    """Return the channels of `count` draws, and the node positions as x + jy."""
    stream = DrawStream(scenario)
    channels = stream.take(count).true.numpy()
    return channels, {role: sites.plane_m.numpy() for role, sites in stream.sites.items()}


def has_distribution(samples, distribution):
    return stats.kstest(samples.ravel(), distribution.cdf).pvalue > 1e-3


def compute_los_hop(offset_m, element_count):
    """Return the line-of-sight hop of one surface, by the manual's formula."""
    gain = 2**0.5 * 1e-2 * np.maximum(abs(offset_m), 1) ** -2.2
    phase_step = np.pi * np.sin(np.angle(offset_m))
    return gain[..., None] ** 0.5 * np.exp(1j * phase_step[..., None] * np.arange(element_count))


def test_node_positions_have_their_documented_distributions():
    _, positions_m = draw_channels(D2D_SCENARIO, 2000)
    link = positions_m["rx"] - positions_m["tx"]
    for name in ("cu", "tx"):
        assert has_distribution(abs(positions_m[name]) ** 2, stats.uniform(10**2, 500**2 - 10**2))
    for offset in (positions_m["cu"], positions_m["tx"], link):
        assert has_distribution(np.angle(offset), stats.uniform(-np.pi, 2 * np.pi))
    assert has_distribution(abs(link), stats.uniform(10, 40))
    np.testing.assert_allclose(positions_m["irs"][:, 0], positions_m["tx"].mean(1), atol=1e-3)


def test_direct_links_have_path_loss_shadowing_and_rayleigh_fading():
    unshadowed, positions_m = draw_channels(
        D2D_SCENARIO.replace(propagation={"shadowing_db": 0}), 2000
    )
    shadowed, _ = draw_channels(D2D_SCENARIO, 2000)
    offsets = {
        "bs_cu": positions_m["cu"],
        "bs_rx": positions_m["rx"],
        "tx_rx": positions_m["rx"] - positions_m["tx"],
        "tx_cu": positions_m["cu"][:, None] - positions_m["tx"][..., None],
    }
    for name, offset in offsets.items():
        assert has_distribution(
            abs(unshadowed[name]) ** 2 / (1e-2 * abs(offset) ** -4), stats.expon()
        )
        assert has_distribution(
            20 * np.log10(abs(shadowed[name] / unshadowed[name])), stats.norm(0, 8)
        )


def test_hops_have_their_rician_factor():
    channels, positions_m = draw_channels(D2D_SCENARIO, 2000)
    relative = channels["irs_cu"] / compute_los_hop(positions_m["cu"] - positions_m["irs"], 5)
    assert relative.mean() == pytest.approx((10 / 11) ** 0.5, abs=0.01)
    assert relative.var() == pytest.approx(1 / 11, rel=0.03)


def test_elements_are_split_between_surfaces():
    scenario = D2D_SCENARIO.replace(irs_positions_m=[[200, 30], [-90, -250]], propagation=PURE_LOS)
    channels, positions_m = draw_channels(scenario, 10)
    for name, node in {"bs_irs": "bs", "irs_cu": "cu", "tx_irs": "tx", "irs_rx": "rx"}.items():
        parts = (
            compute_los_hop(positions_m[node] - (200 + 30j), 3),
            compute_los_hop(positions_m[node] + (90 + 250j), 2),
        )
        np.testing.assert_allclose(channels[name], np.concatenate(parts, -1).squeeze(), rtol=1e-4)


def test_station_hop_has_rank_one_per_surface():
    scenario = load_scenario(
        "miso-geometric", irs_positions_m=[[50, 10], [30, -40]], **RELEASED_CHANNELS
    ).replace(propagation=PURE_LOS)
    channels, positions_m = draw_channels(scenario, 300)
    parts = [
        np.outer(
            compute_los_hop(-irs_m, 16), np.exp(1j * np.pi * np.sin(np.angle(irs_m)) * np.arange(8))
        )
        for irs_m in np.array([50 + 10j, 30 - 40j])
    ]
    np.testing.assert_allclose(channels["bs_irs"][0], np.concatenate(parts), rtol=1e-4)
    to_users = compute_los_hop(positions_m["user"] - (30 - 40j), 16)
    np.testing.assert_allclose(channels["irs_user"][..., 16:], to_users, rtol=1e-4)
    assert has_distribution(abs(positions_m["user"] - 60) ** 2, stats.uniform(0, 100))


def test_rayleigh_miso_has_unit_variance():
    channels, _ = draw_channels(load_scenario("miso", direct_path=True), 30)
    assert all(has_distribution(abs(channel) ** 2, stats.expon()) for channel in channels.values())


def test_distances_are_floored_at_one_metre():
    channels, _ = draw_channels(
        D2D_SCENARIO.replace(irs_positions_m=[[0, 0]], propagation=PURE_LOS), 1
    )
    np.testing.assert_allclose(abs(channels["bs_irs"]) ** 2, 2**0.5 * 1e-2, rtol=1e-4)


def compute_quadrupled_path_gain(distance_m, exponent):
    return 4e-2 * distance_m**-exponent


def test_a_path_loss_plugin_sets_the_gain_of_every_link():
    plugin = "tests.physics.test_propagation:compute_quadrupled_path_gain"
    plugin_channels, _ = draw_channels(D2D_SCENARIO.replace(propagation={"path_loss": plugin}), 3)
    for name, channel in draw_channels(D2D_SCENARIO, 3)[0].items():
        np.testing.assert_allclose(plugin_channels[name], 2 * channel, rtol=1e-5)


def test_error_names_the_plugin_that_cannot_be_imported():
    with pytest.raises(IrslabError, match="cannot import absent:gain"):
        draw_channels(D2D_SCENARIO.replace(propagation={"path_loss": "absent:gain"}), 1)
