"""The Algorithm that our learners share."""

import copy
import math
import statistics
import tempfile
import time
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import COMPONENT_LEARNER_GROUP
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from irslab.errors import IrslabError
from irslab.learners.config import ArrayConfig
from irslab.learners.learner import ArrayLearner
from irslab.learners.runner import ArrayRunner, concatenate
from irslab.learners.trainer import Limits
from irslab.networks.policies import Policy
from irslab.spec import Transition

RUNNER_PATIENCE_S = 120
RUNNER_POLL_S = 0.2


class Tidy:
    """Outside Tune, an Algorithm would leave an empty folder in `~/ray_results` for each run."""

    _storage: Any

    def _setup_logdir(self) -> None:
        if self._storage:
            super()._setup_logdir()  # type: ignore[misc]
        else:
            self._logdir = tempfile.gettempdir()


class ArrayAlgorithm(Tidy, Algorithm):
    """An iteration alternates rollouts and updates for `steps_per_iteration` steps, or until one
    of its `limits`. Without remote runners it needs no Ray to be running.
    """

    limits = Limits()

    def setup(self, config: ArrayConfig) -> None:
        # RLlib would start Ray just to store the config, for remote runners that it may not have.
        has_ray = config.num_env_runners or ray.is_initialized()
        with nullcontext() if has_ray else patch("ray.put"):
            super().setup(config)
        (found,) = self.learner_group.foreach_learner(lambda learner: learner)
        self.learner: ArrayLearner = found.get()
        self.env_runner.module = self.learner.networks
        self.remote_snapshots: dict[int, dict[str, Any]] = {}

    @property
    def policy(self) -> Policy:
        return self.learner.networks.policy

    def training_step(self) -> None:
        learner, settings = self.learner, self.config.settings
        start, rewards, losses = learner.steps, list[float](), list[float]()
        limits = self.limits.within(start + settings.steps_per_iteration)
        while not rewards or limits.allow(learner.steps):
            learner.time_share = limits.time_share
            batch = self._sample(learner.exploration)
            rewards.append(batch.reward.mean().item())
            losses += learner.update(batch)
        logged = self.env_runner_group.foreach_env_runner(lambda runner: runner.get_metrics())
        self.metrics.aggregate(logged, key=ENV_RUNNER_RESULTS)
        sampled = ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
        self.metrics.log_value(sampled, learner.steps - start, reduce="lifetime_sum")
        self.metrics.log_value(
            (ENV_RUNNER_RESULTS, "reward"), statistics.fmean(rewards), reduce="item"
        )
        loss = statistics.fmean(losses or [math.nan])
        self.metrics.log_value((LEARNER_RESULTS, "loss"), loss, reduce="item")

    def _sample(self, exploration: float) -> Transition:
        if not self.config.num_env_runners:
            return self.env_runner.sample(exploration=exploration)
        weights = {name: value.cpu() for name, value in self.policy.state_dict().items()}
        snapshots, batches = dict(self.remote_snapshots), {}
        waiting = set(range(1, self.config.num_env_runners + 1))
        give_up = time.monotonic() + RUNNER_PATIENCE_S

        def sample(runner: ArrayRunner) -> tuple[int, Any]:
            index = runner.worker_index
            try:
                return index, runner.sample_from(weights, snapshots.get(index), exploration)
            except Exception as error:  # RLlib would restart the runner, only to fail again
                return index, error

        while waiting:
            for index, outcome in self.env_runner_group.foreach_env_runner(
                sample, local_env_runner=False, remote_worker_ids=sorted(waiting)
            ):
                if isinstance(outcome, Exception):
                    raise outcome
                batches[index], self.remote_snapshots[index] = outcome
                waiting.remove(index)
            if waiting and time.monotonic() > give_up:
                raise IrslabError(f"env runners {sorted(waiting)} failed and did not come back")
            if waiting:
                time.sleep(RUNNER_POLL_S)
                self.env_runner_group.probe_unhealthy_env_runners()
        return concatenate([batches[index] for index in sorted(batches)])

    def snapshot(self) -> dict[str, Any]:
        """All that training depends on, as tensors and plain values. It shares their memory."""
        return {
            "learner": self.learner.snapshot(),
            "runner": self.env_runner.snapshot(),
            "remote_runners": dict(self.remote_snapshots),
        }

    def load_snapshot(self, snapshot: dict[str, Any]) -> None:
        self.learner.load_snapshot(snapshot["learner"])
        self.env_runner.load_snapshot(snapshot["runner"])
        self.remote_snapshots = dict(snapshot["remote_runners"])

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().get_state(*args, **kwargs) | {"snapshot": copy.deepcopy(self.snapshot())}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "snapshot" in state:
            self.load_snapshot(copy.deepcopy(state["snapshot"]))

    def get_checkpointable_components(self) -> list[tuple[str, Any]]:
        return [(COMPONENT_LEARNER_GROUP, self.learner_group)]
