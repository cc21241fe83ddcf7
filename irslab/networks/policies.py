"""Policies: observations in, the greedy action out."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.distributions import Categorical, Normal

from irslab.config.learner import (
    DQNSettings,
    Learner,
    NetworkLearner,
    PPOSettings,
    QLearningSettings,
)
from irslab.networks.layers import Whitener
from irslab.networks.own import make_network
from irslab.spec import AgentSpec


class Policy(nn.Module, ABC):
    def __init__(self, spec: AgentSpec, whiten: bool) -> None:
        super().__init__()
        self.whitener = Whitener(spec.num_features) if whiten else None

    def prepare(self, observation: Tensor) -> Tensor:
        """The inputs that `forward`, and a critic, take."""
        return observation if self.whitener is None else self.whitener(observation)

    @abstractmethod
    def act(self, observation: Float[Tensor, "B V O"]) -> Float[Tensor, "B A D"]: ...

    def act_in_episode(self, observation: Tensor, memory: Any) -> tuple[Tensor, Any]:
        """For a recurrent policy. `memory` is what it gave last slot, or None in the first."""
        return self.act(observation), None


class Actor(Policy):
    """`forward` gives the action before its tanh."""

    def __init__(
        self, spec: AgentSpec, settings: NetworkLearner, generator: torch.Generator
    ) -> None:
        super().__init__(spec, settings.whiten)
        self.network = make_network(
            spec,
            settings,
            generator,
            hidden=settings.hidden,
            own_outputs=spec.own_actions,
            item_outputs=spec.item_actions,
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    def act(self, observation: Tensor) -> Tensor:
        return self(self.prepare(observation)).tanh()


class GaussianActor(Actor):
    """PPO's, for continuous actions. Each entry has a learned standard deviation, relative to the
    schedule's. All items share theirs, so that the policy still takes any number of them.
    """

    def __init__(
        self, spec: AgentSpec, settings: NetworkLearner, generator: torch.Generator
    ) -> None:
        super().__init__(spec, settings, generator)
        self.spec = spec
        policies = 1 if settings.policies == "shared" else spec.num_agents
        self.log_spread = nn.Parameter(torch.zeros(policies, spec.own_actions + spec.item_actions))

    def distribution(self, inputs: Tensor, scale: float) -> Normal:
        mean = self(inputs).tanh()
        own, item = self.log_spread.tensor_split([self.spec.own_actions], -1)
        items = (mean.shape[-1] - own.shape[-1]) // max(1, item.shape[-1])
        spread = scale * torch.cat([own, item.repeat(1, items)], -1).exp()
        return Normal(mean, spread, validate_args=False)

    def sample(self, observation: Tensor, scale: float, generator: torch.Generator) -> Tensor:
        """It is not clipped, as its likelihood is needed. The environment clips it."""
        normal = self.distribution(self.prepare(observation), scale)
        noise = torch.randn(normal.mean.shape, generator=generator).to(observation.device)
        return normal.mean.addcmul(normal.stddev, noise)


def _for_each_level(
    spec: AgentSpec, settings: NetworkLearner, generator: torch.Generator, further_outputs: int = 0
) -> nn.Module:
    """A network with an output for each level of each entry of the action."""
    levels = spec.levels or 0
    return make_network(
        spec,
        settings,
        generator,
        hidden=settings.hidden,
        own_outputs=further_outputs + spec.own_actions * levels,
        item_outputs=spec.item_actions * levels,
    )


class CategoricalActor(Policy):
    """PPO's, for discrete actions: a softmax over the levels of each entry."""

    def __init__(
        self, spec: AgentSpec, settings: NetworkLearner, generator: torch.Generator
    ) -> None:
        super().__init__(spec, settings.whiten)
        self.levels = spec.levels or 0
        self.network = _for_each_level(spec, settings, generator)

    def forward(self, inputs: Tensor) -> Float[Tensor, "B A D L"]:
        return self.network(inputs).unflatten(-1, (-1, self.levels))

    def distribution(self, inputs: Tensor, scale: float) -> Categorical:
        return Categorical(logits=self(inputs), validate_args=False)

    def sample(self, observation: Tensor, scale: float, generator: torch.Generator) -> Tensor:
        below = self(self.prepare(observation)).softmax(-1).cumsum(-1)[..., :-1]
        chance = torch.rand((*below.shape[:-1], 1), generator=generator).to(observation.device)
        return (below < chance).sum(-1).float()

    def act(self, observation: Tensor) -> Tensor:
        return self(self.prepare(observation)).max(-1).indices.float()


