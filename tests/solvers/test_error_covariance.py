"""The propagated error covariance equals that of sampled estimation errors and phase noise."""

import numpy as np
import pytest
import torch

from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.physics.estimation import get_estimate
from irslab.physics.link import power_gain
from irslab.physics.miso.rates import scale_to_power
from irslab.physics.normals import draw_complex_normals
from irslab.physics.surface import compute_reflection, draw_phase_errors, draw_random_phases
from irslab.physics.system import build_system
from irslab.solvers.error_covariance import ErrorCovariance
from irslab.solvers.miso.equivalent import EquivalentChannels
from irslab.solvers.network_estimate import NetworkEstimate

SAMPLE_COUNT = 20_000
TOLERANCE = 0.04  # the relative standard error of a sampled variance is about 0.01
D2D = {"preset": "d2d", "num_cus": 2, "num_pairs": 2, "num_elements": 4}
# Direct and reflected paths of similar gain, so that no term of the covariance is negligible.
MISO = {"preset": "miso", "num_antennas": 3, "num_users": 2, "num_elements": 3, "direct_path": True}
ESTIMATION_ERROR = {"knowledge.error_db": -3, "knowledge.ageing_correlation": 0.9}
PHASE_NOISE = {"surface.phase_noise_kappa": 2}
UNCERTAINTIES = {
    "estimation error": ESTIMATION_ERROR,
    "phase noise": PHASE_NOISE,
    "both": ESTIMATION_ERROR | PHASE_NOISE,
    "both with amplitude loss": ESTIMATION_ERROR | PHASE_NOISE | {"surface.min_amplitude": 0.2},
}


def draw_known_channels(settings):
    scenario = load_scenario(settings)
    return scenario, DrawStream(scenario).take(1).known.double()


def sample_errors(known, scenario):
    """Return samples of the first draw's effective channels minus their mean, at unit noise.

    The phases are fixed, unless the amplitude depends on them: the model then averages over them.
    """
    rng, surface = np.random.default_rng(0), scenario.surface
    build_network = build_system(scenario).network
    estimate = get_estimate(known[torch.zeros(SAMPLE_COUNT, dtype=torch.long)], scenario)
    phase_count = SAMPLE_COUNT if surface.min_amplitude < 1 else 1
    phases_rad = draw_random_phases((phase_count, scenario.num_elements), rng, known.device)
    phase_error_rad = draw_phase_errors(SAMPLE_COUNT, scenario, rng, known.device)
    reflection = compute_reflection(phases_rad, surface, phase_error_rad)
    samples = build_network(estimate.sample(rng)).apply_reflection(reflection)
    mean = build_network(estimate.mean).apply_reflection(compute_reflection(phases_rad, surface))
    return samples - mean


@pytest.mark.parametrize("uncertainty", UNCERTAINTIES)
@pytest.mark.parametrize("system", [D2D, MISO], ids=["d2d", "miso"])
def test_network_estimate_variance_matches_samples(system, uncertainty):
    scenario, known = draw_known_channels(system | UNCERTAINTIES[uncertainty])
    expected = power_gain(sample_errors(known, scenario)).mean(0)
    actual = NetworkEstimate.from_channels(known, scenario).variance[0]
    assert expected.max() > 0
    torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=0)


@pytest.mark.parametrize("uncertainty", UNCERTAINTIES)
def test_covariance_between_antennas_matches_samples(uncertainty):
    scenario, known = draw_known_channels(MISO | UNCERTAINTIES[uncertainty])
    errors = sample_errors(known, scenario) * scenario.noise_w**0.5
    expected = torch.einsum("srt,sru->rtu", errors.conj(), errors) / SAMPLE_COUNT
    estimate = get_estimate(known, scenario)
    covariance = ErrorCovariance.from_moments(
        estimate.mean.build_network(), estimate.variance.build_network(), scenario.surface
    )
    independent, by_element, inbound = (factor[0] for factor in covariance)
    actual = torch.diag_embed(independent) + (inbound.conj() * by_element[:, None]) @ inbound.mT
    tolerance = TOLERANCE / 2 * expected.abs().max().item()
    assert expected.triu(1).abs().max() > 3 * tolerance
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("uncertainty", UNCERTAINTIES)
def test_equivalent_snr_of_single_user_matches_sampled_error_power(uncertainty):
    settings = MISO | UNCERTAINTIES[uncertainty] | {"num_users": 1, "power_db": 10}
    scenario, known = draw_known_channels(settings)
    estimate, rng = get_estimate(known, scenario), np.random.default_rng(1)
    equivalent = EquivalentChannels.from_moments(estimate.mean, estimate.variance, scenario)
    beam = scale_to_power(draw_complex_normals(known.bs_user.mT, rng).cdouble(), scenario.power_w)
    restored = equivalent.restore_beamformer(beam, scenario.power_w)
    reflection = compute_reflection(torch.zeros_like(known.bs_irs[..., 0].real), scenario.surface)

    error_power = power_gain(sample_errors(known, scenario) @ restored).mean()
    expected = power_gain(estimate.mean.compute_effective(reflection) @ restored) / (
        1 + error_power
    )
    actual = power_gain(equivalent.channels.compute_effective(reflection) @ beam)
    assert error_power > 1
    torch.testing.assert_close(actual, expected, rtol=TOLERANCE, atol=0)
