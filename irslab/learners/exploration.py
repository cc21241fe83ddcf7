"""How a greedy action is disturbed while training."""

from typing import Any

import torch
from torch import Tensor

from irslab.config.learner import ArraySettings, DDPGSettings
from irslab.spec import AgentSpec


class Explorer:
    """Epsilon-greedy on each branch of a discrete action; Gaussian or Ornstein-Uhlenbeck noise on a
    continuous one. Either noise has the standard deviation `scale`.
    """

    def __init__(
        self, spec: AgentSpec, settings: ArraySettings, generator: torch.Generator
    ) -> None:
        self.levels, self.generator = spec.levels, generator
        self.memory = 0.0
        if isinstance(settings, DDPGSettings) and settings.noise == "ornstein-uhlenbeck":
            self.memory = 1 - settings.noise_reversion
        self.noise = torch.zeros(())

    def __call__(self, action: Tensor, scale: float) -> Tensor:
        if not scale:
            return action
        if self.levels:
            # One number decides both whether to explore and, if so, which level to take.
            level = torch.rand(action.shape, generator=self.generator).to(action.device) / scale
            return torch.where(level < 1, (level * self.levels).floor(), action)
        noise = torch.randn(action.shape, generator=self.generator)
        if self.memory:
            if self.noise.ndim and self.noise.shape != noise.shape:  # a cell of another size
                self.noise = torch.zeros(())
            noise = self.noise = self.memory * self.noise + (1 - self.memory**2) ** 0.5 * noise
        return action.add(noise.to(action.device), alpha=scale).clamp(-1, 1)

    def get_state(self) -> dict[str, Any]:
        return {"generator": self.generator.get_state(), "noise": self.noise}

    def set_state(self, state: dict[str, Any]) -> None:
        self.generator.set_state(state["generator"])
        self.noise = state["noise"]
