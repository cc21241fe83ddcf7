"""Tabular Q-learning: Algorithm 1 of the D2D paper, with a table for each entry of the action."""

from typing import Any

import torch
from torch import Tensor

from irslab.config.learner import QLearningSettings
from irslab.learners.algorithm import ArrayAlgorithm
from irslab.learners.config import ArrayConfig
from irslab.learners.learner import ArrayLearner
from irslab.spec import Transition


class QTableLearner(ArrayLearner):
    def step_sizes(self) -> dict[str, float]:
        return {}

    def learn(self, batch: Transition) -> list[Tensor]:
        """Equation (16). An entry that a batch visits n times moves towards the mean of its
        targets as far as n single updates would take it.
        """
        values = self.networks.policy.table.view(-1)
        entry, error = self._errors(batch)
        visits = entry.bincount(minlength=len(values))
        mean_error = entry.bincount(error, len(values)) / visits.clamp_min(1)
        values.add_(mean_error * (1 - (1 - self.annealed(self.settings.lr)) ** visits))
        self.updates += 1
        return [self.compute_loss_for_module(batch=batch)]

    def compute_loss_for_module(self, *, batch: Transition, **kwargs: Any) -> Tensor:
        return self._errors(batch)[1].square().mean()

    def _errors(self, batch: Transition) -> tuple[Tensor, Tensor]:
        """Each entry that the batch visits, as an index into the flat table, and its TD error."""
        policy = self.networks.policy
        table = policy.table
        _, branches, levels = table.shape
        best_next = table[policy.rows(batch.next_observation)].amax(-1)
        future = best_next.masked_fill(batch.terminated[:, None, None], 0)
        target = batch.reward[..., None] + self.settings.discount * future
        branch = torch.arange(branches, device=table.device)
        row = policy.rows(batch.observation)[..., None] * branches + branch
        entry = (row * levels + batch.action.long()).flatten()
        return entry, target.flatten() - table.view(-1)[entry]


class QLearningConfig(ArrayConfig):
    settings_type, learner_type = QLearningSettings, QTableLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or QLearning)


class QLearning(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> QLearningConfig:
        return QLearningConfig()
