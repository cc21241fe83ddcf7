"""Deep deterministic policy gradient, with the options of TD3 and MADDPG."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from irslab.config.learner import DDPGSettings
from irslab.learners.algorithm import ArrayAlgorithm
from irslab.learners.config import ArrayConfig
from irslab.learners.module import PolicyModule
from irslab.learners.replay import ReplayLearner, target_of
from irslab.networks.own import make_network
from irslab.spec import Transition

TARGET_NOISE_CLIP = 2.5  # standard deviations


class DDPGModule(PolicyModule):
    def add_training_networks(self, generator: torch.Generator) -> None:
        settings = self.settings
        self.critics = nn.ModuleList(
            make_network(
                self.agents,
                settings,
                generator,
                hidden=settings.critic_hidden,
                own_outputs=1,
                reads_actions=True,
                central=settings.critic == "central",
            )
            for _ in range(1 + settings.twin_critics)
        )
        self.target_policy, self.target_critics = target_of(self.policy), target_of(self.critics)


class DDPGLearner(ReplayLearner):
    def step_sizes(self) -> dict[str, float]:
        return {"policy": self.settings.lr, "critics": self.settings.critic_lr}

    def annealed(self, lr: float, name: str = "policy") -> float:
        settings = self.settings
        if name == "critics":
            return self.scheduled(
                lr, lr * (settings.final_critic_lr_share or settings.final_lr_share)
            )
        # An actor that followed an untrained critic at full speed would run into a corner.
        warm = min(1, (self.updates + 1) / (settings.actor_warmup_updates + 1))
        return warm**2 * super().annealed(lr)

    def train_on(self, batch: Transition) -> Tensor:
        self.action_moments = None
        if self.settings.whiten_batches:
            self.action_moments = _moments(batch.action)
            batch = batch._replace(reward=_whitened(batch.reward, _moments(batch.reward)))
        loss = self.descend("critics", self.compute_loss_for_module(batch=batch))
        if self.updates % self.settings.policy_delay == 0:
            self._train_actor(batch.observation)
            self.follow_with_targets()
        return loss

    def compute_loss_for_module(self, *, batch: Transition, **kwargs: Any) -> Tensor:
        """The critics' squared temporal-difference error."""
        networks, target = self.networks, self.mix(batch.reward)
        if self.settings.discount:
            target = self.bootstrap(batch, self._next_value(batch.next_observation))
        with self.batch_statistics(networks.critics):
            values = [self._q(each, batch.observation, batch.action) for each in networks.critics]
        return mse_loss(torch.cat(values), target.repeat(len(values), 1))

    @torch.no_grad()
    def _next_value(self, after: Tensor) -> Tensor:
        action = self._smooth(self.networks.target_policy(after).tanh())
        values = [self._q(each, after, action) for each in self.networks.target_critics]
        return torch.minimum(values[0], values[-1])

    def _train_actor(self, observation: Tensor) -> None:
        with self.batch_statistics(self.networks.policy):
            unsquashed = self.networks.policy(observation)
        loss = -self.networks.critics[0](observation, self._as_read(unsquashed.tanh())).mean()
        if self.settings.saturation_penalty:  # a saturated tanh would pass no more gradient
            loss = loss + self.settings.saturation_penalty * unsquashed.square().mean()
        self.descend("policy", loss)

    def _q(self, critic: nn.Module, observation: Tensor, action: Tensor) -> Tensor:
        return self.mix(critic(observation, self._as_read(action))[..., 0])

    def _as_read(self, action: Tensor) -> Tensor:
        """Whitened, a critic sees the slope around the present action, however small the noise."""
        return action if self.action_moments is None else _whitened(action, self.action_moments)

    def _smooth(self, action: Tensor) -> Tensor:
        if not self.settings.target_noise:
            return action
        noise = torch.randn(action.shape, generator=self.generator).to(action.device)
        noise = noise.clamp(-TARGET_NOISE_CLIP, TARGET_NOISE_CLIP) * self.settings.target_noise
        return (action + noise).clamp(-1, 1)


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    return rows.mean(0), rows.std(0) + 1e-6


def _whitened(rows: Tensor, moments: tuple[Tensor, Tensor]) -> Tensor:
    return (rows - moments[0]) / moments[1]


class DDPGConfig(ArrayConfig):
    settings_type, learner_type, module_type = DDPGSettings, DDPGLearner, DDPGModule

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DDPG)


class DDPG(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> DDPGConfig:
        return DDPGConfig()
