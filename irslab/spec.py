"""What environments and learners know of each other: the agents' shapes, and how to step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, Self

from gymnasium.spaces import Box, MultiDiscrete
from jaxtyping import Bool, Float
from torch import Tensor


@dataclass(frozen=True)
class AgentSpec:
    """An observation is `own_inputs` values, then `item_inputs` for each of `num_items` items, and
    an action is laid out likewise. Items have no order: permuting them permutes the best action.

    An action's entries lie in [-1, 1], or are whole numbers below `levels`. With `bins`, so are an
    observation's. With `one_view`, all agents see the same, and it is passed once.

    An observation may end with `neighbours` edges of each of two kinds: from the agents that
    disturb this one most, and to those that it disturbs most. An edge is two values: the other
    agent's index times `INDEX_UNIT`, and its weight. They are for graph networks, and no features.

    `own_parts` and `item_parts` name the features, each with its size.
    """

    num_agents: int
    own_inputs: int
    own_actions: int
    num_items: int = 0
    item_inputs: int = 0
    item_actions: int = 0
    levels: int | None = None
    bins: int | None = None
    one_view: bool = False
    neighbours: int = 0
    own_parts: tuple[tuple[str, int], ...] = ()
    item_parts: tuple[tuple[str, int], ...] = ()

    def with_parts(self, own: Mapping[str, int], item: Mapping[str, int] | None = None) -> Self:
        """The spec with these features, whose sizes are given by name."""
        item = item or {}
        return replace(
            self,
            own_inputs=sum(own.values()),
            item_inputs=sum(item.values()),
            own_parts=tuple(own.items()),
            item_parts=tuple(item.items()),
        )

    @property
    def own_sizes(self) -> dict[str, int]:
        return dict(self.own_parts) or {"features": self.own_inputs}

    @property
    def item_sizes(self) -> dict[str, int]:
        return dict(self.item_parts) or ({"items": self.item_inputs} if self.item_inputs else {})

    def split(self, observation: Any) -> dict[str, Any]:
        """The named parts of a tensor or an array of observations (..., inputs).

        An agent's own are (..., size), and those of the items (..., items, size). Whatever follows
        the observation, such as the action in a critic's inputs, is `rest`.
        """
        items = observation[..., self.own_inputs : self.num_features]
        items = items.reshape(*items.shape[:-1], self.num_items, self.item_inputs)
        tail = observation[..., self.num_features :]
        tail_sizes = {"edges": 4 * self.neighbours, "rest": observation.shape[-1] - self.num_inputs}
        return {
            name: values[..., end - size : end]
            for values, sizes in (
                (observation, self.own_sizes),
                (items, self.item_sizes),
                (tail, tail_sizes),
            )
            for (name, size), end in zip(sizes.items(), accumulate(sizes.values()), strict=True)
            if size
        }

    @property
    def num_views(self) -> int:
        return 1 if self.one_view else self.num_agents

    @property
    def num_features(self) -> int:
        return self.own_inputs + self.num_items * self.item_inputs

    @property
    def num_inputs(self) -> int:
        return self.num_features + 4 * self.neighbours

    @property
    def num_actions(self) -> int:
        return self.own_actions + self.num_items * self.item_actions

    def names_agents(self, policies: str) -> bool:
        """Whether each is told who it is: shared weights and one view would make all act alike."""
        return self.one_view and policies == "shared"

    def observation_space(self, views: int = 1) -> Box:
        return Box(-INPUT_LIMIT, INPUT_LIMIT, (views * self.num_inputs,))

    def action_space(self, agents: int = 1) -> Box | MultiDiscrete:
        size = agents * self.num_actions
        return MultiDiscrete([self.levels] * size) if self.levels else Box(-1, 1, (size,))


INPUT_LIMIT = 100.0
INDEX_UNIT = 2.0**-10  # exact in float32, and keeps 100,000 agents within the limit


class Transition(NamedTuple):
    """One step of B environments with A agents, who have V views."""

    observation: Float[Tensor, "B V O"]
    action: Float[Tensor, "B A D"]
    reward: Float[Tensor, "B A"]
    next_observation: Float[Tensor, "B V O"]
    terminated: Bool[Tensor, " B"]


class BatchedEnv(Protocol):
    """Environments that step together, and begin again by themselves."""

    spec: AgentSpec

    def observe(self) -> Float[Tensor, "B V O"]: ...

    def step(self, action: Float[Tensor, "B A D"]) -> Transition: ...

    def get_state(self) -> dict[str, Any]: ...

    def set_state(self, state: dict[str, Any]) -> None: ...
