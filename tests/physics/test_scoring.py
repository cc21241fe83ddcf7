import math
from dataclasses import replace

import pytest
import torch

from irslab.config import load_scenario
from irslab.errors import IrslabError
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.draws import DrawStream
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision, compute_transmit_power, scale_to_power
from irslab.physics.scoring import score
from irslab.physics.surface import compute_reflection
from irslab.physics.system import build_system
from irslab.solvers.d2d.one_to_one.allocation import SnrEstimate, allocate_resources
from irslab.solvers.network_estimate import NetworkEstimate

# Limits and noise of 1 W, so that a power gain is an SNR.
CELL = load_scenario(
    num_cus=3,
    num_pairs=3,
    num_elements=2,
    cu_power_dbm=30,
    d2d_power_dbm=30,
    noise_dbm_per_hz=30,
    bandwidth_hz=1,
    cu_min_rate=2,
    d2d_min_rate=2,
)
DOWNLINK = load_scenario("miso", num_antennas=3, num_users=2, num_elements=2, power_db=0)
D2D = D2DDecision(torch.zeros(1, 2), torch.tensor([[1, 0, -1]]), torch.ones(1, 3), torch.ones(1, 3))
SHARED_CELL = CELL.replace(pairs_per_block=2, num_antennas=2, num_blocks=4)
SHARED = replace(D2D, block=torch.tensor([[3, 0, 3]]), beamformer=torch.tensor([[[1j, 0]] * 3]))
MISO = MisoDecision(None, torch.tensor([[[0.5, 0], [0, 0.5j], [0, 0]]]))
SMALL = {
    "d2d": {"num_cus": 3, "num_pairs": 4, "num_elements": 6},
    "miso": {"num_antennas": 3, "num_users": 2, "num_elements": 6, "direct_path": True},
}


def as_floats(figures):
    return {name: value.item() for name, value in figures.items()}


def test_d2d_figures_of_a_case_worked_by_hand():
    gains = {name: torch.zeros(1, *shape) for name, shape in DrawStream(CELL).shapes.items()}
    gains |= {
        "bs_cu": torch.tensor([[2.0, 14, 3]]),
        "tx_rx": torch.tensor([[30.0, 62, 1000]]),
        "tx_cu": torch.ones(1, 3, 3),
        "bs_rx": torch.ones(1, 3),
    }
    channels = D2DChannels(**{name: gain.sqrt() + 0j for name, gain in gains.items()})
    # The CUs get 1, 3 and 2 bit/s/Hz and the pairs 4, 5 and 0. The first CU misses its minimum,
    # which also discounts the second pair.
    assert as_floats(score(channels, D2D, CELL)) == pytest.approx(
        {
            "sum_se": 15,
            "served_se": 9,
            "cu_se": 5,
            "d2d_se": 4,
            "outage": 1 / 3,
            "admitted_pairs": 1,
            "jain_fairness": 9**2 / (6 * (9 + 4 + 16)),
            "transmit_power_w": 5,
            "energy_efficiency": 9 / (5 + 1 + 2 * 0.005),
        }
    )
    assert score(channels, replace(D2D, phases_rad=None), CELL)["energy_efficiency"].item() == (
        pytest.approx(9 / (5 + 1))
    )


def test_miso_figures_of_a_case_worked_by_hand():
    direct = torch.tensor([[[math.sqrt(24), 2, 9], [5, 0, 0j]]])
    channels = MisoChannels(torch.ones(1, 2, 3) + 0j, torch.ones(1, 2, 2) + 0j, direct)
    # The first user gets 6 W against 1 W of interference and 1 W of noise; the second nothing.
    assert as_floats(score(channels, MISO, DOWNLINK.replace(user_weights=[3, 1]))) == pytest.approx(
        {
            "sum_se": 3 * 2,
            "outage": 0.5,
            "jain_fairness": 0.5,
            "transmit_power_w": 0.5,
            "energy_efficiency": 6 / 1.5,
        }
    )


