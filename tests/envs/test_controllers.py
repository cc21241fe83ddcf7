"""The decoders: every action gives a decision within the constraints, with no bias by index."""

import dataclasses
import math
from functools import reduce

import pytest
import torch
from hypothesis import assume, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.config.env import EnvSettings
from irslab.envs.core import Core
from irslab.envs.wrappers import build_wrapper
from irslab.physics.draws import DrawStream
from irslab.physics.dynamics import SimulatorState
from irslab.physics.miso.rates import compute_transmit_power
from irslab.physics.scoring import score
from irslab.physics.simulator import evaluate_decision
from irslab.physics.surface import compute_reflection
from irslab.solvers.d2d.decide import decide
from irslab.spec import INDEX_UNIT
from tests.cells import RELEASED_CHANNELS, cells

sizes = st.integers(1, 5)
patterns = st.lists(
    st.sampled_from(["low", "zero", "high", "corners", "random"]), min_size=2, max_size=2
)


def build_action(pattern, spec, draws):
    uniform = torch.rand(draws, spec.num_agents, spec.num_actions, generator=torch.Generator())
    share = {"low": 0, "zero": 0.5, "high": 1, "corners": uniform.round(), "random": uniform}
    share = torch.zeros_like(uniform) + share[pattern]
    return (share * (spec.levels - 1)).round() if spec.levels else 2 * share - 1


def run_actions(scenario, settings, actions, is_zero=False):
    channels = DrawStream(scenario).take(4).true
    channels = channels.map(torch.zeros_like) if is_zero else channels
    wrapper = build_wrapper(scenario, settings)
    context = start_context(wrapper, channels)
    for pattern in actions:
        context = wrapper.act(context, build_action(pattern, wrapper.spec, 4))
        observation = wrapper.observe(context)
        assert observation.isfinite().all()
        assert observation.shape == (4, wrapper.spec.num_views, wrapper.spec.num_inputs)
    assert wrapper.observe_global(context).shape == (4, wrapper.state_size)
    metrics = score(channels, wrapper.get_decision(context), scenario)
    return channels, wrapper.get_decision(context), metrics


def start_context(wrapper, channels):
    return wrapper.start(SimulatorState(channels, channels).report)


def apply_actions(wrapper, channels, *actions):
    return reduce(wrapper.act, actions, start_context(wrapper, channels))


@examples(max_examples=300)
@given(
    cells(),
    st.sampled_from(["beams", "elements", "rates"]),
    st.sampled_from(["agents", "solver"]),
    st.sampled_from(["local", "interference", "state", "coarse"]),
    st.sampled_from(["continuous", "discrete"]),
    patterns,
    st.booleans(),
)
def test_any_d2d_action_meets_c3_to_c7(scenario, irs, allocation, observation, kind, acts, is_zero):
    settings = EnvSettings(
        irs_action=irs, allocation=allocation, observation=observation, actions=kind
    )
    assume(allocation == "agents" or scenario.irs_entries(settings))
    _, decision, metrics = run_actions(scenario, settings, acts, is_zero)  # scoring checks C3 to C6
    assert metrics["served_se"].isfinite().all()
    if scenario.num_elements:
        assert ((decision.phases_rad > 0) & (decision.phases_rad <= 2 * math.pi)).all()


@given(cells(rough=False), st.sampled_from(["beams", "elements", "rates"]), st.booleans())
def test_reward_equals_the_score_of_the_decision(scenario, irs, agents):
    settings = EnvSettings(irs_action=irs, allocation="agents" if agents else "solver")
    assume(agents or scenario.irs_entries(settings))
    core = Core([DrawStream(scenario, num_envs=3)], settings)
    reward = core.step(build_action("random", core.spec, 3)).reward[:, 0]
    scored = score(core.draws.true, core.get_decision(), scenario)["served_se"]
    torch.testing.assert_close(reward.double(), scored, rtol=2e-3, atol=1e-2)


@pytest.mark.parametrize("preset", ["d2d", "d2d-dense", "miso"])
def test_act_does_not_modify_its_context(preset):
    scenario = load_scenario(preset)
    wrapper = build_wrapper(scenario, EnvSettings(allocation="solver"))
    action = build_action("random", wrapper.spec, 2)
    context = apply_actions(wrapper, DrawStream(scenario).take(2).true, action)
    observation = wrapper.observe(context).clone()
    first, second = (wrapper.observe(wrapper.act(context, action)) for _ in range(2))
    assert (
        first.equal(second)
        and wrapper.observe(context).equal(observation)
        and not observation.equal(first)
    )


