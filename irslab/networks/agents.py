"""The one network under every actor, critic and Q function."""

from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn

from irslab.config.learner import NetworkLearner
from irslab.networks.layers import StackedBatchNorm, StackedLinear
from irslab.spec import INDEX_UNIT, AgentSpec

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}
OUTPUT_GAIN = 0.1  # an untrained network's outputs are near zero


class AgentNetwork(nn.Module):
    """Maps observations, and for a critic actions, to outputs for each agent and for its items.

    `mlp` treats an observation as flat. `set` encodes each item alike and pools them, so it is
    equivariant in the items and takes any number. `graph` also adds messages to each hidden layer
    after the first: along the observation's edges, or with none, the mean over the agents.
    A `central` network is one flat MLP over all the agents.
    """

    def __init__(
        self,
        spec: AgentSpec,
        settings: NetworkLearner,
        generator: torch.Generator,
        *,
        hidden: tuple[int, ...],
        own_outputs: int,
        item_outputs: int = 0,
        reads_actions: bool = False,
        central: bool = False,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.central = central or settings.policies == "central"
        self.pools_items = settings.network != "mlp" and spec.item_inputs > 0 and not self.central
        independent = settings.policies == "independent" and not self.central
        self.names_agents = spec.names_agents(settings.policies) and not self.central
        self.reads_bid = reads_actions and getattr(settings, "critic_reads_bid", False)
        self.bid_sharpness = getattr(settings, "critic_bid_sharpness", 1.0)
        self.activation = ACTIVATIONS[settings.activation]
        self.num_policies = policies = spec.num_agents if independent else 1
        linear = partial(StackedLinear, policies, generator=generator)

        outputs = own_outputs + spec.num_items * item_outputs
        inputs = spec.num_features + reads_actions * spec.num_actions
        if self.central:
            inputs = spec.num_views * spec.num_features
            inputs += reads_actions * spec.num_agents * spec.num_actions
            outputs *= spec.num_agents
        elif self.pools_items:
            width = settings.item_width
            inputs = spec.own_inputs + reads_actions * spec.own_actions + width + self.reads_bid
            outputs = own_outputs
            self.item_encoder = linear(spec.item_inputs, width)
        widths = (inputs + self.names_agents * spec.num_agents, *hidden)
        self.item_context = self.item_head = None
        if self.pools_items and item_outputs:
            self.item_context = linear(widths[-1], width)
            self.item_head = linear(width, item_outputs, gain=OUTPUT_GAIN)
        self.layers = nn.ModuleList(map(linear, widths[:-1], hidden, strict=True))
        talks = settings.network == "graph" and not self.central
        heard = [(2 if spec.neighbours else 1) * width for width in hidden[:-1]]
        self.messages = nn.ModuleList(map(linear, heard, hidden[1:], strict=True) if talks else [])
        norms = [StackedBatchNorm(policies, width) for width in hidden]
        self.norms = nn.ModuleList(norms if settings.batch_norm else [])
        self.head = linear(widths[-1], outputs, gain=OUTPUT_GAIN)

    def forward(
        self, observation: Float[Tensor, "B V O"], action: Float[Tensor, "B A D"] | None = None
    ) -> Float[Tensor, "B A X"]:
        edges = None
        if count := 4 * self.spec.neighbours:
            observation, tail = observation.tensor_split([-count], -1)
            edges = _adjacency(tail) if self.messages else None
        if self.central:
            joint = [part.flatten(1) for part in (observation, action) if part is not None]
            outputs = self.head(self._trunk(torch.cat(joint, -1)[None]))
            return outputs.view(len(observation), self.spec.num_agents, -1)
        parts = [part.transpose(0, 1) for part in (observation, action) if part is not None]
        if self.spec.one_view:
            parts[0] = parts[0].expand(self.spec.num_agents, -1, -1)
        if self.names_agents:
            names = torch.eye(self.spec.num_agents, device=observation.device)
            parts.append(names[:, None].expand(-1, len(observation), -1))
        if self.pools_items:
            return self._forward_sets(edges, *parts).transpose(0, 1)
        return self.head(self._trunk(torch.cat(parts, -1), edges)).transpose(0, 1)

    def _forward_sets(
        self, edges: Tensor | None, observation: Tensor, action: Tensor | None = None
    ) -> Tensor:
        spec = self.spec
        items = observation[..., spec.own_inputs :].unflatten(-1, (-1, spec.item_inputs))
        encoded = self.activation(self.item_encoder(items))
        own = [observation[..., : spec.own_inputs]]
        if action is None:
            own.append(encoded.mean(2))
        else:
            # A critic looks at the items that the agent bids most for.
            bids = action[..., spec.own_actions :]
            focus = (self.bid_sharpness * bids).softmax(-1)
            own += [(focus[..., None] * encoded).sum(2), action[..., : spec.own_actions]]
            if self.reads_bid:  # how much it bids decides who is left without an item
                own.append((focus * bids).sum(-1, keepdim=True))
        hidden = self._trunk(torch.cat(own, -1), edges)
        if self.item_context is None or self.item_head is None:
            return self.head(hidden)
        in_context = self.activation(encoded + self.item_context(hidden)[:, :, None])
        return torch.cat([self.head(hidden), self.item_head(in_context).flatten(2)], -1)

    def _trunk(self, hidden: Tensor, edges: Tensor | None = None) -> Tensor:
        for depth, layer in enumerate(self.layers):
            mixed = layer(hidden)
            if depth and self.messages:
                mixed = mixed + self.messages[depth - 1](self._heard(hidden, edges))
            hidden = self.activation(self.norms[depth](mixed) if self.norms else mixed)
        return hidden

    def _heard(self, hidden: Float[Tensor, "A B H"], edges: Tensor | None) -> Tensor:
        if edges is None:
            return hidden.mean(0).expand(self.num_policies, -1, -1)
        return (edges @ hidden.transpose(0, 1)).unflatten(1, (-1, 2)).flatten(2).transpose(0, 1)


def _adjacency(tail: Float[Tensor, "B A E"]) -> Float[Tensor, "B A2 A"]:
    """For each agent and each of the two kinds of edge, the weight of every other agent."""
    index, weight = tail.unflatten(-1, (2, -1, 2)).flatten(1, 2).unbind(-1)
    empty = weight.new_zeros(*weight.shape[:2], tail.shape[1])
    return empty.scatter_add(2, (index / INDEX_UNIT).round().long(), weight)
