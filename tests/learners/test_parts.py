"""Networks, replay and exploration, against what each is meant to compute."""

import dataclasses

import pytest
import torch

from irslab.config.learner import DDPGSettings, DQNSettings
from irslab.learners.exploration import Explorer
from irslab.learners.ppo import advantages
from irslab.learners.replay import ReplayBuffer
from irslab.networks.layers import Whitener
from irslab.networks.policies import make_policy
from irslab.spec import AgentSpec, Transition

SPEC = AgentSpec(
    num_agents=4, own_inputs=3, own_actions=2, num_items=5, item_inputs=2, item_actions=1
)


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator())


def policy(spec=SPEC, **settings):
    return make_policy(spec, DDPGSettings(**settings), torch.Generator()).eval()


@pytest.mark.parametrize("network", ["set", "graph"])
def test_shared_policies_are_equivariant_in_agents_and_items(network):
    act, observation = policy(network=network).act, randn(6, 4, 13)
    agents, items = torch.tensor([2, 0, 3, 1]), torch.tensor([4, 2, 0, 1, 3])
    inputs = torch.cat([torch.arange(3), 3 + (2 * items[:, None] + torch.arange(2)).flatten()])
    outputs = torch.cat([torch.arange(2), 2 + items])
    torch.testing.assert_close(
        act(observation[:, agents][..., inputs]), act(observation)[:, agents][..., outputs]
    )


def test_one_graph_policy_runs_at_another_size():
    larger = policy(dataclasses.replace(SPEC, num_agents=9, num_items=7), network="graph")
    larger.load_state_dict(policy(network="graph").state_dict())
    assert larger.act(randn(2, 9, 17)).shape == (2, 9, 9)


@pytest.mark.parametrize("batch_norm", [False, True])
def test_stacked_policies_are_separate(batch_norm):
    stacked, observation = (
        policy(policies="independent", batch_norm=batch_norm).train(),
        randn(6, 4, 13),
    )
    observation.requires_grad_()
    stacked.act(observation)[:, 1].square().sum().backward()
    moved = stacked.network.layers[0].weight.grad.abs().sum((1, 2)) > 0
    heard = observation.grad.abs().sum((0, 2)) > 0
    assert moved.tolist() == heard.tolist() == [False, True, False, False]


def test_branching_q_picks_the_best_of_all_joint_actions():
    spec = AgentSpec(1, 3, 3, levels=3)
    network, observation = make_policy(spec, DQNSettings(), torch.Generator()), randn(1, 1, 3)
    joint = torch.cartesian_prod(*[torch.arange(3)] * 3)[:, None]
    values = network.q_value(observation.expand(27, -1, -1), joint)
    assert torch.equal(network.act(observation)[0].long(), joint[values.argmax()])


def test_the_whitener_holds_the_moments_of_all_it_was_shown():
    whitener, rows = Whitener(3), 5 + 2 * randn(40, 2, 3)
    for part in rows.split([1, 9, 30]):
        whitener.show(part)
    torch.testing.assert_close(whitener.mean, rows.mean((0, 1)))
    torch.testing.assert_close(whitener.variance, rows.var((0, 1), correction=0))


@pytest.mark.parametrize("sizes", [[1, 1, 3, 20, 4], [40], [7, 7]])
def test_replay_holds_the_newest_rows_with_their_columns_together(sizes):
    buffer = ReplayBuffer(25)
    for rows in torch.arange(sum(sizes)).split(sizes):
        buffer.add(Transition(*(rows + shift for shift in range(5))))
    batch = buffer.sample(2000, torch.Generator())
    assert batch.observation.unique().tolist() == list(range(sum(sizes)))[-25:]
    assert torch.equal(batch.terminated, batch.observation + 4)


@pytest.mark.parametrize(("noise", "memory"), [("gaussian", 0), ("ornstein-uhlenbeck", 0.85)])
def test_action_noise_has_its_scale_and_memory(noise, memory):
    explore = Explorer(SPEC, DDPGSettings(noise=noise), torch.Generator())
    *_, before, now = (explore(torch.zeros(20_000), 0.1) for _ in range(30))
    assert now.std() == pytest.approx(0.1, rel=0.03)
    assert torch.stack([before, now]).corrcoef()[0, 1] == pytest.approx(memory, abs=0.03)


def test_epsilon_greedy_spreads_epsilon_over_the_levels():
    explore = Explorer(dataclasses.replace(SPEC, levels=4), DQNSettings(), torch.Generator())
    shares = explore(torch.ones(40_000), 0.2).long().bincount() / 40_000
    assert shares.tolist() == pytest.approx([0.05, 0.85, 0.05, 0.05], abs=0.01)


def test_advantages_add_up_decayed_errors_within_an_episode():
    errors, continues = torch.tensor([1.0, 2.0, 4.0, 8.0]), torch.tensor([True, False, True])
    assert advantages(errors, continues, 0.5).tolist() == [2, 2, 8, 8]


def test_a_stored_buffer_holds_each_observation_once_and_loses_none_that_is_used():
    seen = torch.rand(41, 4, 1, 5, generator=torch.Generator().manual_seed(0))
    ends, buffer = torch.arange(40) % 8 == 7, ReplayBuffer(100)
    for slot, is_end in enumerate(ends):
        after = seen[slot + 1] + (is_end or slot == 30)  # slot 30 is truncated
        buffer.add(Transition(seen[slot], seen[slot], seen[slot, :, 0], after, is_end.expand(4)))
    state, restored = buffer.get_state(4), ReplayBuffer(100)
    restored.set_state(state, torch.device("cpu"))
    assert len(Transition(*state["columns"]).next_observation) == 4
    used = ~Transition(*buffer.columns).terminated
    assert all(
        torch.equal(a[used], b[used]) for a, b in zip(restored.columns, buffer.columns, strict=True)
    )