class BranchingQ(Policy):
    """`Q(o, a) = V(o) + sum_d A_d(o, a_d)`, with one branch d for each entry of the action, so the
    network grows with the number of entries, not with the number of their combinations.

    With a central critic, V sees all the agents; the advantages, which choose, never do.
    """

    def __init__(self, spec: AgentSpec, settings: DQNSettings, generator: torch.Generator) -> None:
        super().__init__(spec, settings.whiten)
        self.levels = spec.levels or 0
        self.network = _for_each_level(spec, settings, generator, further_outputs=1)
        self.central_value = None
        if settings.critic == "central" and settings.policies != "central":
            self.central_value = make_network(
                spec, settings, generator, hidden=settings.hidden, own_outputs=1, central=True
            )

    def forward(self, inputs: Tensor) -> tuple[Float[Tensor, "B A"], Float[Tensor, "B A D L"]]:
        outputs = self.network(inputs)
        value, advantages = outputs[..., 0], outputs[..., 1:].unflatten(-1, (-1, self.levels))
        if self.central_value is not None:
            value = value + self.central_value(inputs)[..., 0]
        return value, advantages - advantages.mean(-1, keepdim=True)

    def greedy(self, inputs: Tensor) -> Int[Tensor, "B A D"]:
        return self.network(inputs)[..., 1:].unflatten(-1, (-1, self.levels)).max(-1).indices

    def q_value(self, inputs: Tensor, action: Int[Tensor, "B A D"]) -> Float[Tensor, "B A"]:
        value, advantages = self(inputs)
        return value + advantages.gather(-1, action[..., None]).sum((-2, -1))

    def act(self, observation: Tensor) -> Tensor:
        return self.greedy(self.prepare(observation)).float()


class QTable(Policy):
    """For each policy and binned observation, a row of Q values for each entry of the action."""

    def __init__(
        self, spec: AgentSpec, settings: QLearningSettings, generator: torch.Generator
    ) -> None:
        super().__init__(spec, whiten=False)
        self.bins, self.independent = spec.bins or 0, settings.policies == "independent"
        self.states = self.bins**spec.num_inputs
        rows = self.states * (spec.num_agents if self.independent else 1)
        table = torch.rand(rows, spec.num_actions, spec.levels or 0, generator=generator)
        self.table = nn.Parameter(0.01 * table, requires_grad=False)

    def rows(self, observation: Tensor) -> Int[Tensor, "B A"]:
        _, agents, inputs = observation.shape
        place_values = self.bins ** torch.arange(inputs, device=observation.device)
        first_row = torch.arange(agents, device=observation.device) * self.states * self.independent
        return first_row + (observation.long() * place_values).sum(-1)

    def act(self, observation: Tensor) -> Tensor:
        return self.table[self.rows(observation)].max(-1).indices.float()


def make_policy(spec: AgentSpec, settings: Learner, generator: torch.Generator) -> Policy:
    if isinstance(settings, QLearningSettings):
        return QTable(spec, settings, generator)
    if isinstance(settings, DQNSettings):
        return BranchingQ(spec, settings, generator)
    if isinstance(settings, PPOSettings):
        return (CategoricalActor if spec.levels else GaussianActor)(spec, settings, generator)
    assert isinstance(settings, NetworkLearner)
    return Actor(spec, settings, generator)
