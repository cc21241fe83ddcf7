"""Trains a stock algorithm, and keeps what it needs to resume in a form that runs no code."""

import math
import statistics
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from torch import Tensor

from irslab.config.algorithms import StockSettings
from irslab.config.plugins import wrap_plugin_errors
from irslab.learners.algorithm import Tidy
from irslab.learners.lookup import SETTING, first_policy
from irslab.learners.runner import require_finite
from irslab.learners.trainer import Iteration, Limits

STEPS = NUM_ENV_STEPS_SAMPLED_LIFETIME
STORED_COMPONENTS = (COMPONENT_RL_MODULE, COMPONENT_OPTIMIZER)


class StockTrainer:
    """A snapshot has the networks, the optimisers, the learner's own tensors (such as SAC's
    temperature) and the step count. It lacks replay buffers and random generators.
    """

    def __init__(
        self, config: AlgorithmConfig, settings: StockSettings, snapshot: dict[str, Any] | None
    ) -> None:
        self.settings, self.last = settings, Iteration()
        self.names = first_policy(settings, config.env_config["coding"].spec, 0).state_dict().keys()
        config.algo_class = type(config.algo_class.__name__, (Tidy, config.algo_class), {})
        config.env_config["first_step"] = snapshot["steps"] if snapshot else 0
        with wrap_plugin_errors(SETTING, settings.algorithm):
            self.algorithm = config.build_algo()
        (found,) = self.algorithm.learner_group.foreach_learner(lambda learner: learner)
        self.learner = found.get()
        if snapshot is not None:
            self._load(snapshot)

    def iterate(self, limits: Limits) -> Iteration:
        steps, rewards, losses = self.last.steps, list[float](), list[float]()
        limits = limits.within(steps + self.settings.steps_per_iteration)
        while steps == self.last.steps or limits.allow(steps):
            with wrap_plugin_errors(SETTING, self.settings.algorithm):
                result = self.algorithm.train()
            sampled = result.get(ENV_RUNNER_RESULTS, {})
            steps = int(sampled.get(STEPS, steps))
            rewards.append(
                sampled.get("episode_return_mean", math.nan) / sampled.get("episode_len_mean", 1)
            )
            losses += [
                each.get("total_loss", math.nan)
                for each in result.get(LEARNER_RESULTS, {}).values()
            ]
        require_finite(torch.stack([each.sum() for each in self.weights().values()]), "a weight")
        coding = self.algorithm.config.env_config["coding"]
        reward = _mean(rewards) / (1 if coding.central else coding.spec.num_agents)
        self.last = Iteration(steps, self._updates(), reward, _mean(losses))
        return self.last

    def _updates(self) -> int:
        optimisers = self.learner.get_state(COMPONENT_OPTIMIZER)[COMPONENT_OPTIMIZER].values()
        states = (state for each in optimisers for state in each["state"]["state"].values())
        return int(max((state.get("step", 0) for state in states), default=0))

    def weights(self) -> dict[str, Tensor]:
        found = {
            f"policies.{module_id}.{name}": each
            for module_id, module in self.learner.module.items()
            for name, each in module.unwrapped().state_dict().items()
        }
        return {name: found[name].clone() for name in self.names}

    def _own_tensors(self) -> dict[str, dict[str, Tensor]]:
        """Such as PPO's KL coefficient, which a learner holds by module, outside its state."""
        tables = (
            (name, each) for name, each in vars(self.learner).items() if isinstance(each, dict)
        )
        return {
            name: dict(table)
            for name, table in tables
            if table.keys() == set(self.learner.module.keys())
            and all(isinstance(each, Tensor) for each in table.values())
        }

    def snapshot(self) -> dict[str, Any]:
        state = self.learner.get_state(STORED_COMPONENTS)
        state = {key: state[key] for key in STORED_COMPONENTS}
        plain = tree.map_structure(_without_numpy, state)
        return {"learner": plain, "own": self._own_tensors(), "steps": self.last.steps}

    def _load(self, snapshot: dict[str, Any]) -> None:
        self.last, algorithm = Iteration(snapshot["steps"]), self.algorithm
        # RLlib would act on any other component of a stored state, such as a metrics logger.
        learner_state = {key: snapshot["learner"][key] for key in STORED_COMPONENTS}
        algorithm.set_state({"learner_group": {COMPONENT_LEARNER: learner_state}})
        for name, table in snapshot["own"].items():
            for module_id, value in table.items():
                getattr(self.learner, name)[module_id].detach().copy_(value)
        past = MetricsLogger()
        past.log_value(STEPS, self.last.steps, reduce="lifetime_sum", with_throughput=True)
        algorithm.metrics.aggregate([past.reduce()], key=ENV_RUNNER_RESULTS)
        state = {STEPS: self.last.steps}
        algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.set_state(state))

    def stop(self) -> None:
        self.algorithm.stop()


def _without_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return torch.tensor(value)
    return value.item() if isinstance(value, np.generic) else value


def _mean(values: list[float]) -> float:
    return statistics.fmean([each for each in values if not math.isnan(each)] or [math.nan])
