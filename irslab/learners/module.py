"""The RLModule: all the agents' policies, shared or stacked, as one module."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from irslab.networks.policies import make_policy
from irslab.networks.seeds import seeded_generator
from irslab.spec import AgentSpec


class TeamSpace(Box):
    """The agents' observations. RLlib hands a module only spaces, so this one carries the spec."""

    def __init__(self, agents: AgentSpec) -> None:
        super().__init__(-np.inf, np.inf, (agents.num_views, agents.num_inputs))
        self.agents = agents


class PolicyModule(TorchRLModule):
    """Observations are (batch, views, inputs) and actions (batch, agents, entries)."""

    def setup(self) -> None:
        self.agents: AgentSpec = self.observation_space.agents
        self.settings = self.model_config["settings"]
        generator = seeded_generator(self.model_config["seed"], "weights")
        self.policy = make_policy(self.agents, self.settings, generator)
        self.add_training_networks(generator)
        self.eval()

    def add_training_networks(self, generator: torch.Generator) -> None:
        """Critics and targets, for the algorithms that have them."""

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {Columns.ACTIONS: self.policy.act(batch[Columns.OBS])}
