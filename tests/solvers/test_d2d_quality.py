"""The solution quality of the D2D solvers, on ideal and real surfaces."""

import itertools
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

from irslab.config import load_scenario
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score
from irslab.physics.surface import compute_reflection, compute_reflection_slope
from irslab.solvers.d2d import SOLVERS, exhaustive, joint
from irslab.solvers.d2d.bound import upper_bound
from irslab.solvers.d2d.decide import decide

low_effort_joint = partial(joint, effort=0.1)


def compute_served_se(solver, scenario, num_draws=16):
    draws = DrawStream(scenario).take(num_draws)
    decision = solver(draws.known, scenario, np.random.default_rng(0))
    return score(draws.true, decision, scenario, draws.phase_error_rad)["served_se"]


def solve_assuming_ideal(channels, scenario, rng):
    """Return `joint`'s phases for an ideal surface and exact channels, completed by `decide`."""
    return decide(channels, low_effort_joint(channels, load_scenario(), rng).phases_rad, scenario)


@pytest.mark.parametrize(("cus", "pairs"), [(10, 10), (25, 35)])
def test_joint_beats_the_reference_search_and_both_are_below_the_bound(data, cus, pairs):
    name, scenario = f"d2d-{cus}x{pairs}x50", load_scenario(num_cus=cus, num_pairs=pairs)
    arrays = np.load(data / f"{name}.npz")
    channels = D2DChannels(**{key: torch.as_tensor(arrays[key]) for key in arrays})
    reference = np.load(data / f"{name}.expected.npz")["reference_search"]
    decision = joint(channels, scenario, np.random.default_rng(0))
    joint_se = score(channels, decision, scenario)["served_se"].numpy()
    bound = upper_bound(channels, scenario).numpy()
    assert joint_se.mean() >= 1.01 * reference.mean()
    assert (np.maximum(joint_se, reference) < bound).all()
    assert bound.mean() < 1.25 * joint_se.mean()


def test_joint_beats_the_reference_search_on_a_real_panel(data):
    expected = np.load(data / "d2d-panel.expected.npz")
    no_irs_se, joint_se = (
        evaluate(solver, channels=data / "d2d-panel.npz")["served_se"]
        for solver in ("no-irs", "joint")
    )
    np.testing.assert_allclose(no_irs_se, expected["best_without_irs"], rtol=1e-4)
    assert joint_se.mean() >= 1.004 * expected["reference_search"].mean()


def test_solvers_with_more_degrees_of_freedom_score_higher():
    ranked = [SOLVERS[name] for name in ("random", "scheme-2", "no-irs", "scheme-1")]
    ranked += [low_effort_joint, joint]
    means = [compute_served_se(solver, load_scenario(), 64).mean() for solver in ranked]
    assert all(worse < better for worse, better in itertools.pairwise(means))
    assert means[1] > 0.97 * means[2] and means[3] > 0.95 * means[5]


@pytest.mark.parametrize(
    ("cus", "pairs", "elements", "bits"), [(2, 2, 4, 2), (3, 2, 6, 1), (2, 3, 3, None)]
)
def test_joint_is_within_half_a_percent_of_exhaustive(cus, pairs, elements, bits):
    scenario = load_scenario(
        num_cus=cus, num_pairs=pairs, num_elements=elements, surface={"phase_bits": bits}
    )
    assert (
        compute_served_se(joint, scenario) >= 0.995 * compute_served_se(exhaustive, scenario)
    ).all()


def test_exhaustive_matches_reference_loop():
    surface = {"phase_bits": 2, "min_amplitude": 0.2}
    scenario = load_scenario(num_cus=2, num_pairs=3, num_elements=3, surface=surface)
    channels = DrawStream(scenario).take(16).true
    values = []
    for steps in itertools.product(range(4), repeat=3):
        decision = decide(channels, torch.tensor([steps] * 16) * np.pi / 2, scenario)
        values.append(score(channels, decision, scenario)["served_se"])
    torch.testing.assert_close(compute_served_se(exhaustive, scenario), torch.stack(values).amax(0))


@pytest.mark.parametrize(
    ("elements", "bits", "count"),
    [(19, 1, "524,288"), (50, None, r"8\^50 = 1.4e\+45"), (2000, 16, r"e\+9632")],
)
def test_exhaustive_rejects_large_surface_and_reports_setting_count(elements, bits, count):
    scenario = load_scenario(num_elements=elements, surface={"phase_bits": bits})
    with pytest.raises(IrslabError, match=count):
        compute_served_se(exhaustive, scenario, 1)


def test_the_bound_is_reached_by_a_single_link():
    scenario = load_scenario(num_cus=1, num_pairs=1, d2d_min_rate=50)
    bound = upper_bound(DrawStream(scenario).take(16).true, scenario)
    torch.testing.assert_close(compute_served_se(joint, scenario), bound, rtol=1e-4, atol=0)


@pytest.mark.parametrize("surface", [{"phase_bits": 1}, {"phase_bits": 2}, {"min_amplitude": 0.2}])
def test_joint_beats_ignoring_the_hardware(surface):
    scenario = load_scenario(surface=surface)
    assert (
        compute_served_se(low_effort_joint, scenario).mean()
        > 1.03 * compute_served_se(solve_assuming_ideal, scenario).mean()
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"knowledge.error_db": -20},
        {"knowledge.error_db": 0},
        {"knowledge.ageing_correlation": 0.5},
        {"surface.phase_noise_kappa": 5},
    ],
)
def test_joint_beats_baselines_under_channel_uncertainty(changes):
    scenario = load_scenario(**changes)
    baselines = [
        solve_assuming_ideal,
        *(SOLVERS[name] for name in ("random", "random-phases", "no-irs")),
    ]
    best_baseline_se = max(
        compute_served_se(baseline, scenario, 32).mean() for baseline in baselines
    )
    assert compute_served_se(low_effort_joint, scenario, 32).mean() > best_baseline_se


def test_the_slope_is_the_derivative_of_the_reflection():
    surface = load_scenario(surface={"min_amplitude": 0.2, "phase_noise_kappa": 3}).surface
    phases_rad = torch.linspace(0, 6, 50, dtype=torch.float64)
    change = compute_reflection(phases_rad + 1e-6, surface) - compute_reflection(
        phases_rad - 1e-6, surface
    )
    slope = compute_reflection_slope(phases_rad, compute_reflection(phases_rad, surface), surface)
    torch.testing.assert_close(slope, change / 2e-6, atol=1e-4, rtol=0)


LARGE_SCENARIO_SCRIPT = """
import re, pathlib, numpy, torch
from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.solvers.d2d import joint
torch.set_num_threads(1)
scenario = load_scenario(num_cus=100, num_pairs=140, num_elements=500)
joint(DrawStream(scenario).take(5).true, scenario, numpy.random.default_rng(0), effort=0.02)
print(re.search(r"VmHWM:\\s*(\\d+) kB", pathlib.Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_large_scenario_fits_in_two_gigabytes():
    peak_kb = int(subprocess.check_output([sys.executable, "-c", LARGE_SCENARIO_SCRIPT]))
    assert peak_kb * 1024 < 2e9
