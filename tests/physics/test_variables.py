"""Any parameters project to a feasible decision, through which gradients flow."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score
from irslab.physics.system import build_system
from irslab.physics.variables import Assignment
from tests.cells import cells

SCALES = [0, 1e-20, 1, 1e6]


def draw_parameters(system, draw_count):
    generator = torch.Generator().manual_seed(0)
    return {
        name: torch.randn(draw_count, *variable.parameter_shape, generator=generator).double()
        for name, variable in system.variables.items()
        if name != "irs_on"
    }


def draw_decision(system, draw_count, scale=1):
    parameters = draw_parameters(system, draw_count)
    return system.build_decision({name: scale * values for name, values in parameters.items()})


def assert_projection_is_feasible(scenario, scale):
    decision = draw_decision(build_system(scenario), 4, scale)
    metrics = score(DrawStream(scenario).take(4).true, decision, scenario)  # validates `decision`
    assert metrics[scenario.score].isfinite().all()


@given(cells(), st.sampled_from(SCALES))
def test_d2d_projection_is_feasible(scenario, scale):
    assert_projection_is_feasible(scenario, scale)


@pytest.mark.parametrize("scale", SCALES)
def test_miso_projection_is_feasible(scale):
    assert_projection_is_feasible(load_scenario("miso", surface={"phase_bits": 2}), scale)


def test_assignment_takes_the_best_block_with_capacity_or_stays_silent():
    scores = torch.tensor([[[3.0, 1], [3, 1], [3, 1], [3, -1], [-1, -1]]])
    assert Assignment((5,), 2, 2).project(scores).tolist() == [[0, 0, 1, -1, -1]]


def test_gradient_ascent_on_parameters_raises_the_score():
    scenario = load_scenario("miso", num_antennas=2, num_users=2, num_elements=8)
    system, channels = build_system(scenario), DrawStream(scenario).take(4).true
    parameters = {k: v.requires_grad_() for k, v in draw_parameters(system, 4).items()}
    optimizer, scores = torch.optim.Adam(parameters.values(), 0.1, maximize=True), []
    for _ in range(60):
        scores.append(score(channels, system.build_decision(parameters), scenario)["sum_se"].mean())
        optimizer.zero_grad()
        scores[-1].backward()
        optimizer.step()
    assert scores[-1] > 2 * scores[0]
