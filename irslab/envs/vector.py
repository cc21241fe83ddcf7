"""Gymnasium's vector interface, with all of its autoreset modes."""

from dataclasses import dataclass
from typing import Any, override

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from irslab.envs.adapter import Adapter, Interface
from irslab.envs.central import IrsEnv
from irslab.errors import IrslabError


@dataclass
class EnvGroup:
    """Sub-environments that were reset together, and so step as one batch.

    Attributes:
        adapter: Their simulator.
        indices: Their indices in the vector env.
        is_active: False for those that a later reset has moved to another group.
    """

    adapter: Adapter
    indices: np.ndarray
    is_active: np.ndarray

    def scatter(self, destination: np.ndarray, values: Any) -> None:
        """Write `values`, a scalar or one row for each member, to the active members' rows."""
        if np.ndim(values):
            values = values.reshape(len(values), *destination.shape[1:])[self.is_active]
        destination[self.indices[self.is_active]] = values


class IrsVectorEnv(VectorEnv, Interface):
    """All sub-environments form one `EnvGroup`, until a `reset_mask` resets a subset."""

    def __init__(self, adapter: Adapter, autoreset_mode: AutoresetMode | str) -> None:
        self.adapter, self.num_envs = adapter, adapter.num_envs
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            modes = ", ".join(mode.value for mode in AutoresetMode)
            raise IrslabError(
                f"autoreset_mode: must be one of {modes}, got {autoreset_mode!r}"
            ) from None
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        single_env = IrsEnv(adapter)
        self.single_observation_space = single_env.observation_space
        self.single_action_space = single_env.action_space
        self.observation_space = batch_space(single_env.observation_space, adapter.num_envs)
        self.action_space = batch_space(single_env.action_space, adapter.num_envs)
        self.action_shape = self.num_envs, *single_env.action_shape
        self.observations = np.zeros(self.observation_space.shape or (), np.float32)
        self.groups: list[EnvGroup] = []

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise IrslabError(f"reset_mask: must be a boolean array of shape ({self.num_envs},)")
        if not (self.groups or mask.all()):
            raise IrslabError("reset_mask: the first reset must include every sub-environment")
        super().reset(seed=seed)
        for group in self.groups:
            group.is_active &= ~mask[group.indices]
        self.groups = [group for group in self.groups if group.is_active.any()]
        if count := int(mask.sum()):
            adapter = self.adapter
            if not mask.all():
                adapter, seed = adapter.create_sibling(count), int(self.np_random.integers(2**63))
            self.groups.append(EnvGroup(adapter, np.flatnonzero(mask), np.ones(count, bool)))
            self.groups[-1].scatter(self.observations, adapter.reset(seed))
        return self.observations.copy(), {}

    @override
    def step(self, actions: Any) -> tuple[np.ndarray, Any, Any, Any, dict[str, Any]]:
        if not self.groups:
            raise IrslabError("call reset() first")
        actions = self.adapter.validate_actions(actions, self.action_shape)
        mode = self.autoreset_mode
        if mode == AutoresetMode.DISABLED and any(group.adapter.core.done for group in self.groups):
            raise IrslabError("an episode is over: call reset(), with a reset_mask")
        rewards, info = np.zeros(self.num_envs), dict[str, Any]()
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        for group in self.groups:
            adapter = group.adapter
            if adapter.core.done:
                group.scatter(self.observations, adapter.reset(None))
                continue
            observations, _ = adapter.step(actions[group.indices])
            group_info: dict[str, Any] = adapter.get_metrics()
            group.scatter(rewards, adapter.get_team_reward())
            for flags, flag in zip((terminated, truncated), adapter.get_endings(), strict=True):
                group.scatter(flags, flag)
            if adapter.core.done and mode == AutoresetMode.SAME_STEP:
                group_info = {
                    "final_obs": observations.reshape(len(observations), -1),
                    "final_info": group_info,
                }
                observations = adapter.reset(None)
            group.scatter(self.observations, observations)
            self._merge_info(info, group, group_info)
        return self.observations.copy(), rewards, terminated, truncated, info

    def _merge_info(
        self, info: dict[str, Any], group: EnvGroup, group_info: dict[str, Any]
    ) -> None:
        """Merge `group_info` into `info`, with Gymnasium's validity mask `_name` for each entry."""
        for name, values in group_info.items():
            if isinstance(values, dict):
                self._merge_info(info.setdefault(name, {}), group, values)
            else:
                zeros = np.zeros((self.num_envs, *values.shape[1:]), values.dtype)
                group.scatter(info.setdefault(name, zeros), values)
            group.scatter(info.setdefault(f"_{name}", np.zeros(self.num_envs, bool)), True)
