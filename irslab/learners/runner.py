"""The EnvRunner. It returns arrays, since episode objects would cost more than the gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import force_list
from torch import Tensor

from irslab.errors import IrslabError
from irslab.learners.exploration import Explorer
from irslab.learners.gymnasium_batch import GymnasiumBatch
from irslab.learners.module import TeamSpace
from irslab.networks.seeds import seeded_generator
from irslab.spec import BatchedEnv, Transition


class ArrayRunner(EnvRunner):
    def __init__(
        self, *, config: Any, env_creator: Callable[..., Any], worker_index: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(config=config, worker_index=worker_index, **kwargs)
        self.settings, seed = config.settings, config.seed or 0
        context = EnvContext(config.env_config, worker_index, num_workers=config.num_env_runners)
        self.env: BatchedEnv = env_creator(context)
        if isinstance(self.env, gym.Env):
            env_seed = seed * (config.num_env_runners + 1) + worker_index
            make_env = partial(env_creator, context)
            device = "cuda" if config.num_gpus_per_learner and not worker_index else "cpu"
            self.env = GymnasiumBatch(make_env, self.settings.num_envs, env_seed, device)
        if self.settings.discrete == (not self.env.spec.levels):
            wanted = "discrete" if self.settings.discrete else "continuous"
            raise IrslabError(f"{self.settings.algorithm} needs {wanted} actions")
        self.callbacks = [each() for each in force_list(config.callbacks_class)]
        self._call("on_environment_created", env=self.env, env_context=context)
        generator = seeded_generator(seed, "exploration", worker_index)
        self.explore = Explorer(self.env.spec, self.settings, generator)
        # The local runner is handed the learner's own module, so its weights are never copied.
        self.module: Any = None
        if worker_index:
            specs = config.get_multi_rl_module_spec(spaces=self.get_spaces())
            self.module = specs.rl_module_specs[DEFAULT_MODULE_ID].build()

    def sample(self, *, exploration: float = 0.0, **kwargs: Any) -> Transition:
        samples = self.rollout(exploration)
        self._call("on_sample_end", samples=samples)
        return samples

    def _call(self, hook: str, **arguments: Any) -> None:
        functions = getattr(self.config, f"callbacks_{hook}")
        arguments |= {"env_runner": self, "metrics_logger": self.metrics}
        make_callback(hook, self.callbacks, functions, kwargs=arguments)

    @torch.no_grad()
    def rollout(self, exploration: float) -> Transition:
        """`rollout_slots` steps of every environment, one slot after another on the first axis.

        It ends sooner where the next episode has other sizes.
        """
        slots = [self._step(exploration)]
        while len(slots) < self.settings.rollout_slots:
            if self.env.observe().shape != slots[0].observation.shape:
                break
            slots.append(self._step(exploration))
        return concatenate(slots)

    def get_metrics(self) -> dict[str, Any]:
        """What callbacks have logged."""
        return self.metrics.reduce()

    def choose(self, observation: Tensor, exploration: float) -> Tensor:
        return self.explore(self.module.policy.act(observation), exploration)

    def _step(self, exploration: float) -> Transition:
        action = self.choose(self.env.observe(), exploration)
        require_finite(action, "an action of the policy")
        return self.env.step(action)

    def sample_from(
        self, weights: dict[str, Tensor], snapshot: dict[str, Any] | None, exploration: float
    ) -> tuple[Transition, dict[str, Any]]:
        """A remote runner's sample. It depends on the arguments alone, so that a runner that has
        died and restarted gives the same one.
        """
        self.module.policy.load_state_dict(weights)
        if snapshot is not None:
            self.load_snapshot(snapshot)
        return self.sample(exploration=exploration), self.snapshot()

    def snapshot(self) -> dict[str, Any]:
        return {"env": self.env.get_state(), "explorer": self.explore.get_state()}

    def load_snapshot(self, snapshot: dict[str, Any]) -> None:
        self.env.set_state(snapshot["env"])
        self.explore.set_state(snapshot["explorer"])

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Empty: the Algorithm keeps the runners' snapshots, where they outlive a runner."""
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """Nothing to copy: a remote runner gets the weights with each request for a sample."""

    def get_spaces(self) -> dict[str, tuple[gym.Space, gym.Space]]:
        spec = self.env.spec
        spaces = TeamSpace(spec), spec.action_space(spec.num_agents)
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def assert_healthy(self) -> None:
        assert self.env is not None


def concatenate(parts: list[Transition]) -> Transition:
    return parts[0] if len(parts) == 1 else Transition(*map(torch.cat, zip(*parts, strict=True)))


def require_finite(values: Tensor, what: str) -> None:
    if not values.sum().isfinite():
        raise IrslabError(
            f"training diverged: {what} is not finite. Lower the learning rates or reward_scale, "
            "set max_gradient_norm, or check that the reward is finite"
        )
