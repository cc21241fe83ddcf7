"""Joins a learner to the radio environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_context import EnvContext

from irslab.config.algorithms import StockSettings
from irslab.config.experiment import Experiment
from irslab.envs.core import Core
from irslab.envs.wrappers import build_wrapper
from irslab.envs.wrappers.best_seen import BestDecision, BestSeen
from irslab.learners.lookup import config_of
from irslab.learners.stock.trainer import StockTrainer
from irslab.learners.trainer import ArrayTrainer, Trainer
from irslab.physics.draws import DrawStream, get_fixed_estimate


class Shared:
    """Lets RLlib copy and compare its config without copying or comparing what this holds."""

    def __init__(self, experiment: Experiment, channels: Mapping[str, np.ndarray] | None) -> None:
        self.experiment, self.channels = experiment, channels
        self.best, self.envs_made = BestDecision(), 0

    def __deepcopy__(self, memo: Any) -> Shared:
        return self


class TrainingEnv(Core):
    """RLlib builds one in each runner. Every runner and every size has draws of its own."""

    def __init__(self, context: EnvContext) -> None:
        task: Shared = context["task"]
        experiment, channels = task.experiment, task.channels
        scenarios, worker = experiment.training_scenarios, context.worker_index
        device = "cpu" if worker else experiment.resources.device
        if isinstance(experiment.learner, StockSettings):
            # RLlib's own runners make many environments of one, and save none of them.
            task.envs_made += 1
            place = [worker, task.envs_made, context.get("first_step", 0)]
            worker, device = int(np.random.SeedSequence(place).generate_state(1)[0]), "cpu"
        streams = [
            DrawStream(
                scenario,
                experiment.seed,
                "train",
                num_envs=getattr(experiment.learner, "num_envs", 1),
                worker=worker * len(scenarios) + turn,
                stored=channels,
                estimate=None if channels else get_fixed_estimate(scenario, experiment.test_seed),
                device=device,
            )
            for turn, scenario in enumerate(scenarios)
        ]
        super().__init__(streams, experiment.env)


class SearchEnv(BestSeen):
    """A `TrainingEnv` for a per-channel search."""

    def __init__(self, context: EnvContext) -> None:
        super().__init__(TrainingEnv(context), context["task"].best)


def algorithm_config(
    experiment: Experiment, channels: Mapping[str, np.ndarray] | None = None
) -> AlgorithmConfig:
    """With `channels`, training draws from those instead of from the scenario's model."""
    env = TrainingEnv if experiment.protocol == "policy" else SearchEnv
    config = config_of(experiment.learner, build_wrapper(experiment.scenario, experiment.env).spec)
    return (
        config.environment(
            config.env or env, env_config={"task": Shared(experiment, channels), "make_env": env}
        )
        .env_runners(num_env_runners=experiment.resources.env_runners)
        .learners(num_learners=0, num_gpus_per_learner=experiment.resources.gpus)
        .debugging(seed=experiment.seed)
    )


def make_trainer(config: AlgorithmConfig, snapshot: dict[str, Any] | None = None) -> Trainer:
    """For a config that `algorithm_config` gave. Remote runners and stock algorithms need Ray."""
    settings = config.env_config["task"].experiment.learner
    if isinstance(settings, StockSettings):
        return StockTrainer(config, settings, snapshot)
    return ArrayTrainer(config, snapshot)
