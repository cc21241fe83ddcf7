"""The general SINR against a loop over links, and each fast path against the general SINR."""

import math

import pytest
import torch
from hypothesis import given

from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.physics.links import NO_ANTENNA, SILENT, Links
from irslab.physics.network import Network
from irslab.physics.sinr import compute_general_sinr, compute_sinr
from irslab.physics.surface_model import SurfaceResponse
from irslab.physics.system import build_system
from tests.cells import cells
from tests.physics.test_variables import draw_decision


def draw_complex(*shape):
    generator = torch.Generator().manual_seed(math.prod(shape))
    return torch.randn(*shape, dtype=torch.complex128, generator=generator)


def build_two_cell_case():
    """Two stations with 2 antennas and 1, four links on three blocks, and active 2 x 2 groups."""
    network = Network(draw_complex(2, 3, 5, 3), draw_complex(2, 3, 5, 4), draw_complex(2, 1, 3, 4))
    links = Links(
        block=torch.tensor([[0, 0, 2, 2], [1, SILENT, 1, 1]]),
        power=torch.tensor([[1, 2, 0.5, 3], [2, 1, 1, 0.1]], dtype=torch.float64),
        beams=draw_complex(2, 2, 2),
        transmitter=torch.tensor([[[0, 1], [0, 1], [2, NO_ANTENNA], [2, NO_ANTENNA]]]),
        receiver=torch.tensor([[[3, 4], [0, NO_ANTENNA], [1, 2], [0, NO_ANTENNA]]]),
    )
    return network, SurfaceResponse(draw_complex(2, 2, 2, 2), noise_power=0.3), links


def compute_sinr_by_loop(network, response, links, draw, link):
    if (block := links.block[draw, link]) == SILENT:
        return 0.0
    rows = [antenna for antenna in links.receiver[0, link].tolist() if antenna != NO_ANTENNA]
    output = network.outbound[draw, block, rows] @ torch.block_diag(*response.scattering[draw])
    channel = network.direct[draw, block, rows] + output @ network.inbound[draw, 0].T
    streams = [channel[:, :2] @ beam for beam in links.beams[draw].T] + [channel[:, 2]] * 2
    covariance = torch.eye(len(rows)) + response.noise_power * output @ output.mH
    for other, stream in enumerate(streams):
        if other != link and links.block[draw, other] == block:
            covariance += links.power[draw, other] * stream.outer(stream.conj())
    gain = streams[link].conj() @ covariance.inverse() @ streams[link]
    return (links.power[draw, link] * gain.real).item()


def test_sinr_with_endpoints_blocks_and_active_groups_equals_a_loop():
    case = build_two_cell_case()
    expected = [[compute_sinr_by_loop(*case, draw, link) for link in range(4)] for draw in (0, 1)]
    torch.testing.assert_close(compute_sinr(*case), torch.tensor(expected, dtype=torch.float64))


def test_sinr_gradient_matches_finite_differences():
    network, response, links = build_two_cell_case()

    def evaluate_sinr(scattering, beams, power):
        changed_links = links._replace(beams=beams, power=power)
        return compute_sinr(network, response._replace(scattering=scattering), changed_links)

    inputs = [tensor.requires_grad_() for tensor in (response.scattering, links.beams, links.power)]
    assert torch.autograd.gradcheck(evaluate_sinr, inputs)


def assert_fast_path_equals_general_formula(scenario):
    system = build_system(scenario)
    decision = draw_decision(system, 3)
    network = system.network(DrawStream(scenario).take(3).true.double())
    response, links = system.surface_model.compute_response(decision, None), system.links(decision)
    with_block_axis = network.map(lambda tensor: tensor[:, None])
    general = compute_general_sinr(with_block_axis.compute_effective(response), None, links)
    torch.testing.assert_close(compute_sinr(network, response, links), general, rtol=1e-6, atol=0)


@given(cells())
def test_positional_fast_path_equals_general_formula_on_d2d(scenario):
    assert_fast_path_equals_general_formula(scenario)


@pytest.mark.parametrize("preset", ["d2d", "d2d-dense", "d2d-adhoc", "miso", "miso-3d"])
def test_positional_fast_path_equals_general_formula_on_presets(preset):
    assert_fast_path_equals_general_formula(load_scenario(preset))