@given(
    sizes, sizes, sizes, st.sampled_from([{}, {"preset": "miso-paper"}]), patterns, st.booleans()
)
def test_any_miso_action_keeps_the_power_limit(antennas, users, elements, settings, acts, is_zero):
    scenario = load_scenario("miso", num_antennas=antennas, num_users=users, num_elements=elements)
    _, decision, _ = run_actions(scenario, EnvSettings.parse(settings), acts, is_zero)
    assert (compute_transmit_power(decision.beamformer) <= scenario.power_w * (1 + 1e-9)).all()
    torch.testing.assert_close(
        compute_reflection(decision.phases_rad, scenario.surface).abs(),
        torch.ones(4, elements).double(),
    )


@pytest.mark.parametrize("pattern", ["zero", "random"])
def test_gradients_flow_through_the_miso_projection(pattern):
    core = Core([DrawStream(load_scenario("miso"))], EnvSettings.parse({"preset": "miso-paper"}))
    action = (0.5 * build_action(pattern, core.spec, 1)).requires_grad_()
    core.step(action).reward.sum().backward()
    assert action.grad.isfinite().all()
    assert pattern == "zero" or (action.grad != 0).all()


def test_solver_allocation_is_the_exact_one():
    scenario = load_scenario(num_cus=4, num_pairs=6)
    channels, decision, metrics = run_actions(
        scenario, EnvSettings(allocation="solver"), ["random", "zero"]
    )
    exact = score(channels, decide(channels, decision.phases_rad, scenario), scenario)
    torch.testing.assert_close(metrics["served_se"], exact["served_se"])


def test_the_higher_bid_wins_and_the_lowest_declines():
    scenario = load_scenario(num_cus=2, num_pairs=3, num_elements=3)
    wrapper = build_wrapper(scenario, EnvSettings(irs_action="elements"))
    #                       phase  CU  own  bids
    action = torch.tensor([[-0.5, 1.0, 0.0, 0.2, -1.0], [0, 0, 1, 0.9, -1], [0.5, 1, 1, -1, -1]])
    decision = wrapper.get_decision(
        apply_actions(wrapper, DrawStream(scenario).take().true, action[None])
    )
    assert decision.block.tolist() == [[-1, 0, -1]]
    assert (decision.cu_power_w / scenario.cu_power_w).tolist() == [[1 / 8, 1]]
    assert (decision.d2d_power_w / scenario.d2d_power_w).tolist() == [[0, 1, 0]]
    assert (decision.phases_rad / math.pi)[0].tolist() == pytest.approx([0.5, 1, 1.5])


@pytest.mark.parametrize(("limit", "blocks"), [(2, [0, 0, 1, -1]), (None, [0, 0, 0, -1])])
def test_a_shared_block_is_assigned_up_to_its_capacity(limit, blocks):
    scenario = load_scenario(num_cus=2, num_pairs=4, num_elements=0, pairs_per_block=limit)
    wrapper = build_wrapper(scenario, EnvSettings())
    #                       CU own  bids
    action = torch.tensor([[[1, 1, 0.9, 0], [0, 1, 0.8, 0], [0, 1, 0.3, 0], [1, 1, -1, -1]]])
    decision = wrapper.get_decision(
        apply_actions(wrapper, DrawStream(scenario).take().true, action)
    )
    assert decision.block.tolist() == [blocks]


@pytest.mark.parametrize("kind", ["continuous", "discrete"])
@pytest.mark.parametrize("changes", [{}, {"num_cus": 1, "pairs_per_block": 2, "link": "uplink"}])
def test_equal_bids_favour_no_index(kind, changes):
    scenario = load_scenario(num_cus=2, num_pairs=5, num_elements=4).replace(**changes)
    wrapper = build_wrapper(scenario, EnvSettings(actions=kind))
    action = build_action("high", wrapper.spec, 2000)
    context = apply_actions(wrapper, DrawStream(scenario).take(2000).true, action)
    wins = (wrapper.get_decision(context).block >= 0).double().mean(0)
    assert wins.tolist() == pytest.approx([2 / 5] * 5, abs=0.04)


