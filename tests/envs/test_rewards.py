import pytest
import torch

from irslab.config import load_scenario
from irslab.config.env import EnvSettings
from irslab.envs.core import Core
from irslab.envs.rewards import choose_reward
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.d2d.rates import D2DOutcome, build_d2d_links
from irslab.physics.draws import DrawStream

SCENARIO = load_scenario(num_cus=3, num_pairs=3, cu_min_rate=1, d2d_min_rate=1)


def compute_parts(reward, cu_rates, scope="agent"):
    """Pairs 0 and 1 share with CUs 1 and 0; pair 2 is silent, and CU 2 alone."""
    links = build_d2d_links(
        torch.tensor([[1, 0, -1]]), torch.ones(1, 3), torch.ones(1, 3), SCENARIO
    )
    outcome = D2DOutcome.from_rates(
        torch.tensor([[*cu_rates, 5, 7, 0]]), Occupancy(links.block, SCENARIO)
    )
    settings = EnvSettings(reward=reward, reward_scope=scope, cu_penalty=4)
    return choose_reward(SCENARIO, settings)(outcome, SCENARIO)[0].tolist()


@pytest.mark.parametrize("reward", ["served", "shortfall", "qos"])
def test_with_all_minimums_met_each_reward_is_the_sum_se(reward):
    assert compute_parts(reward, [2.0, 4, 3]) == [5 + 4 + 1, 7 + 2 + 1, 1]


def test_pairs_that_share_a_block_share_its_cus_rate_and_weights_count():
    scenario = SCENARIO.replace(pairs_per_block=None, num_blocks=4, pair_weights=[1, 2, 1])
    links = build_d2d_links(torch.tensor([[1, 1, 3]]), torch.ones(1, 3), torch.ones(1, 3), scenario)
    outcome = D2DOutcome.from_rates(
        torch.tensor([[2.0, 8, 4, 5, 7, 9]]), Occupancy(links.block, scenario)
    )
    assert outcome.parts().tolist() == [[5 + 4 + 2, 14 + 4 + 2, 9 + 2]]
    assert outcome.scores()["served_se"] == outcome.parts().sum()


def test_cu_outage_is_penalised_by_each_reward():
    cu_rates = [0.0, 4, 3]
    assert compute_parts("served", cu_rates) == [10, 1, 1]
    assert compute_parts("shortfall", cu_rates) == [10, 7 - 4 * 1 + 1, 1]
    assert compute_parts("qos", cu_rates) == [10, -1, 1]
    assert compute_parts("qos", cu_rates, "team") == [-1, -1, -1]


def run_episode(**settings):
    core = Core([DrawStream(SCENARIO, num_envs=4)], EnvSettings(allocation="solver", **settings))
    start = core.wrapper.get_known_outcome(core.state.context).served.total()
    actions = torch.rand(8, 4, 3, 4, generator=torch.Generator()) * 2 - 1
    return start, torch.stack([core.step(action).reward for action in actions])


def test_agents_parts_add_up_to_the_teams_reward_and_gains_to_the_score():
    start, team = run_episode()
    torch.testing.assert_close(run_episode(reward_scope="agent")[1].sum(-1), team[..., 0])
    torch.testing.assert_close(start[:, None] + run_episode(reward_gain=True)[1].sum(0), team[-1])


def reward_pairs_only(outcome, scenario):
    return outcome.served.d2d


def test_a_users_reward_plugs_in():
    custom = run_episode(reward="tests.envs.test_rewards:reward_pairs_only")[1]
    assert ((custom > 0) & (custom < run_episode()[1])).all()


def test_restored_core_continues_in_mid_episode():
    first, second = (
        Core([DrawStream(SCENARIO, num_envs=2)], EnvSettings(slots=3)) for _ in range(2)
    )
    actions = torch.rand(9, 2, 3, 9, generator=torch.Generator()) * 2 - 1
    for action in actions[:4]:
        first.step(action)
    second.set_state(first.get_state())
    for action in actions[4:]:
        assert all(map(torch.equal, first.step(action), second.step(action), strict=True))
