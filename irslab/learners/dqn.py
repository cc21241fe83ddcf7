"""Deep Q-learning with branching heads, double Q and value decomposition."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from irslab.config.learner import DQNSettings
from irslab.learners.algorithm import ArrayAlgorithm
from irslab.learners.config import ArrayConfig
from irslab.learners.module import PolicyModule
from irslab.learners.replay import ReplayLearner, target_of
from irslab.spec import Transition


class DQNModule(PolicyModule):
    def add_training_networks(self, generator: torch.Generator) -> None:
        self.target_policy = target_of(self.policy)


class DQNLearner(ReplayLearner):
    def train_on(self, batch: Transition) -> Tensor:
        loss = self.descend("policy", self.compute_loss_for_module(batch=batch))
        self.follow_with_targets()
        return loss

    def compute_loss_for_module(self, *, batch: Transition, **kwargs: Any) -> Tensor:
        online, target = self.networks.policy, self.networks.target_policy
        after = batch.next_observation
        with torch.no_grad():
            next_action = (online if self.settings.double_q else target).greedy(after)
            wanted = self.bootstrap(batch, self.mix(target.q_value(after, next_action)))
        with self.batch_statistics(online):
            value = self.mix(online.q_value(batch.observation, batch.action.long()))
        return mse_loss(value, wanted)


class DQNConfig(ArrayConfig):
    settings_type, learner_type, module_type = DQNSettings, DQNLearner, DQNModule

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DQN)


class DQN(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> DQNConfig:
        return DQNConfig()