def test_renumbering_the_pairs_renumbers_the_outcome():
    scenario, order = load_scenario(num_cus=3, num_pairs=4), torch.tensor([2, 0, 3, 1])
    channels = DrawStream(scenario).take(6).true
    of_pairs = {k: v[:, order] for k, v in channels.get_tensors().items() if "x" in k}
    wrapper = build_wrapper(scenario, EnvSettings())
    action = build_action("random", wrapper.spec, 6)
    first = apply_actions(wrapper, channels, action)
    second = apply_actions(wrapper, dataclasses.replace(channels, **of_pairs), action[:, order])
    torch.testing.assert_close(
        wrapper.observe(first)[:, order], wrapper.observe(second), atol=1e-2, rtol=0
    )


def test_a_high_bid_nulls_an_interfering_link_that_is_within_reach():
    scenario = load_scenario(RELEASED_CHANNELS, num_cus=1, num_pairs=1)
    wrapper, channels = build_wrapper(scenario, EnvSettings()), DrawStream(scenario).take(100)
    bids = torch.tensor([-1.0, -1, -1, 1, 1, 1, 1]).expand(100, 1, -1)
    before, nulled = (apply_actions(wrapper, channels.true, *[bids] * slots) for slots in (0, 8))
    assert (nulled.state.view.gain / before.state.view.gain)[:, 1, 0].median() < 1e-3


def test_a_higher_weight_on_a_rate_raises_that_rate():
    scenario = load_scenario("d2d-dense")
    wrapper = build_wrapper(scenario, EnvSettings(irs_action="rates", allocation="solver"))
    channels, rates = DrawStream(scenario).take(16).true, []
    for bid in (-1, 0, 1):
        action = torch.zeros(16, 20, 2)
        action[:, :3, 0] = bid
        context = apply_actions(wrapper, channels, *[action] * 8)
        rates.append(wrapper.get_known_outcome(context).served.d2d[:, :3].mean())
    assert rates[0] + 1 < rates[1] < rates[2] - 1


def test_the_interference_observation_has_one_size_and_names_the_strongest_interferer():
    settings, sizes = EnvSettings(observation="interference"), set()
    for pairs in (2, 7, 40):
        scenario = load_scenario("d2d-adhoc", num_pairs=pairs)
        wrapper, channels = build_wrapper(scenario, settings), DrawStream(scenario).take().true
        observation = wrapper.observe(
            apply_actions(wrapper, channels, build_action("high", wrapper.spec, 1))
        )
        sizes.add(observation.shape[-1])
        named = observation[0, :, wrapper.spec.num_features] / INDEX_UNIT
        assert named.tolist() == channels.tx_other_rx[0].abs().argmax(0).tolist()
    assert len(sizes) == 1


@pytest.mark.parametrize(
    ("preset", "settings"),
    [("d2d", {}), ("miso", {}), ("d2d-dense", {"irs_action": "rates", "allocation": "solver"})],
)
def test_batch_equals_single_draws(preset, settings):
    scenario = load_scenario(preset)
    channels = DrawStream(scenario).take(3).true
    wrapper = build_wrapper(scenario, EnvSettings(**settings))
    action = build_action("random", wrapper.spec, 3)
    batch, alone = (
        wrapper.observe(apply_actions(wrapper, channels[draws], action[draws]))
        for draws in (slice(0, 3), slice(1, 2))
    )
    torch.testing.assert_close(batch[1], alone[0], atol=1e-2, rtol=0)


@pytest.mark.parametrize("preset", ["d2d", "d2d-dense", "d2d-adhoc", "miso-geometric"])
@pytest.mark.parametrize("allocation", ["agents", "solver"])
def test_known_outcome_equals_the_evaluated_draft(preset, allocation):
    scenario = load_scenario(preset)
    irs_action = "rates" if preset == "d2d-adhoc" else "beams"
    wrapper = build_wrapper(scenario, EnvSettings(allocation=allocation, irs_action=irs_action))
    channels = DrawStream(scenario).take(3).true
    context = apply_actions(wrapper, channels, build_action("random", wrapper.spec, 3))
    draft = wrapper.draft_decision(context).double()
    outcome, _ = evaluate_decision(wrapper.controller.system, channels.double(), draft)
    known_scores = wrapper.get_known_outcome(context).scores()
    torch.testing.assert_close(
        known_scores["sum_se"].double(), outcome.scores()["sum_se"], rtol=1e-4, atol=0
    )
