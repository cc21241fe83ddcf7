"""A batched environment of one, as RLlib's own runners take it."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Discrete
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from torch import Tensor

from irslab.errors import IrslabError
from irslab.spec import AgentSpec

MAX_COMBINATIONS = 4096


class Coding:
    """The observations and actions of an RLlib policy: one agent's, or if `central` all of theirs.

    With `joined`, a discrete action is one number for each combination of its entries' levels.
    """

    def __init__(self, spec: AgentSpec, policies: str, joined: bool) -> None:
        self.spec, self.central = spec, policies == "central"
        self.names_agents = spec.names_agents(policies)
        space = spec.observation_space(spec.num_views if self.central else 1)
        size = space.shape[0] + self.names_agents * spec.num_agents
        self.observation_space = gym.spaces.Box(space.low[0], space.high[0], (size,))
        self.action_space: gym.Space = spec.action_space(spec.num_agents if self.central else 1)
        self.place_values = None
        if joined and spec.levels:
            entries = spec.num_actions * (spec.num_agents if self.central else 1)
            if spec.levels**entries > MAX_COMBINATIONS:
                raise IrslabError(
                    f"learner.algorithm: it needs a value for each of the {spec.levels}^{entries} "
                    f"actions, and the limit is {MAX_COMBINATIONS}; take fewer env.levels, "
                    "allocation 'solver', or our 'dqn', which has a branch for each entry"
                )
            self.place_values = spec.levels ** torch.arange(entries)
            self.action_space = Discrete(spec.levels**entries)

    def rows(self, observation: Tensor) -> Tensor:
        """From (batch, views, inputs) to (batch, actors, inputs)."""
        if self.central:
            return observation.flatten(1)[:, None]
        rows = observation.expand(-1, self.spec.num_agents, -1)
        if not self.names_agents:
            return rows
        names = torch.eye(self.spec.num_agents, device=rows.device).expand(len(rows), -1, -1)
        return torch.cat([rows, names], -1)

    def action(self, chosen: Tensor) -> Tensor:
        """From (batch, actors, ...) to (batch, agents, entries)."""
        if self.place_values is not None and self.spec.levels:
            chosen = chosen[..., None] // self.place_values.to(chosen.device) % self.spec.levels
        return chosen.float().reshape(len(chosen), self.spec.num_agents, -1)


class _Stepper:
    """The context's `make_env(context)` gives the batched environment, which also has `reset` and
    `done`. Its draws follow the run's seed, so RLlib's seeds are not used.
    """

    def __init__(self, context: EnvContext) -> None:
        super().__init__()
        self.env, self.coding = context["make_env"](context), context["coding"]

    def _first_rows(self) -> np.ndarray:
        with torch.inference_mode():
            return self._rows(self.env.reset() if self.env.slot else self.env.observe())

    def _rows(self, observation: Tensor) -> np.ndarray:
        return self.coding.rows(observation)[0].numpy().copy()

    @torch.inference_mode()
    def _step(self, actions: list[Any]) -> tuple[np.ndarray, list[float], bool, bool]:
        step = self.env.step(self.coding.action(torch.as_tensor(np.array([actions]))))
        terminated = bool(step.terminated)
        truncated = self.env.done and not terminated
        return self._rows(step.next_observation), step.reward[0].tolist(), terminated, truncated


class TeamEnv(_Stepper, MultiAgentEnv):
    """Its agents are numbered from 0."""

    def __init__(self, context: EnvContext) -> None:
        super().__init__(context)
        self.agents = self.possible_agents = list(range(self.coding.spec.num_agents))
        self.observation_spaces = dict.fromkeys(self.agents, self.coding.observation_space)
        self.action_spaces = dict.fromkeys(self.agents, self.coding.action_space)
        self.observation_space = gym.spaces.Dict(self.observation_spaces)
        self.action_space = gym.spaces.Dict(self.action_spaces)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        return dict(enumerate(self._first_rows())), {}

    def step(self, actions: dict[int, Any]) -> tuple[dict, ...]:
        rows, rewards, *endings = self._step([actions[agent] for agent in self.agents])
        ended = (dict.fromkeys([*self.agents, "__all__"], each) for each in endings)
        return dict(enumerate(rows)), dict(enumerate(rewards)), *ended, {}


class CentralEnv(_Stepper, gym.Env):
    """One agent acts for all, and is paid the mean of their rewards."""

    def __init__(self, context: EnvContext) -> None:
        super().__init__(context)
        self.observation_space = self.coding.observation_space
        self.action_space = self.coding.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._first_rows()[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        rows, rewards, terminated, truncated = self._step([action])
        return rows[0], float(np.mean(rewards)), terminated, truncated, {}


class TeamRunner(MultiAgentEnvRunner):
    """RLlib's own converts every finished episode again after each step, which for episodes as
    short as ours takes most of the time. This converts each once.
    """

    def sample(self, **options: Any) -> list[Any]:
        self.episodes_to_numpy = False
        episodes = super().sample(**options)
        return [each.to_numpy() for each in episodes] if self.config.episodes_to_numpy else episodes
