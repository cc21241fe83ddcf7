"""Mathematical properties of the MISO beamformers, for given effective channels."""

from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.physics.link import power_gain
from irslab.physics.miso.rates import compute_sum_rate, compute_transmit_power, get_user_weights
from irslab.solvers.miso import uplink
from irslab.solvers.miso.beamforming import compute_regularised_beams, run_wmmse
from irslab.solvers.miso.effective import normalise_channels
from irslab.solvers.miso.zero_forcing import (
    compute_water_filling,
    compute_zero_forcing_beams,
    select_user_sets,
)

SIZES = st.integers(1, 5)
POWERS_DB = st.sampled_from([-20, 0, 30])


def build_case(num_users, num_antennas, power_db, num_draws=6):
    """Return a scenario with unequal weights and non-unit noise, effective channels, and a dual."""
    scenario = load_scenario(
        "miso",
        user_weights=list(range(1, num_users + 1)),
        num_antennas=num_antennas,
        power_db=power_db,
        noise_db=-3,
    )
    generator, shape = torch.Generator().manual_seed(0), (num_draws, num_users)
    effective = torch.randn(*shape, num_antennas, dtype=torch.complex128, generator=generator)
    return scenario, effective, torch.randn(shape, generator=generator).double().softmax(-1)


@given(SIZES, SIZES, POWERS_DB)
def test_regularised_beams_match_closed_form(num_users, num_antennas, power_db):
    scenario, effective, dual = build_case(num_users, num_antennas, power_db)
    power = dual.flip(0)
    covariance = effective.mH @ (scenario.power_w * dual[..., None] * effective)
    noise = scenario.noise_w * torch.eye(num_antennas)
    directions = torch.linalg.solve(covariance + noise, effective.mH)
    amplitudes = (scenario.power_w * power[:, None]).sqrt()
    expected = directions / directions.norm(dim=1, keepdim=True) * amplitudes
    actual = compute_regularised_beams(effective, dual, power, scenario)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("scale", [0, 1e-25, 1, 1e15])
@pytest.mark.parametrize("num_users, num_antennas", [(2, 4), (4, 2)])
def test_beams_and_gradients_are_finite_in_float32(scale, num_users, num_antennas):
    scenario, effective, dual = build_case(num_users, num_antennas, 30)
    effective[:, 1] = effective[:, 0]
    dual[0] = torch.eye(num_users)[0]
    effective, dual = (scale * effective).cfloat().requires_grad_(), dual.float().requires_grad_()
    for beams in (
        compute_regularised_beams(effective, dual, dual, scenario),
        run_wmmse(effective, scenario, 2),
    ):
        assert beams.dtype == torch.complex64
        assert compute_transmit_power(beams).tolist() == pytest.approx(
            6 * [1e3 * (scale > 0)], rel=1e-5
        )
    compute_regularised_beams(effective, dual, dual, scenario).real.sum().backward()
    assert effective.grad.isfinite().all() and dual.grad.isfinite().all()


@given(SIZES, SIZES, POWERS_DB)
def test_wmmse_sweep_never_lowers_sum_rate(num_users, num_antennas, power_db):
    scenario, effective, _ = build_case(num_users, num_antennas, power_db)
    beams = run_wmmse(effective, scenario, 0)
    for _ in range(4):
        previous_rate = compute_sum_rate(effective, beams, scenario)
        beams = run_wmmse(effective, scenario, 1, beams)
        assert (compute_sum_rate(effective, beams, scenario) >= previous_rate * (1 - 1e-9)).all()
    torch.testing.assert_close(beams, run_wmmse(effective, scenario, 4))


@pytest.mark.parametrize("power_db", [-20, 5, 30])
def test_more_sweeps_do_not_improve_wmmse_fixed_point(power_db):
    scenario, effective, _ = build_case(4, 4, power_db, num_draws=20)
    beams = uplink.find_wmmse_fixed_point(effective, scenario)
    sum_rate = compute_sum_rate(effective, beams, scenario).mean()
    for initial_beams in beams, None:
        reference = run_wmmse(effective, scenario, 300, initial_beams)
        assert sum_rate > 0.998 * compute_sum_rate(effective, reference, scenario).mean()


@given(SIZES, SIZES, POWERS_DB)
def test_downlink_rate_equals_uplink_rate_and_respects_bound(num_users, num_antennas, power_db):
    scenario, effective, dual = build_case(num_users, num_antennas, power_db)
    normalised, weights = normalise_channels(effective, scenario), get_user_weights(scenario, dual)
    beams = uplink.compute_downlink_beams(effective, dual, scenario)
    expected = uplink.compute_uplink_rate(normalised, dual, weights)
    torch.testing.assert_close(compute_sum_rate(effective, beams, scenario), expected)
    best_beams = uplink.find_wmmse_fixed_point(effective, scenario)
    upper_bound = uplink.compute_rate_upper_bound(normalised, weights)
    assert (compute_sum_rate(effective, best_beams, scenario) <= upper_bound + 1e-9).all()


def test_uplink_gradient_matches_autograd():
    scenario, normalised, dual = build_case(4, 3, 0)
    weights = get_user_weights(scenario, normalised)
    uplink.compute_uplink_rate(normalised.requires_grad_(), dual, weights).sum().backward()
    gradient, _ = uplink.compute_uplink_gradient(normalised.detach(), dual, weights)
    torch.testing.assert_close(gradient * 2 / torch.tensor(2.0).double().log(), normalised.grad)


def test_water_filling_skips_high_cost_and_zero_weight_users():
    cost = torch.tensor([0.1, 0.5, 5, 0.01, torch.inf])
    power = compute_water_filling(cost, torch.tensor([1.0, 3, 1, 0, 1]))
    assert power.tolist() == pytest.approx([0.3, 0.7, 0, 0, 0])


def test_zero_forcing_selects_near_optimal_users_and_nulls_interference():
    scenario, effective, _ = build_case(6, 3, 10, num_draws=30)
    weights = get_user_weights(scenario, effective)
    is_served = select_user_sets(normalise_channels(effective, scenario), weights)
    assert (is_served[:, -1].sum(-1) == 3).all()
    beams = compute_zero_forcing_beams(effective, is_served[:, 0], scenario)
    interference = power_gain(effective @ beams) * is_served[:, 0, :, None] * (1 - torch.eye(6))
    assert interference.max() < 1e-15

    def compute_subset_rate(users):
        mask = torch.tensor([user in users for user in range(6)]).expand(30, -1)
        subset_beams = compute_zero_forcing_beams(effective, mask, scenario)
        return compute_sum_rate(effective, subset_beams, scenario)

    subsets = [users for size in (1, 2, 3) for users in combinations(range(6), size)]
    optimal_rate = torch.stack([compute_subset_rate(users) for users in subsets]).amax(0).mean()
    assert compute_sum_rate(effective, beams, scenario).mean() > 0.98 * optimal_rate
