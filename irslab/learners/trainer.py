"""What a run needs of an algorithm, and that for the algorithms that work on arrays."""

import math
import time
from typing import Any, NamedTuple, Protocol

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from torch import Tensor


class Limits(NamedTuple):
    """An iteration ends by `steps` in all, and by `deadline` on the monotonic clock. With a budget
    of `seconds`, counted from `origin` on that clock, schedules end no later than it does.
    """

    steps: float = math.inf
    deadline: float = math.inf
    origin: float = 0.0
    seconds: float = math.inf

    def allow(self, steps: int) -> bool:
        return steps < self.steps and time.monotonic() < self.deadline

    def within(self, steps: int) -> Limits:
        return self._replace(steps=min(steps, self.steps))

    @property
    def time_share(self) -> float:
        return (time.monotonic() - self.origin) / self.seconds


class Iteration(NamedTuple):
    """The steps and updates so far, and this iteration's mean reward for an agent and mean loss."""

    steps: int = 0
    updates: int = 0
    reward: float = math.nan
    loss: float = math.nan


class Trainer(Protocol):
    """It is built from an AlgorithmConfig, and from its own `snapshot` if it resumes."""

    def iterate(self, limits: Limits) -> Iteration:
        """Trains for the learner's `steps_per_iteration`, or until one of the limits."""

    def weights(self) -> dict[str, Tensor]:
        """A copy of the present policy's."""

    def snapshot(self) -> dict[str, Any]:
        """What resuming needs, as tensors and plain values."""

    def stop(self) -> None: ...


class ArrayTrainer:
    def __init__(self, config: AlgorithmConfig, snapshot: dict[str, Any] | None) -> None:
        self.algorithm = config.build_algo()
        if snapshot is not None:
            self.algorithm.load_snapshot(snapshot)

    def iterate(self, limits: Limits) -> Iteration:
        self.algorithm.limits = limits
        result, learner = self.algorithm.train(), self.algorithm.learner
        reward, loss = result["env_runners"]["reward"], result["learners"]["loss"]
        return Iteration(learner.steps, learner.updates, float(reward), float(loss))

    def weights(self) -> dict[str, Tensor]:
        return {name: each.clone() for name, each in self.algorithm.policy.state_dict().items()}

    def snapshot(self) -> dict[str, Any]:
        return self.algorithm.snapshot()

    def stop(self) -> None:
        self.algorithm.stop()
