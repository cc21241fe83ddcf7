"""A user's network, in the place of ours under every actor, critic and Q function."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from irslab.config.learner import NetworkLearner
from irslab.config.plugins import load_plugin, takes, wrap_plugin_errors
from irslab.errors import IrslabError
from irslab.networks.agents import AgentNetwork
from irslab.networks.seeds import global_seed
from irslab.spec import AgentSpec

SETTING = "learner.network"


class OwnNetwork(nn.Module):
    """`Class(inputs, outputs, **network_options)` maps (batch, agents, inputs) to (batch, agents,
    outputs). A critic's inputs end with the agent's action. With a keyword `spec`, it also gets
    the `AgentSpec`.

    Independent policies have one each, which sees its own agent alone. They are called in turn,
    since `vmap` refuses dropout and branching. A `central` one sees a single agent, whose inputs
    and outputs are those of all.
    """

    def __init__(
        self,
        spec: AgentSpec,
        settings: NetworkLearner,
        generator: torch.Generator,
        *,
        own_outputs: int,
        item_outputs: int = 0,
        reads_actions: bool = False,
        central: bool = False,
    ) -> None:
        super().__init__()
        self.path, self.num_agents = settings.network, spec.num_agents
        self.reads_actions = reads_actions
        self.central = central or settings.policies == "central"
        independent = settings.policies == "independent" and not self.central
        self.names_agents = spec.names_agents(settings.policies) and not self.central
        inputs = spec.num_inputs + reads_actions * spec.num_actions
        inputs += self.names_agents * spec.num_agents
        self.outputs = own_outputs + spec.num_items * item_outputs
        if self.central:
            inputs = spec.num_views * spec.num_inputs
            inputs += reads_actions * spec.num_agents * spec.num_actions
            self.outputs *= spec.num_agents
        with wrap_plugin_errors(SETTING, self.path), global_seed(generator):
            build = load_plugin(self.path)
            options = (settings.network_options or {}) | (
                {"spec": spec} if takes(build, "spec") else {}
            )
            copies = [
                build(inputs, self.outputs, **options)
                for _ in range(spec.num_agents if independent else 1)
            ]
        if not isinstance(copies[0], nn.Module):
            raise IrslabError(
                f"{SETTING}: {self.path} gave {type(copies[0]).__name__}, not a torch.nn.Module"
            )
        self.copies = nn.ModuleList(copies)

    def forward(
        self, observation: Float[Tensor, "B V O"], action: Float[Tensor, "B A D"] | None = None
    ) -> Float[Tensor, "B A X"]:
        batch, actions = len(observation), [] if action is None else [action]
        if self.central:
            parts = [each.flatten(1)[:, None] for each in (observation, *actions)]
        else:
            parts = [observation.expand(-1, self.num_agents, -1), *actions]
        if self.names_agents:
            names = torch.eye(self.num_agents, device=observation.device).expand(batch, -1, -1)
            parts.insert(1, names)
        inputs = torch.cat(parts, -1).tensor_split(len(self.copies), 1)
        outputs = torch.cat(list(map(self._checked, self.copies, inputs, strict=True)), 1)
        return outputs.reshape(batch, self.num_agents, -1)

    def _checked(self, network: nn.Module, inputs: Tensor) -> Tensor:
        with wrap_plugin_errors(SETTING, self.path):
            outputs = network(inputs)
        wanted = (*inputs.shape[:2], self.outputs)
        is_tensor = isinstance(outputs, Tensor)
        if not is_tensor or outputs.shape != wanted or outputs.dtype != inputs.dtype:
            found = (
                f"{outputs.dtype} {tuple(outputs.shape)}" if is_tensor else type(outputs).__name__
            )
            raise IrslabError(
                f"{SETTING}: {self.path} returned {found} for inputs {tuple(inputs.shape)}, not "
                f"{inputs.dtype} {wanted}: (batch, agents, outputs)"
            )
        return outputs


def make_network(
    spec: AgentSpec,
    settings: NetworkLearner,
    generator: torch.Generator,
    *,
    hidden: tuple[int, ...],
    **role: Any,
) -> nn.Module:
    """The network that the settings name. `role` holds the other keywords of `AgentNetwork`."""
    if settings.has_own_network:
        return OwnNetwork(spec, settings, generator, **role)
    return AgentNetwork(spec, settings, generator, hidden=hidden, **role)
