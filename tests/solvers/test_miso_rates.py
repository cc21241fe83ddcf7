"""The MISO fast path from channels to rates agrees with the general formula of `score`."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.physics.link import compute_jain_fairness
from irslab.physics.miso.rates import (
    MisoDecision,
    compute_sum_rate,
    compute_user_rates,
    scale_to_power,
)
from irslab.physics.normals import draw_complex_normals
from irslab.physics.scoring import score
from irslab.physics.surface import compute_reflection, draw_random_phases


@given(
    preset=st.sampled_from(["miso", "miso-geometric"]),
    user_weights=st.lists(st.sampled_from([1, 0, 0.1, 5]), min_size=1, max_size=4).filter(any),
    num_antennas=st.integers(1, 4),
    power_db=st.sampled_from([-20, 5, 60]),
    has_irs=st.booleans(),
    is_zero_forcing=st.booleans(),
)
def test_miso_rates_equal_scored_rates(
    preset, user_weights, num_antennas, power_db, has_irs, is_zero_forcing
):
    scenario = load_scenario(
        preset,
        user_weights=user_weights,
        num_antennas=num_antennas,
        num_elements=5,
        power_db=power_db,
        direct_path=True,
    )
    channels, rng = DrawStream(scenario).take(3).true.double(), np.random.default_rng(0)
    phases_rad = draw_random_phases((3, 5), rng, channels.device) if has_irs else None
    reflection = compute_reflection(phases_rad, scenario.surface) if has_irs else None
    effective = channels.compute_effective(reflection)
    beams = effective.pinverse() if is_zero_forcing else draw_complex_normals(effective.mT, rng)
    beams = scale_to_power(beams.cdouble(), scenario.power_w)

    expected = score(channels, MisoDecision(phases_rad, beams), scenario)
    sum_rate = compute_sum_rate(effective, beams, scenario)
    fairness = compute_jain_fairness(compute_user_rates(effective, beams, scenario.noise_w))
    torch.testing.assert_close(sum_rate, expected["sum_se"], rtol=1e-9, atol=0)
    torch.testing.assert_close(fairness, expected["jain_fairness"], rtol=1e-9, atol=0)
