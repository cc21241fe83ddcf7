"""Any Gymnasium environment as a batched one with a single agent."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, flatdim
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FlattenObservation
from torch import Tensor

from irslab.errors import IrslabError
from irslab.spec import AgentSpec, Transition


class GymnasiumBatch:
    """Observations are flattened, and a discrete one is one-hot. Gymnasium cannot save an episode,
    so after a restore all episodes begin again.
    """

    def __init__(
        self, make_env: Callable[[], gym.Env], num_envs: int, seed: int, device: str
    ) -> None:
        self.device = device
        makers: list[Callable[[], gym.Env]] = [lambda: FlattenObservation(make_env())] * num_envs
        self.envs: Any = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED)
        self.actions: Any = self.envs.single_action_space
        inputs = flatdim(self.envs.single_observation_space)
        if isinstance(self.actions, Discrete):
            self.spec = AgentSpec(1, inputs, 1, levels=int(self.actions.n))
        elif isinstance(self.actions, Box) and self.actions.is_bounded():
            self.spec = AgentSpec(1, inputs, flatdim(self.actions))
        else:
            raise IrslabError(f"actions must be Discrete or a bounded Box, not {self.actions}")
        self.observation: Tensor
        self.set_state({"seed": seed * num_envs})

    def observe(self) -> Tensor:
        return self.observation

    def step(self, action: Tensor) -> Transition:
        values = action.numpy(force=True).reshape(len(action), *(self.actions.shape or ()))
        if isinstance(self.actions, Box):
            values = self.actions.low + (values.clip(-1, 1) + 1) / 2 * (
                self.actions.high - self.actions.low
            )
        else:
            values = values + self.actions.start
        after, reward, terminated, truncated, _ = self.envs.step(values.astype(self.actions.dtype))
        transition = Transition(
            self.observation,
            action,
            self._rows(reward)[..., 0],
            self._rows(after),
            torch.tensor(terminated, device=self.device),
        )
        if (ended := terminated | truncated).any():
            after, _ = self.envs.reset(options={"reset_mask": ended})
        self.observation = self._rows(after)
        self.next_seed += len(action)
        return transition

    def get_state(self) -> dict[str, Any]:
        return {"seed": self.next_seed}

    def set_state(self, state: dict[str, Any]) -> None:
        self.next_seed = state["seed"]
        self.observation = self._rows(self.envs.reset(seed=self.next_seed)[0])

    def _rows(self, values: np.ndarray) -> Tensor:
        rows = torch.tensor(values, dtype=torch.float32, device=self.device)
        return rows.reshape(len(values), 1, -1)
