"""The batched multi-agent interface: arrays whose axes are the environment and then the agent."""

from typing import Any

import numpy as np

from irslab.envs.adapter import Adapter, Interface
from irslab.physics.system import Decision

Infos = dict[str, np.ndarray]


class IrsBatchedEnv(Interface):
    """Observations are (num_envs, agents, inputs), and actions (num_envs, agents, entries).
    Rewards and each entry of the infos are (num_envs, agents). The spaces are one agent's.

    All episodes end in the same slot, so `terminated` and `truncated` are scalar booleans. There
    is no autoreset: call `reset` to start the next episodes.
    """

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.num_envs, self.agents = adapter, adapter.num_envs, list(adapter.agents)
        self.observation_space = adapter.spec.observation_space()
        self.action_space = adapter.spec.action_space()
        self.action_shape = self.num_envs, len(self.agents), adapter.spec.num_actions

    def reset(self, seed: int | None = None) -> tuple[np.ndarray, Infos]:
        """Start new episodes, and return their observations and infos."""
        return self.adapter.expand_to_agents(self.adapter.reset(seed)), self._get_infos()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, bool, bool, Infos]:
        """Apply `actions`, and return (observations, rewards, terminated, truncated, infos)."""
        adapter = self.adapter
        observations, rewards = adapter.step(adapter.validate_actions(actions, self.action_shape))
        return (
            adapter.expand_to_agents(observations),
            rewards.copy(),
            *adapter.get_endings(),
            self._get_infos(),
        )

    def _get_infos(self) -> Infos:
        values = self.adapter.get_infos().transpose(2, 0, 1)
        return dict(zip(self.adapter.info_names, values, strict=True))

    def state(self) -> np.ndarray:
        """Return the global state for a central critic, of shape (num_envs, state size)."""
        return self.adapter.get_global_state()

    def decision(self) -> Decision:
        """Return the decision that the actions so far produce, as a batch of `num_envs` draws."""
        return self.adapter.get_decision()
