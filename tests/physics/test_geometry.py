"""Heights, panels, regions, and the settings of each link type."""

import numpy as np
import pytest
from scipy import stats

from irslab.config import load_scenario
from irslab.errors import IrslabError
from tests.physics.test_propagation import draw_channels, has_distribution

DETERMINISTIC = {"fades": False, "shadowing_db": 0}


def draw_direct_link(user, count=1, **link):
    """Return the direct channels of a station 25 m high. A named `model` is at 3.5 GHz."""
    scenario = load_scenario(
        "miso-geometric",
        station={"position_m": [0, 0, 25]},
        users={"positions_m": [user]},
        propagation={"links": {"bs_user": link}},
        **({"carrier_hz": 3.5e9} if "model" in link else {}),
    )
    return draw_channels(scenario, count)[0]["bs_user"][:, 0]


def compute_loss_db(channel):
    return -20 * np.log10(abs(channel[:, 0]))


@pytest.mark.parametrize(
    ("model", "horizontal_m", "expected_db"),
    [
        # Computed from Table 7.4.1-1 of TR 38.901. The breakpoint is at 560 m.
        ("umi-los", 100, 85.53),
        ("umi-los", 1000, 111.06),
        ("umi-nlos", 100, 105.00),
        ("uma-los", 100, 83.14),
        ("uma-los", 1000, 109.41),
        ("uma-nlos", 1000, 141.67),
        # From ITU-R P.1411. The breakpoint is at 1,750 m, where the loss is 108.16 dB.
        ("two-ray", 100, 83.54),
        ("two-ray", 3500, 120.20),
    ],
)
def test_named_model_has_the_path_loss_of_its_standard(model, horizontal_m, expected_db):
    loss_db = compute_loss_db(
        draw_direct_link([horizontal_m, 0, 1.5], model=model, **DETERMINISTIC)
    )
    assert loss_db == pytest.approx([expected_db], abs=0.02)


@pytest.mark.parametrize(("model", "probability"), [("umi", 0.231), ("uma", 0.348)])
def test_los_probability_matches_the_standard(model, probability):
    loss_db = compute_loss_db(draw_direct_link([100, 0, 1.5], 4000, model=model, **DETERMINISTIC))
    assert (loss_db < 90).mean() == pytest.approx(probability, abs=0.025)


@pytest.mark.parametrize(("model", "std_db"), [("umi-los", 4), ("umi-nlos", 7.82), ("uma-nlos", 6)])
def test_named_model_has_the_shadowing_of_its_standard(model, std_db):
    loss_db = compute_loss_db(draw_direct_link([100, 0, 1.5], 3000, model=model, fades=False))
    assert loss_db.std() == pytest.approx(std_db, rel=0.05)


def test_distance_includes_height_and_link_settings_override_the_power_law():
    loss_db = compute_loss_db(
        draw_direct_link([0, 30, -15], loss_at_1m_db=31, exponent=3, gain_db=4, **DETERMINISTIC)
    )
    assert loss_db == pytest.approx([31 + 30 * np.log10(50) - 4], abs=1e-3)


def test_blockage_has_its_probability_and_loss():
    unblocked_db = compute_loss_db(draw_direct_link([100, 0], **DETERMINISTIC))
    excess_db = (
        compute_loss_db(
            draw_direct_link([100, 0], 3000, blockage=0.3, blockage_db=15, **DETERMINISTIC)
        )
        - unblocked_db
    )
    assert set(excess_db.round(2)) == {0, 15}
    assert (excess_db > 1).mean() == pytest.approx(0.3, abs=0.03)


def test_a_direct_link_may_be_rician():
    amplitude = abs(draw_direct_link([100, 0], 3000, rician_factor=4, shadowing_db=0)[:, 0])
    rms_amplitude = abs(draw_direct_link([100, 0], **DETERMINISTIC)[0, 0])
    assert has_distribution(amplitude / rms_amplitude, stats.rice(8**0.5, scale=0.1**0.5))


def test_the_stations_antennas_form_a_half_wavelength_line():
    channel = draw_direct_link([30, 40, 25], **DETERMINISTIC)[0]
    np.testing.assert_allclose(channel[1:] / channel[:-1], np.exp(0.8j * np.pi), rtol=1e-4)


def test_most_specific_link_key_takes_precedence():
    links = {"all": {"gain_db": 1}, "direct": {"gain_db": 2}, "tx_rx": {"gain_db": 3}}
    baseline = load_scenario(num_cus=2, num_pairs=2, panel={"facing_deg": None})
    before, after = (
        draw_channels(scenario, 2)[0]
        for scenario in (baseline, baseline.replace(propagation={"links": links}))
    )
    for name, gain_db in {"tx_irs": 1, "bs_cu": 2, "tx_rx": 3}.items():
        np.testing.assert_allclose(after[name] / before[name], 10 ** (gain_db / 20), rtol=1e-4)


