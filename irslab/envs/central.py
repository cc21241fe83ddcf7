"""The Gymnasium interface: one agent receives all the observations and takes all the actions."""

from typing import Any, override

import gymnasium as gym
import numpy as np

from irslab.envs.adapter import Adapter, Interface


class IrsEnv(gym.Env, Interface):
    """Observations and actions are those of all agents, flattened. The reward is the team's."""

    def __init__(self, adapter: Adapter, render_mode: str | None = None) -> None:
        self.adapter, self.render_mode = adapter, render_mode
        self.metadata = {"render_modes": adapter.render_modes, "render_fps": 2}
        self.observation_space = adapter.spec.observation_space(adapter.spec.num_views)
        self.action_space = adapter.spec.action_space(adapter.spec.num_agents)
        self.action_shape = (adapter.spec.num_agents * adapter.spec.num_actions,)

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.adapter.reset(seed).flatten(), {}

    @override
    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, _ = self.adapter.step(self.adapter.validate_actions(action, self.action_shape))
        metrics = {name: float(values[0]) for name, values in self.adapter.get_metrics().items()}
        reward = float(self.adapter.get_team_reward()[0])
        return observation.flatten(), reward, *self.adapter.get_endings(), metrics

    @override
    def render(self) -> Any:
        return self.adapter.render() if self.render_mode else None
