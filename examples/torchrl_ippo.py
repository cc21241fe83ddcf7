"""TorchRL's independent PPO with shared weights, scored beside irslab's learners.

Usage: python torchrl_ippo.py OUT [STEPS]. It needs `pip install torchrl`.
"""

import sys

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torch import nn
from torchrl.envs import ExplorationType, PettingZooWrapper
from torchrl.modules import MLP, ProbabilisticActor, TanhNormal
from torchrl.objectives import ClipPPOLoss

from irslab.envs import parallel_env
from irslab.evaluation import evaluate

# The env has the scenario, observations and actions of irslab's learner in this experiment.
EXPERIMENT = {"scenario": "d2d"}  # or the path of an experiment file
ROLLOUT, BATCH, EPOCHS = 256, 64, 4
SEEN, CHOSEN, VALUE = (("pair", key) for key in ("observation", "action", "state_value"))


def train(seed: int, steps: int, out: str) -> None:
    torch.manual_seed(seed)
    ours = parallel_env(experiment=EXPERIMENT, reward_scope="agent")
    env = PettingZooWrapper(ours, categorical_actions=False, seed=seed)
    inputs, entries = (
        ours.observation_space("pair_0").shape[0],
        ours.action_space("pair_0").shape[0],
    )
    network = nn.Sequential(MLP(inputs, 2 * entries, num_cells=[64, 64]), NormalParamExtractor())
    normal = {"loc": ("pair", "loc"), "scale": ("pair", "scale")}
    actor = ProbabilisticActor(
        TensorDictModule(network, SEEN, list(normal.values())),
        in_keys=normal,
        out_keys=[CHOSEN],
        distribution_class=TanhNormal,
        default_interaction_type=ExplorationType.RANDOM,  # or rollouts would never explore
        return_log_prob=True,
    )
    critic = TensorDictModule(MLP(inputs, 1, num_cells=[64, 64]), SEEN, VALUE)
    loss = ClipPPOLoss(
        actor,
        critic,
        entropy_bonus=False,
        normalize_advantage=True,
        normalize_advantage_exclude_dims=[-2],
    )
    ends = {key: ("pair", key) for key in ("reward", "done", "terminated")}
    loss.set_keys(action=CHOSEN, value=VALUE, **ends)
    loss.make_value_estimator(gamma=0.5, lmbda=0.8)
    optimiser = torch.optim.Adam(loss.parameters(), 1e-3)

    curve = []
    for done in range(ROLLOUT, steps + 1, ROLLOUT):
        with torch.no_grad():
            rollout = env.rollout(ROLLOUT, actor, break_when_any_done=False)
            loss.value_estimator(rollout, params=loss.critic_network_params)
        for _ in range(EPOCHS):
            for rows in torch.randperm(ROLLOUT).split(BATCH):
                losses = loss(rollout[rows])
                optimiser.zero_grad()
                (losses["loss_objective"] + losses["loss_critic"]).backward()
                optimiser.step()
        curve.append({"steps": done, "reward": rollout["next", "pair", "reward"].mean().item()})

    def act(observations):  # (draws, agents, inputs)
        return network(torch.from_numpy(observations))[0].tanh()

    evaluate(
        act, env=ours, name="TorchRL IPPO", training_seed=seed, curve=curve, out=f"{out}/{seed}"
    )


if __name__ == "__main__":
    for seed in range(2):
        train(seed, int(sys.argv[2]) if sys.argv[2:] else 10_240, sys.argv[1])
