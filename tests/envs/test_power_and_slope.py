"""The `protected` power action, the phase derivative of `beams`, and a switched-off surface."""

from dataclasses import replace
from typing import override

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from examples.wiretap import Steerer, WiretapScenario
from irslab.config import load_scenario
from irslab.config.env import EnvSettings
from irslab.envs.transition import EnvFunctions
from irslab.envs.wrappers import build_wrapper
from irslab.envs.wrappers.refinement import Refinement
from irslab.physics.draws import DrawStream
from irslab.physics.dynamics import SimulatorState
from irslab.physics.scoring import score
from irslab.physics.surface import compute_reflection
from irslab.physics.system import build_system
from tests.cells import cells
from tests.envs.test_controllers import apply_actions


def draw_action(wrapper, draw_count, seed):
    shape = draw_count, wrapper.spec.num_agents, wrapper.spec.num_actions
    return 2 * torch.rand(shape, generator=torch.Generator().manual_seed(seed)) - 1


@given(cells(rough=False), st.integers(0, 99))
def test_protected_powers_meet_every_feasible_minimum_rate(scenario, seed):
    if not scenario.num_cus or scenario.link == "uplink":  # a combiner depends on the powers
        scenario = scenario.replace(num_cus=2, num_blocks=None, link="downlink")
    wrapper = build_wrapper(scenario, EnvSettings(power_action="protected"))
    channels, system = DrawStream(scenario, seed).take(8).true, build_system(scenario)
    context = apply_actions(wrapper, channels, draw_action(wrapper, 8, seed))
    decision = wrapper.get_decision(context)
    full_power_w = torch.full_like(decision.cu_power_w, scenario.cu_power_w)
    cus_only = replace(decision, block=0 * decision.block - 1, cu_power_w=full_power_w)
    actual, expected = (
        score(channels, variant, scenario)["outage"] for variant in (decision, cus_only)
    )
    assert torch.equal(actual, expected) and system.check(decision) is None


def test_protected_action_lowers_cu_power_only_if_sum_rate_increases():
    scenario = load_scenario(num_elements=0)
    wrapper = build_wrapper(scenario, EnvSettings(power_action="protected"))
    channels, action = DrawStream(scenario).take(16).true, draw_action(wrapper, 16, 0)
    action[..., :2] = 0
    decision = wrapper.get_decision(apply_actions(wrapper, channels, action))
    at_full_power = replace(decision, cu_power_w=0 * decision.cu_power_w + scenario.cu_power_w)
    gain = (
        score(channels, decision, scenario)["sum_se"]
        - score(channels, at_full_power, scenario)["sum_se"]
    )
    assert gain.min() > -1e-3 and gain.mean() > 5


@pytest.mark.parametrize("preset", ["d2d", "miso"])
def test_beams_action_uses_reflection_derivative(preset):
    scenario = load_scenario(preset, surface={"min_amplitude": 0.2})
    phases_rad = torch.linspace(0, 6.2, 50, dtype=torch.float64)
    upper, lower = (
        compute_reflection(phases_rad + shift, scenario.surface) for shift in (1e-6, -1e-6)
    )
    wrapper, constant_amplitude = (
        build_wrapper(scenario, EnvSettings(amplitude_slope=setting)) for setting in (True, False)
    )
    expected = (upper - lower) / 2e-6
    torch.testing.assert_close(
        wrapper.controller.compute_slope(phases_rad), expected, atol=1e-3, rtol=0
    )

    channels, action = DrawStream(scenario).take(2).true, draw_action(wrapper, 2, 0)
    first, second = (
        variant.get_decision(apply_actions(variant, channels, action)).phases_rad
        for variant in (wrapper, constant_amplitude)
    )
    assert not torch.allclose(first, second)


def test_env_outcome_matches_score_with_switched_off_surface():
    class SwitchingController(Steerer):
        @override
        def decide(self, state):
            return replace(super().decide(state), irs_on=torch.arange(len(state[0])) % 2 == 0)

    scenario = WiretapScenario(carrier_hz=7e8, irs_positions_m=[[135, 0]])
    system, channels = build_system(scenario), DrawStream(scenario).take(32).true
    controller = SwitchingController(system, EnvSettings(), system.controller(EnvSettings()).spec)
    functions = EnvFunctions(scenario, EnvSettings(), None)
    functions.wrapper = Refinement(controller)
    state, _ = functions.start(SimulatorState(channels, channels))
    result = functions.step(state, torch.tensor([[[1.0, 0]]]).expand(32, 1, 2))
    decision = functions.wrapper.get_decision(result.state.context)
    expected = score(channels, decision, scenario)["secrecy_se"]
    torch.testing.assert_close(result.reward[:, 0], expected.float(), atol=1e-4, rtol=0)
