"""The phase Jacobian, and each step that uses it, against autograd."""

import numpy as np
import pytest
import torch

from irslab.config import load_scenario
from irslab.config.env import EnvSettings
from irslab.envs.d2d.actions import WEIGHT_DECADES, compute_weighted_step
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.draws import DrawStream
from irslab.physics.link import power_gain
from irslab.physics.network import Network
from irslab.physics.surface import compute_reflection, compute_reflection_slope
from irslab.solvers.d2d.incremental import IncrementalSolver
from irslab.solvers.d2d.selection import select_strategy
from irslab.solvers.d2d.sharing.problem import Problem
from irslab.solvers.jacobian import PhaseJacobian, compute_network_vjp
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.steering import CURVATURE_DAMPING, MIN_DAMPING, compute_network_step

DRAWS, RECEIVERS, SENDERS, ELEMENTS = 2, 3, 4, 9
IDEAL = load_scenario().surface


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw_complex(rng, *shape):
    return torch.view_as_complex(torch.as_tensor(rng.normal(size=(DRAWS, *shape, 2))))


def draw_phases(rng, element_count=ELEMENTS):
    return torch.as_tensor(rng.uniform(0, 2 * np.pi, (DRAWS, element_count)))


def draw_network(rng):
    shapes = (RECEIVERS, SENDERS), (RECEIVERS, ELEMENTS), (SENDERS, ELEMENTS)
    return Network(*(draw_complex(rng, *shape) for shape in shapes))


def build_problem(scenario):
    channels = DrawStream(scenario).take(DRAWS).known.double()
    return Problem.from_estimate(NetworkEstimate.from_channels(channels, scenario), scenario)


def compute_slope(phases_rad, surface=IDEAL):
    return compute_reflection_slope(phases_rad, compute_reflection(phases_rad, surface), surface)


def build_jacobian(network, phases_rad, surface=IDEAL):
    cascades = network.outbound[:, :, None] * network.inbound[:, None]
    return PhaseJacobian(cascades, compute_slope(phases_rad, surface))


def compute_autograd_jacobian(compute_channels, phases_rad):
    """Return the derivatives of complex channels (S, *L), with the shape (S, *L, N)."""
    planes = torch.autograd.functional.jacobian(
        lambda phases: torch.view_as_real(compute_channels(phases)).sum(0), phases_rad
    )
    return torch.complex(planes[..., 0, :, :], planes[..., 1, :, :]).movedim(-2, 0)


def solve_normal_equations(weight, channels, jacobian, damping):
    """Return the damped Gauss-Newton step up `sum weight |channels|^2`, from a dense Jacobian."""
    gradient = ((weight * channels.conj())[..., None] * jacobian).sum(1).real
    curvature = (jacobian.mH @ (weight.neg().relu()[..., None] * jacobian)).real
    return torch.linalg.solve(curvature + torch.diag_embed(damping), gradient)


@pytest.mark.parametrize("hardware", [{}, {"min_amplitude": 0.2}, {"phase_noise_kappa": 3}])
def test_dense_jacobian_equals_autograd(rng, hardware):
    network, phases_rad = draw_network(rng), draw_phases(rng)
    surface = load_scenario(surface=hardware).surface
    expected = compute_autograd_jacobian(
        lambda phases: network.apply_reflection(compute_reflection(phases, surface)), phases_rad
    )
    row_scale, column_scale = draw_complex(rng, RECEIVERS, SENDERS), draw_phases(rng)
    jacobian = build_jacobian(network, phases_rad, surface).scale_columns(column_scale)
    actual = jacobian.to_dense(row_scale) / (row_scale[..., None] * column_scale[:, None, None])
    tolerance = 1e-3 if "min_amplitude" in hardware else 1e-10  # the amplitude's slope is a secant
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def test_both_vector_jacobian_products_give_the_autograd_gradient(rng):
    network, phases_rad = draw_network(rng), draw_phases(rng).requires_grad_()
    weight = draw_complex(rng, RECEIVERS, SENDERS).real
    channels = network.apply_reflection(compute_reflection(phases_rad, IDEAL))
    (gradient,) = torch.autograd.grad((weight * power_gain(channels)).sum(), phases_rad)
    (cascades, slope), vector = build_jacobian(network, phases_rad), weight * channels.conj()
    general = PhaseJacobian(cascades.flatten(1, 2), slope).compute_vjp(vector.flatten(1)[:, None])
    torch.testing.assert_close(2 * general.real, gradient)
    torch.testing.assert_close(compute_network_vjp(network, slope, vector), general)


