"""Proximal policy optimisation (Schulman and others), for many agents as IPPO or MAPPO."""

from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import mse_loss

from irslab.config.learner import PPOSettings
from irslab.learners.algorithm import ArrayAlgorithm
from irslab.learners.config import ArrayConfig
from irslab.learners.learner import ArrayLearner
from irslab.learners.module import PolicyModule
from irslab.learners.runner import ArrayRunner
from irslab.networks.layers import Whitener
from irslab.networks.own import make_network
from irslab.spec import Transition


class Rollout(NamedTuple):
    """A row for each step. The last two have a column for each agent, or one for the team."""

    inputs: Float[Tensor, "B V O"]
    action: Float[Tensor, "B A D"]
    log_likelihood: Float[Tensor, "B A"]
    advantage: Float[Tensor, "B X"]
    scaled_return: Float[Tensor, "B X"]


def advantages(
    errors: Float[Tensor, "T *B"], continues: Bool[Tensor, "T *B"], decay: float
) -> Float[Tensor, "T *B"]:
    """Generalised advantage estimates: `A_t = error_t + decay * A_(t+1)`, within each episode."""
    found = errors.clone()
    for slot in reversed(range(len(found) - 1)):
        found[slot] += decay * continues[slot] * found[slot + 1]
    return found


class PPOModule(PolicyModule):
    def add_training_networks(self, generator: torch.Generator) -> None:
        self.critic = make_network(
            self.agents,
            self.settings,
            generator,
            hidden=self.settings.critic_hidden,
            own_outputs=1,
            central=self.settings.critic == "central",
        )
        self.returns = Whitener(1)  # the critic works in its units, whatever the rewards' are


class PPORunner(ArrayRunner):
    def choose(self, observation: Tensor, exploration: float) -> Tensor:
        return self.module.policy.sample(observation, exploration, self.explore.generator)


class PPOLearner(ArrayLearner):
    def step_sizes(self) -> dict[str, float]:
        return {"policy": self.settings.lr, "critic": self.settings.critic_lr}

    def take_in(self, batch: Transition) -> None:
        """Likelihoods must be those of the policy that acted, before anything moves on."""
        self.acted_with = self.exploration
        self.rollout = self._judged(batch)
        super().take_in(batch)

    def learn(self, batch: Transition) -> list[Tensor]:
        losses = []
        for _ in range(self.settings.epochs):
            order = torch.randperm(len(batch.reward), generator=self.generator).to(self._device)
            for rows in order.tensor_split(max(1, len(order) // self.settings.batch_size)):
                part = Rollout(*(column.index_select(0, rows) for column in self.rollout))
                self.descend("policy", self._policy_loss(part))
                losses.append(self.descend("critic", self.compute_loss_for_module(batch=part)))
                self.updates += 1
        return losses

    def compute_loss_for_module(self, *, batch: Rollout, **kwargs: Any) -> Tensor:
        """The critic's squared error."""
        return mse_loss(self._value(batch.inputs), batch.scaled_return)

    def _policy_loss(self, batch: Rollout) -> Tensor:
        """The clipped surrogate, with a ratio for each agent, or one for a central policy."""
        settings = self.settings
        distribution = self.networks.policy.distribution(batch.inputs, self.acted_with)
        change = distribution.log_prob(batch.action).sum(-1) - batch.log_likelihood
        ratio = (change.sum(1, keepdim=True) if settings.policies == "central" else change).exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        loss = -torch.minimum(ratio * batch.advantage, clipped * batch.advantage).mean()
        if settings.entropy_bonus:
            loss = loss - settings.entropy_bonus * distribution.entropy().sum(-1).mean()
        return loss

    def _value(self, inputs: Tensor) -> Tensor:
        return self.mix(self.networks.critic(inputs)[..., 0])

    @torch.no_grad()
    def _judged(self, batch: Transition) -> Rollout:
        settings, policy, returns = self.settings, self.networks.policy, self.networks.returns
        inputs = policy.prepare(batch.observation)
        value = returns.restored(self._value(inputs))
        future = returns.restored(self._value(policy.prepare(batch.next_observation)))
        future = future.masked_fill(batch.terminated[:, None], 0)
        errors = self.mix(batch.reward) + settings.discount * future - value

        runners = max(1, self.config.num_env_runners)

        def by_slot(rows: Tensor) -> Tensor:  # rows come by runner, then slot, then environment
            return rows.unflatten(0, (runners, -1, settings.num_envs)).movedim(1, 0)

        # Where an episode was cut short, the next slot does not begin with what this one led to.
        before, after = by_slot(batch.observation), by_slot(batch.next_observation)
        continues = (after[:-1] == before[1:]).flatten(3).all(-1) & ~by_slot(batch.terminated)[:-1]
        decay = settings.discount * settings.gae_lambda
        advantage = advantages(by_slot(errors), continues[..., None], decay)
        advantage = advantage.movedim(0, 1).flatten(0, 2)
        target = (advantage + value)[..., None]
        returns.show(target)
        return Rollout(
            inputs,
            batch.action,
            policy.distribution(inputs, self.acted_with).log_prob(batch.action).sum(-1),
            (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8),
            returns(target)[..., 0],
        )


class PPOConfig(ArrayConfig):
    settings_type, learner_type, module_type = PPOSettings, PPOLearner, PPOModule
    runner_type = PPORunner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or PPO)


class PPO(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> PPOConfig:
        return PPOConfig()
