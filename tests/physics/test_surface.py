import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import iv

from irslab.config import load_scenario
from irslab.config.scenario import Surface
from irslab.physics.draws import DrawStream
from irslab.physics.miso.rates import MisoDecision
from irslab.physics.scoring import score
from irslab.physics.surface import (
    compute_amplitude,
    compute_reflection,
    project_phases,
    quantise_phases,
)


def compute_aligned_snr_db(num_elements, num_draws=1, unit_hops=False, **surface):
    """The scored SNR of one link whose phases are aligned as if the surface were ideal."""
    sizes = {"num_antennas": 1, "num_users": 1, "num_elements": num_elements}
    scenario = load_scenario("miso", power_db=0, surface=surface, **sizes)
    draws = DrawStream(scenario).take(num_draws)
    channels = draws.true.map(torch.sgn) if unit_hops else draws.true
    phases = -(channels.irs_user[:, 0] * channels.bs_irs[..., 0]).angle()
    decision = MisoDecision(phases, torch.ones(num_draws, 1, 1) + 0j)
    rate = score(channels, decision, scenario, draws.phase_error_rad)["sum_se"]
    return 10 * math.log10((2**rate - 1).mean())


def compute_loss_db(**surface):
    return compute_aligned_snr_db(100_000, 2) - compute_aligned_snr_db(100_000, 2, **surface)


@pytest.mark.parametrize("count", [1, 10, 200])
def test_an_aligned_link_gains_as_n_squared(count):
    assert compute_aligned_snr_db(count, unit_hops=True) == pytest.approx(
        20 * math.log10(count), abs=1e-5
    )


@pytest.mark.parametrize(("bits", "expected_db"), [(1, 3.92), (2, 0.91), (3, 0.22)])
def test_quantisation_loss(bits, expected_db):
    assert compute_loss_db(phase_bits=bits) == pytest.approx(expected_db, abs=0.02)


def test_amplitude_loss():
    assert compute_loss_db(min_amplitude=0.2) == pytest.approx(5.51, abs=0.03)


@pytest.mark.parametrize("kappa", [2, 20])
def test_von_mises_noise_costs_its_mean_resultant(kappa):
    resultant = iv(1, kappa) / iv(0, kappa)
    assert compute_loss_db(phase_noise_kappa=kappa) == pytest.approx(
        -20 * np.log10(resultant), rel=0.02
    )
    planned = compute_reflection(torch.tensor([1.0]), Surface(phase_noise_kappa=kappa))
    assert planned.item() == pytest.approx(resultant * np.exp(1j))


def test_the_amplitude_dips_a_quarter_turn_before_its_offset():
    surface = Surface(min_amplitude=0.2)
    phases = 0.43 * math.pi + torch.tensor([-0.5, 0, 0.5]) * math.pi
    expected = [0.2, 0.2 + 0.8 * 0.5**1.6, 1]
    assert compute_amplitude(phases, surface).tolist() == pytest.approx(expected)


@given(phase=st.floats(-1e3, 1e3), bits=st.none() | st.integers(1, 8))
def test_any_phase_reflects_with_unit_modulus_on_the_grid(phase, bits):
    surface, requested_rad = Surface(phase_bits=bits), torch.tensor(phase, dtype=torch.float64)
    coefficient, stated = (
        compute_reflection(requested_rad, surface).item(),
        project_phases(requested_rad, surface),
    )
    assert abs(coefficient) == pytest.approx(1)
    assert 0 <= stated <= 2 * math.pi
    assert compute_reflection(stated, surface).item() == pytest.approx(coefficient)
    if bits is not None:
        assert coefficient**2**bits == pytest.approx(1)
        assert abs(np.angle(coefficient * np.exp(-1j * phase))) <= math.pi / 2**bits + 1e-9


def test_gradients_pass_straight_through_quantisation():
    phases = torch.tensor([0.3, 2.0], requires_grad=True)
    quantise_phases(phases, Surface(phase_bits=1)).sum().backward()
    assert phases.grad.tolist() == [1, 1]