@pytest.mark.parametrize("interferer_count", [2, 8], ids=["dual-solve", "primal-solve"])
def test_network_step_solves_the_normal_equations(rng, interferer_count):
    network, phases_rad = draw_network(rng), draw_phases(rng)

    def compute_channels(phases):
        return network.apply_reflection(compute_reflection(phases, IDEAL)).flatten(1)

    channels = compute_channels(phases_rad)
    jacobian = compute_autograd_jacobian(compute_channels, phases_rad)
    weight = draw_complex(rng, RECEIVERS * SENDERS).abs()
    weight[:, :interferer_count] *= -1
    complex_gradient = ((weight * channels.conj())[..., None] * jacobian).sum(1)
    damping = MIN_DAMPING + CURVATURE_DAMPING * complex_gradient.abs()
    expected = solve_normal_equations(weight, channels, jacobian, damping)

    effective = Network(channels.view_as(network.direct), network.outbound, network.inbound)
    weight, reflected = weight.view(network.direct.shape), network.compute_mean_reflected()
    slope = compute_slope(phases_rad)
    actual = compute_network_step(effective, slope, weight, weight, reflected, interferer_count)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("link", ["downlink", "uplink"])
def test_beams_action_step_solves_the_normal_equations(rng, link):
    scenario = load_scenario(
        num_cus=2, num_pairs=4, num_elements=ELEMENTS, pairs_per_block=2, link=link
    )
    problem, phases_rad = build_problem(scenario), draw_phases(rng)
    block = torch.tensor([[0, 0, 1, -1]] * DRAWS)
    state = problem.create_state(phases_rad, block)
    channel, occupancy = problem.compute_effective(state), Occupancy(state.block, scenario)
    neighbours = occupancy.find_neighbours(channel.gain, state.power)

    def compute_channels(phases):
        amplitude = problem.compute_effective(problem.create_state(phases, block)).amplitude
        return neighbours.gather(amplitude).flatten(1)

    entries = torch.as_tensor(rng.uniform(-1, 1, (DRAWS, 4, 4)))
    centre, span = entries.new_tensor(WEIGHT_DECADES)
    weight = 10 ** (centre + span * entries) / neighbours.gather(channel.gain + channel.reflected)
    weight *= (
        neighbours.exists * occupancy.is_transmitting[..., None] * torch.tensor([1, 1, -1, -1])
    )
    jacobian = compute_autograd_jacobian(compute_channels, phases_rad)
    expected = solve_normal_equations(
        weight.flatten(1), compute_channels(phases_rad), jacobian, torch.ones_like(phases_rad)
    )
    actual = compute_weighted_step(entries, channel, state, occupancy, compute_slope(phases_rad))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(("cus", "pairs"), [(3, 5), (5, 3)])
def test_steps_on_active_links_equal_steps_on_all_links(rng, monkeypatch, cus, pairs):
    scenario = load_scenario(num_cus=cus, num_pairs=pairs, knowledge={"error_db": -20})
    weights = torch.as_tensor(rng.uniform(0.2, 5, (DRAWS, cus + pairs)))
    problem = Problem.from_estimate(build_problem(scenario).estimate, scenario, weights)
    nominal = build_problem(scenario.made_certain())
    block = torch.tensor([[2, -1, 0, -1, 1][:pairs]] * DRAWS)
    state = problem.create_state(draw_phases(rng, scenario.num_elements), block)
    state.power.mul_(torch.as_tensor(rng.uniform(0.1, 1, state.power.shape)))
    settings = EnvSettings(irs_action="rates", irs_steps=2, allocation="agents")
    solver = select_strategy(scenario).create_incremental_solver(settings)
    arguments = problem, state, nominal.compute_effective(state), 0.5
    expected = IncrementalSolver.update_phases(solver, *arguments)
    monkeypatch.delattr(IncrementalSolver, "update_phases")  # so that only the fast path can run
    torch.testing.assert_close(solver.update_phases(*arguments).phases_rad, expected.phases_rad)
