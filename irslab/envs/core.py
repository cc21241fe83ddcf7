"""The batched environment under every interface: draws, episodes and checkpoints."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.envs.draw_buffer import DrawBuffer
from irslab.envs.transition import EnvFunctions, EnvState
from irslab.errors import IrslabError
from irslab.physics.arrays import list_tensors, map_tensors
from irslab.physics.draws import DrawStream
from irslab.physics.dynamics import SimulatorState
from irslab.physics.placement import Sites
from irslab.physics.system import Decision
from irslab.spec import Transition


class Core:
    """B environments, one for each sequence of a draw stream. An episode is one draw.

    Args:
        streams: They alternate by episode, so that one policy can train on several scenarios.
        functions_type: `EnvFunctions`, or `CompiledEnvFunctions`.

    Attributes:
        slot: The number of steps in the episode so far.
        result: That of the last step.
        terminates: Whether an episode's last step is terminal; if not, it is truncated.
    """

    def __init__(
        self,
        streams: Sequence[DrawStream],
        settings: EnvSettings,
        functions_type: type[EnvFunctions] = EnvFunctions,
    ) -> None:
        self.buffers, self.settings = [DrawBuffer(stream) for stream in streams], settings
        self.rng = np.random.default_rng(streams[0].plugin_seed)
        self.all_functions = [functions_type(s.scenario, settings, self.rng) for s in streams]
        self.spec, self.episode_count = self.all_functions[0].wrapper.spec, 0
        self.reset()
        self.terminates = self.wrapper.is_end_observable(self.state.context)

    def reset(self) -> Float[Tensor, "B V O"]:
        """Start the next episode, and return its first observation."""
        self.episode_start = {
            "episodes": self.episode_count,
            "draws": [buffer.get_state() for buffer in self.buffers],
            "rng": self.rng.bit_generator.state,
        }
        index = self.episode_count % len(self.buffers)
        self.buffer, self.functions = self.buffers[index], self.all_functions[index]
        self.stream, self.wrapper = self.buffer.stream, self.functions.wrapper
        self.episode_count, self.slot, self.draws = self.episode_count + 1, 0, self.buffer.take()
        self.actions: list[Tensor] = []
        self._start(self.functions.model.dynamics.start(self.draws), None)
        return self.observation

    def _start(self, simulator: SimulatorState, memory: Any) -> None:
        self._state, self.observation = self.functions.start(simulator, memory)

    @property
    def state(self) -> EnvState:
        return self.functions.unpack(self._state)

    @property
    def done(self) -> bool:
        return self.slot >= self.wrapper.episode_steps

    def observe(self) -> Float[Tensor, "B V O"]:
        """Return what the agents act on next. After an episode's last step, this resets."""
        return self.reset() if self.done else self.observation

    def step(self, action: Float[Tensor, "B A D"]) -> Transition:
        """Apply `action`, after a reset if the episode is over."""
        before, reward = self.observe(), self.act(action)
        terminated = torch.full((len(action),), self.done and self.terminates, device=action.device)
        return Transition(before, action, reward, self.observation, terminated)

    def act(self, action: Float[Tensor, "B A D"]) -> Float[Tensor, "B A"]:
        """Apply `action` in an episode that is not over, and return the agents' rewards."""
        self.result = self.functions.step(self._state, action)
        self._state, self.observation = self.result.state, self.result.observation
        self.slot += 1
        if not self.wrapper.has_memory:
            self.actions.append(action.detach())
        return self.result.reward

    @property
    def can_detach(self) -> bool:
        return self.wrapper.has_memory

    def detach(self) -> None:
        """Stop gradients from flowing back beyond this slot."""
        memory = self.wrapper.get_memory(self.state.context)
        self._start(*map_tensors(Tensor.detach, (self.state.simulator, memory)))

    def get_decision(self) -> Decision:
        """Return the decision of the actions so far; online, that of the last slot."""
        if (decision := self.wrapper.get_decision(self.state.context)) is None:
            raise IrslabError("there is no decision before an episode's first step")
        return decision

    def get_metrics(self) -> dict[str, Float[Tensor, " B"]]:
        """Return the last step's scores on the true channels, which need not be its reward."""
        return self.functions.compute_metrics(self.result)

    def list_info_names(self) -> tuple[list[str], list[str]]:
        """Return the names of the metrics, and of the infos that differ between agents."""
        agent_metrics = self.functions.model.system.agent_metrics(self.result.outcome)
        return list(self.get_metrics()), list(agent_metrics)

    def get_infos(self) -> Float[Tensor, "B A I"]:
        """Return the last step's values, in the order of `list_info_names`."""
        return self.functions.compute_infos(self.result)

    def observe_global(self) -> Float[Tensor, "B O"]:
        return self.wrapper.observe_global(self.state.context)

    def get_node_blocks(self) -> dict[str, Tensor]:
        """Return each node's block in the first environment, by role."""
        decision = self.wrapper.get_decision(self.state.context)
        return {} if decision is None else self.functions.model.system.get_node_blocks(decision)

    def get_sites(self) -> tuple[dict[str, Sites], int]:
        """Return the nodes' positions in some draws, and the first environment's index in them."""
        if (world := self.state.simulator.world) is None:
            return self.stream.sites, self.buffer.first_index
        return world.get_sites(self.stream.scenario), 0

    def get_state(self) -> dict[str, Any]:
        """Return the episode's start, and either its actions since or its present tensors.

        With the tensors, the size does not grow with the episode.
        """
        state = self.episode_start | {"actions": list(self.actions), "slot": 0}
        if self.wrapper.has_memory:
            tensors = [tensor.detach().clone() for tensor in list_tensors(self._select_tensors())]
            state |= {"slot": self.slot, "tensors": tensors, "reward": self.rng.bit_generator.state}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        self.episode_count, self.rng.bit_generator.state = state["episodes"], state["rng"]
        for buffer, buffer_state in zip(self.buffers, state["draws"], strict=True):
            buffer.set_state(buffer_state)
        self.reset()
        for action in state["actions"]:
            self.act(action.to(self.stream.device))
        if state["slot"]:
            self._restore_tensors(state["tensors"], state["slot"])
            self.rng.bit_generator.state = state["reward"]

    def _select_tensors(self) -> tuple[SimulatorState, Any]:
        """Leave out the scatterers, which are large and follow from the episode's start."""
        simulator, context, _ = self.state
        world = simulator.world and simulator.world._replace(scatterers=None)
        return simulator._replace(world=world), self.wrapper.get_memory(context)

    def _restore_tensors(self, tensors: list[Tensor], slot: int) -> None:
        shape = len(self.draws), self.spec.num_agents, self.spec.num_actions
        self.act(torch.zeros(shape, device=self.stream.device))  # gives the memory its structure
        stored = (tensor.to(self.stream.device) for tensor in tensors)
        simulator, memory = map_tensors(lambda _: next(stored), self._select_tensors())
        assert self.state.simulator.world is not None
        world = simulator.world._replace(
            slot=slot, scatterers=self.state.simulator.world.scatterers
        )
        self.slot = slot
        self._start(simulator._replace(world=world), memory)
