"""The PettingZoo interface: an agent for each D2D pair, or for each MISO user."""

from collections.abc import Mapping
from typing import Any, override

import numpy as np
from gymnasium.spaces import Box, Space
from pettingzoo import ParallelEnv

from irslab.envs.adapter import Adapter, Interface
from irslab.errors import IrslabError
from irslab.physics.system import Decision
from irslab.spec import INPUT_LIMIT


class IrsParallelEnv(ParallelEnv, Interface):
    """All agents act in every slot, and their episodes end together."""

    def __init__(self, adapter: Adapter, render_mode: str | None = None) -> None:
        self.adapter, self.render_mode = adapter, render_mode
        self.metadata = {"name": "irslab", "render_modes": adapter.render_modes, "render_fps": 2}
        controller, spec = adapter.wrapper, adapter.spec
        self.possible_agents = list(adapter.agents)
        self.agents: list[str] = []
        self.observation_spaces = {
            agent: spec.observation_space() for agent in self.possible_agents
        }
        self.action_spaces = {agent: spec.action_space() for agent in self.possible_agents}
        self.state_space = Box(-INPUT_LIMIT, INPUT_LIMIT, (controller.state_size,))

    @override
    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    @override
    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    @override
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, dict[str, float]]]:
        self.agents = list(self.possible_agents)
        return self._split_by_agent(self.adapter.reset(seed)), self._get_infos()

    @override
    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        agents = self.agents
        try:
            joint_action: Any = [actions[agent] for agent in agents]
        except KeyError as error:
            raise IrslabError(f"actions: no action for {error}") from None
        if not agents:
            raise IrslabError("no episode is running: call reset()")
        joint_action = self.adapter.validate_actions(
            joint_action, (len(agents), self.adapter.spec.num_actions)
        )
        observations, rewards = self.adapter.step(joint_action)
        terminated, truncated = self.adapter.get_endings()
        self.agents = [] if terminated or truncated else agents
        return (
            self._split_by_agent(observations),
            dict(zip(agents, rewards[0].tolist(), strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            self._get_infos(),
        )

    def _split_by_agent(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        return dict(
            zip(self.possible_agents, self.adapter.expand_to_agents(observations)[0], strict=True)
        )

    def _get_infos(self) -> dict[str, dict[str, float]]:
        names, rows = self.adapter.info_names, self.adapter.get_infos()[0].tolist()
        agent_infos = [dict(zip(names, row, strict=True)) for row in rows]
        return dict(zip(self.possible_agents, agent_infos, strict=True))

    @override
    def state(self) -> np.ndarray:
        return self.adapter.get_global_state()[0]

    def decision(self) -> Decision:
        """Return the decision that the actions so far produce, as a batch of one draw."""
        return self.adapter.get_decision()

    @override
    def render(self) -> np.ndarray:
        return self.adapter.render()