def test_panel_is_a_planar_array_with_zero_gain_behind():
    scenario = load_scenario(
        "miso-geometric",
        num_elements=6,
        irs_positions_m=[[10, 10, 5]],
        panel={"rows": 2, "facing_deg": 270},
        users={"positions_m": [[30, -50, -25], [10, 11, 5]]},
        propagation={"links": {"irs": {"fades": False, "model": "power-law"}}},
    )
    front, back = draw_channels(scenario, 1)[0]["irs_user"][0].reshape(2, 2, 3)
    # The user in front is 60 m ahead, 20 m across and 30 m down: 70 m away.
    np.testing.assert_allclose(front[:, 1:] / front[:, :-1], np.exp(2j / 7 * np.pi), rtol=1e-4)
    np.testing.assert_allclose(front[1] / front[0], np.exp(-3j / 7 * np.pi), rtol=1e-4)
    assert not back.any()


def test_nodes_are_uniform_in_their_regions():
    scenario = load_scenario(
        cus={"centre_m": [100, -50], "radius_m": 40, "inner_radius_m": 20},
        transmitters={"x_range_m": [0, 200], "y_range_m": [300, 400]},
    )
    _, positions_m = draw_channels(scenario, 300)
    assert has_distribution(abs(positions_m["cu"] - (100 - 50j)) ** 2, stats.uniform(400, 1200))
    assert has_distribution(positions_m["tx"].real, stats.uniform(0, 200))
    assert has_distribution(positions_m["tx"].imag, stats.uniform(300, 100))
    assert (abs(positions_m["rx"].real - 100) <= 100).all() and (
        abs(positions_m["rx"].imag - 350) <= 50
    ).all()
    assert (abs(abs(positions_m["rx"] - positions_m["tx"]) - 30) <= 20.001).all()


def test_explicit_positions_set_the_count_and_are_equal_in_all_draws():
    scenario = load_scenario(transmitters={"positions_m": [[1, 2], [3, 4, 5]]})
    assert scenario.num_pairs == 2
    assert draw_channels(scenario, 3)[1]["tx"].tolist() == [[1 + 2j, 3 + 4j]] * 3


def test_region_replaces_the_preset_region_and_keeps_its_height():
    users = load_scenario("miso-3d", users={"radius_m": 10}).users
    assert (users.shape, users.height_m) == ("disc", -20)
    assert load_scenario("miso-3d", users={"x_range_m": [0, 1]}).users.y_range_m == (-35, 35)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"panel.rows": 3}, "panel.rows: 3 rows do not divide 50"),
        ({"panel.facing_deg": [0, 90]}, "2 values for 1 surfaces"),
        ({"num_cus": 2, "cus.positions_m": [[0, 1]]}, "1 positions for 2 cus"),
        ({"cus.x_range_m": [0, 1]}, "needs both"),
        ({"propagation.links.tx_xr.gain_db": 1}, "did you mean 'tx_rx'"),
        ({"propagation.links.direct.model": "umi"}, "needs a height_m above 1"),
        ({"propagation.links.direct.model": "rma"}, "propagation.links.direct.model"),
        ({"propagation.links.tx_bs.gain_db": 1}, "has no effect"),
        ({"carrier_hz": 28e9, "num_elements": 0}, "carrier_hz: has no effect"),
        ({"panel.facing_deg": "stations"}, "an azimuth in degrees, 'station' or null"),
        ({"panel.facing_deg": [0, "x1"]}, "panel.facing_deg.1: input should be a number"),
        ({"panel.tilt_deg": 91}, "panel.tilt_deg.0: input should be less than or equal to 90"),
        ({"propagation.links.all.model": "aperture"}, "bs_cu is a direct link"),
        (
            {"propagation": {"irs_exponent": 3, "links": {"irs": {"model": "aperture"}}}},
            "irs_exponent: has no effect",
        ),
        ({"time.slots": 10**12}, "time.slots: input should be less than or equal to 10000000"),
        ({"num_blocks": 3}, "each of the 10 CUs needs a block"),
        ({"preset": "d2d-adhoc", "surface.phase_bits": 2}, "needs an IRS"),
    ],
)
def test_invalid_scenario_error_names_the_setting(changes, message):
    with pytest.raises(IrslabError, match=message):
        load_scenario(changes)
