"""What the PettingZoo and Gymnasium environments share: seeding, checking actions, rendering."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch

from irslab.config.env import EnvSettings
from irslab.config.scenario import Scenario
from irslab.envs.core import Core
from irslab.envs.transition import CompiledEnvFunctions, EnvFunctions
from irslab.envs.wrappers import build_wrapper
from irslab.errors import IrslabError
from irslab.memory import require_memory
from irslab.physics.devices import check_device
from irslab.physics.draws import DrawStream
from irslab.physics.placement import build_layout_columns
from irslab.physics.system import Decision


class Adapter:
    """A seed fixes the whole sequence of draws. Without one, the first reset picks a seed."""

    render_modes: ClassVar = ["rgb_array"]

    def __init__(
        self,
        scenario: Scenario,
        settings: EnvSettings,
        num_envs: int = 1,
        channels: Mapping[str, np.ndarray] | None = None,
        device: str = "cpu",
        compile: bool = False,
    ) -> None:
        check_device(device)
        require_memory(
            num_envs * scenario.draw_bytes * scenario.draws_held,
            f"num_envs: {num_envs:,} environments",
            "take fewer",
        )
        if compile and scenario.is_online:
            raise IrslabError("compile: it supports static draws, and no scenario with time.slots")
        self.scenario, self.settings, self.num_envs = scenario, settings, num_envs
        self.channels, self.device, self.compile = channels, device, compile
        self.wrapper = build_wrapper(scenario, settings)
        self.spec, agent_name = self.wrapper.spec, self.wrapper.controller.agent_name
        self.agents = [f"{agent_name}_{index}" for index in range(self.spec.num_agents)]
        self._core: Core | None = None

    @property
    def core(self) -> Core:
        if self._core is None:
            raise IrslabError("call reset() first")
        return self._core

    @torch.inference_mode()
    def reset(self, seed: int | None) -> np.ndarray:
        if seed is None and self._core is not None:
            return self._core.reset().numpy(force=True)
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else int(seed)
        self._core = self._build_core(seed, self.num_envs, self.compile)
        return self._core.observation.numpy(force=True)

    def _build_core(self, seed: int, num_envs: int, compile: bool) -> Core:
        stream = DrawStream(
            self.scenario,
            seed,
            "train",
            num_envs=num_envs,
            stored=self.channels,
            device=self.device,
        )
        return Core([stream], self.settings, CompiledEnvFunctions if compile else EnvFunctions)

    def create_sibling(self, num_envs: int) -> Adapter:
        """Return more environments of this kind. Their number varies, so they are not compiled."""
        return Adapter(self.scenario, self.settings, num_envs, self.channels, self.device)

    def validate_actions(self, action: Any, shape: tuple[int, ...]) -> np.ndarray:
        """Return `action` in float32, or raise unless it has `shape` and its space's levels."""
        try:
            values = np.array(action, dtype=np.float32, order="C")
        except ValueError, TypeError:
            raise IrslabError("actions must be arrays of numbers, all of the same size") from None
        # An action of one entry may be a plain number.
        if values.shape != shape and (*values.shape, 1) != shape:
            raise IrslabError(f"the actions have the shape {values.shape}, not {shape}")
        if not np.isfinite(values).all():
            raise IrslabError("an action is not finite")
        if levels := self.spec.levels:
            for value in values[(values < 0) | (values >= levels) | (values % 1 != 0)][:1]:
                raise IrslabError(
                    f"an action is {value:g}, and not a whole number from 0 to {levels - 1}"
                )
        return values.reshape(shape)

    @torch.inference_mode()
    def step(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Apply validated actions, and return the observations and rewards (num_envs, agents)."""
        if (core := self.core).done:
            raise IrslabError("the episode is over: call reset()")
        shape = self.num_envs, self.spec.num_agents, self.spec.num_actions
        rewards = core.act(torch.as_tensor(values.reshape(shape), device=self.device))
        return core.observation.numpy(force=True), rewards.numpy(force=True)

    def get_team_reward(self) -> np.ndarray:
        return self.core.result.parts.sum(-1).numpy(force=True)

    def get_infos(self) -> np.ndarray:
        """Return the values of `info_names` (num_envs, agents, names); 0 before the first step."""
        if self.core.slot:
            return self.core.get_infos().numpy(force=True)
        return np.zeros((self.num_envs, self.spec.num_agents, len(self.info_names)), np.float32)

    def get_metrics(self) -> dict[str, np.ndarray]:
        """Return the infos that all agents share, each as (num_envs,)."""
        return dict(zip(self._info_groups[0], self.get_infos()[:, 0].T, strict=False))

    @cached_property
    def info_names(self) -> list[str]:
        return [*self._info_groups[0], *self._info_groups[1]]

    @cached_property
    @torch.inference_mode()
    def _info_groups(self) -> tuple[list[str], list[str]]:
        core = self._build_core(0, 1, compile=False)
        core.step(torch.zeros(1, self.spec.num_agents, self.spec.num_actions, device=self.device))
        return core.list_info_names()

    def expand_to_agents(self, observations: np.ndarray) -> np.ndarray:
        """Return (num_envs, agents, inputs), also where all agents share one observation."""
        copy_count = self.spec.num_agents // self.spec.num_views
        return observations if copy_count == 1 else observations.repeat(copy_count, 1)

    def get_endings(self) -> tuple[bool, bool]:
        """Return whether the episode has terminated, and whether it has been truncated."""
        done, terminates = self.core.done, self.core.terminates
        return done and terminates, done and not terminates

    @torch.inference_mode()
    def get_global_state(self) -> np.ndarray:
        return self.core.observe_global().numpy(force=True)

    @torch.inference_mode()
    def get_decision(self) -> Decision:
        return self.core.get_decision()

    def render(self) -> np.ndarray:
        """Return a map of the first environment's nodes and their blocks, as an RGB image."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        from irslab.analysis.cell_map import draw_cell

        sites, draw = self.core.get_sites()
        nodes = build_layout_columns(sites, self.core.get_node_blocks(), draw)
        if not nodes:
            raise IrslabError("there is nothing to draw: these channels have no positions")
        figure = Figure(figsize=(6, 6), layout="constrained")
        axes = figure.subplots()
        draw_cell(axes, nodes)
        score = self.get_metrics()[self.scenario.score][0] if self.core.slot else 0
        axes.set_title(f"Slot {self.core.slot}: {self.scenario.score_text(score)}")
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.array(canvas.buffer_rgba())[..., :3]


class Interface:
    """What every environment has, whichever library's it is."""

    adapter: Adapter

    def split(self, observations: Any) -> dict[str, Any]:
        """Return the named parts of one agent's observation, or of an array (..., inputs)."""
        return self.adapter.spec.split(observations)