@pytest.mark.parametrize(
    ("decision", "field", "value", "message"),
    [
        (D2D, "block", [[0, 1, 3]], "C3"),
        (D2D, "block", [[0, 1, -2]], "C3"),
        (D2D, "block", [[2, -1, 2]], "C4"),
        (D2D, "block", [[0.0, 1, 2]], "int64"),
        (D2D, "cu_power_w", [[1, 1.001, 1]], "C5"),
        (D2D, "cu_power_w", [[1, -1e-9, 1]], "C5"),
        (D2D, "d2d_power_w", [[1.001, 1, 1]], "C6"),
        (D2D, "d2d_power_w", [[-1e-9, 1, 1]], "C6"),
        (D2D, "d2d_power_w", [1.0, 1, 1], r"d2d_power_w as a tensor of shape \(1, 3\)"),
        (D2D, "phases_rad", [[0.0, 0, 0]], r"phases_rad as a tensor of shape \(1, 2\)"),
        (D2D, "phases_rad", [[0, math.nan]], "phases_rad that is not finite"),
        (D2D, "phases_rad", [[1, 2j]], "complex phases_rad"),
        (D2D, "beamformer", [[[1j], [1], [1]]], "beamformer, which is not a variable of this"),
        (SHARED, "block", [[3, 3, 3]], r"more than 2 pairs on one block \(C4\); see pairs_per_b"),
        (SHARED, "block", [[3, 3, 4]], "a block that does not exist"),
        (SHARED, "beamformer", None, r"beamformer as a tensor of shape \(1, 3, 2\)"),
        (SHARED, "beamformer", [[[1j, 0], [0, 1], [1, 1]]], "not of unit norm"),
        (MISO, "beamformer", [[[1j, 0], [0, 0.01], [0, 0]]], "above the power limit"),
        (MISO, "beamformer", [[[1j, 0, 0], [0, 0, 0]]], r"shape \(1, 3, 2\)"),
        (MISO, "beamformer", [[[1.0, 0], [0, 0], [0, 0]]], "not complex"),
        (MISO, "beamformer", [[[1j, 0], [0, math.inf], [0, 0]]], "not finite"),
    ],
)
def test_each_broken_constraint_is_refused(decision, field, value, message):
    system = build_system(
        CELL if decision is D2D else DOWNLINK if decision is MISO else SHARED_CELL
    )
    system.validate_decision(decision, 1)
    with pytest.raises(IrslabError, match=message):
        system.validate_decision(replace(decision, **{field: value and torch.tensor(value)}), 1)


@pytest.mark.parametrize(("decision", "scenario"), [(D2D, DOWNLINK), (MISO, CELL)])
def test_a_decision_for_the_other_system_is_refused(decision, scenario):
    with pytest.raises(IrslabError, match=r"is not a \w+Decision"):
        score(DrawStream(scenario).take().true, decision, scenario)


def test_a_beamformer_is_scaled_to_the_limit_unless_it_is_zero():
    scaled = scale_to_power(MISO.beamformer * torch.tensor([1e-9, 1e9, 0])[:, None, None], 7.0)
    assert compute_transmit_power(scaled).tolist() == pytest.approx([7, 7, 0])


def decide_and_score(channels, phases, scenario):
    """Exact blocks and powers, or matched filters, at the given phases."""
    coefficients = compute_reflection(phases, scenario.surface)
    if scenario.system == "d2d":
        snr_estimate = SnrEstimate.from_estimate(
            NetworkEstimate.from_channels(channels, scenario.made_certain()),
            phases,
            scenario.surface,
        )
        decision = D2DDecision.from_links(
            phases, allocate_resources(snr_estimate, scenario), scenario
        )
    else:
        beamformer = scale_to_power(channels.compute_effective(coefficients).mH, scenario.power_w)
        decision = MisoDecision(phases, beamformer)
    return score(channels, decision, scenario)


@pytest.fixture(params=SMALL)
def case(request):
    surface = {"min_amplitude": 0.2, "phase_noise_kappa": 8}
    scenario = load_scenario(request.param, surface=surface, **SMALL[request.param])
    phases = torch.rand(4, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return DrawStream(scenario).take(4).true.double(), 2 * math.pi * phases, scenario


def test_gradients_match_finite_differences(case):
    channels, phases, scenario = case

    def objective(phases):
        return decide_and_score(channels, phases, scenario)[scenario.score]

    assert torch.autograd.gradcheck(objective, phases.requires_grad_(), atol=1e-7, rtol=1e-5)
    assert torch.autograd.grad(objective(phases).sum(), phases)[0].abs().max() > 1e-2


def test_a_batch_equals_a_loop(case):
    channels, phases, scenario = case
    batch = decide_and_score(channels, phases, scenario)
    for draw in range(len(channels)):
        one = slice(draw, draw + 1)
        alone = decide_and_score(channels[one], phases[one], scenario)
        torch.testing.assert_close(alone, {name: value[one] for name, value in batch.items()})


def test_cascades_rebuild_the_channels():
    scenario = load_scenario(**SMALL["d2d"])
    network = build_system(scenario).network(DrawStream(scenario).take(2).true.double())
    coefficients = compute_reflection(torch.arange(12.0).double().reshape(2, 6), scenario.surface)
    reflected = network.apply_reflection(coefficients) - network.apply_reflection(None)
    receiver, sender = torch.tensor([[2, 6], [0, 3]]), torch.tensor([[4, 0], [1, 1]])
    torch.testing.assert_close(
        (network.gather_cascades(receiver, sender) * coefficients[:, None]).sum(-1),
        reflected[torch.arange(2)[:, None], receiver, sender],
    )
    by_element = torch.stack([network.compute_element_cascades(n) for n in range(6)], -1)
    torch.testing.assert_close((by_element * coefficients[:, None, None]).sum(-1), reflected)
    torch.testing.assert_close(network.sum_cascades(1 + 0 * reflected), by_element.sum((1, 2)))


def test_a_lossy_amplifier_lowers_energy_efficiency_alone():
    channels = DrawStream(DOWNLINK).take().true
    decision = replace(MISO, phases_rad=torch.zeros(1, 2))
    ideal, lossy = (
        as_floats(score(channels, decision, DOWNLINK.replace(amplifier_efficiency=share)))
        for share in (1, 0.25)
    )
    assert lossy == ideal | {"energy_efficiency": pytest.approx(ideal["sum_se"] / (2 + 1 + 0.01))}
