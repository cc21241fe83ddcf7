"""Model-based learning: gradient ascent on the return, through a differentiable environment."""

from typing import Any

import torch
from torch import Tensor

from irslab.config.learner import ModelBasedSettings
from irslab.learners.algorithm import ArrayAlgorithm
from irslab.learners.config import ArrayConfig
from irslab.learners.learner import ArrayLearner
from irslab.learners.runner import ArrayRunner, concatenate
from irslab.spec import Transition

OUTLIER = 2.0  # times the median size of an episode's gradient


class EpisodeRunner(ArrayRunner):
    def rollout(self, exploration: float) -> Transition:
        """A whole episode of every environment, with the graph from the weights to the rewards.

        A long one is cut every `rollout_slots` slots instead, if the environment can `detach`.
        """
        env: Any = self.env
        slots, is_long = [self._step(exploration)], env.can_detach
        while len(slots) < self.settings.rollout_slots if is_long else not env.done:
            slots.append(self._step(exploration))
        if is_long:
            env.detach()
        for slot in slots:
            slot.action.register_hook(_clip_outliers)
        return concatenate(slots)


def _clip_outliers(gradient: Tensor) -> Tensor:
    """An unrolled episode is chaotic now and then, and one such would drown all the others."""
    gradient = gradient.nan_to_num(0.0, 0.0, 0.0)
    size = torch.linalg.vector_norm(gradient, dim=(1, 2), keepdim=True)
    return gradient * (OUTLIER * size.median() / size.clamp_min(1e-30)).clamp_max(1)


class ModelBasedLearner(ArrayLearner):
    def learn(self, batch: Transition) -> list[Tensor]:
        self.updates += 1
        return [self.descend("policy", self.compute_loss_for_module(batch=batch))]

    def compute_loss_for_module(self, *, batch: Transition, **kwargs: Any) -> Tensor:
        rewards = batch.reward.unflatten(0, (-1, self.settings.num_envs)).mean((1, 2))
        discounts = self.settings.discount ** torch.arange(len(rewards), device=rewards.device)
        return -(discounts * rewards).sum()


class ModelBasedConfig(ArrayConfig):
    settings_type, learner_type, runner_type = ModelBasedSettings, ModelBasedLearner, EpisodeRunner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ModelBased)


class ModelBased(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> ModelBasedConfig:
        return ModelBasedConfig()
