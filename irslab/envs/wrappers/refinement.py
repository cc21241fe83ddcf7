"""Several actions on one static draw, each of which refines the decision."""

from typing import Any, NamedTuple, override

import torch
from torch import Tensor

from irslab.envs.controller import Controller
from irslab.envs.wrappers.base import Wrapper
from irslab.physics.report import Report
from irslab.physics.system import Channels, Decision, Outcome


class RefinementContext(NamedTuple):
    """The known channels, the number of actions so far, and the controller's state."""

    known: Channels
    slot: int
    state: Any

    def with_tensor_slot(self) -> RefinementContext:
        """Return the context with `slot` as a tensor, so that one compiled step serves all."""
        slot: Any = torch.full((), self.slot, device=self.known.device)
        return self._replace(slot=slot)


class Refinement(Wrapper):
    """An episode is `env.slots` actions on one report."""

    has_memory = False

    def __init__(self, controller: Controller) -> None:
        self.controller, self.spec = controller, controller.spec
        self.episode_steps = controller.settings.slots

    @override
    def start(self, report: Report, memory: None = None) -> RefinementContext:
        known = report.channels.to_single()
        return RefinementContext(known, 0, self.controller.start(known))

    @override
    def observe(self, context: RefinementContext) -> Tensor:
        if self.controller.settings.observation == "none":
            return torch.zeros(
                len(context.known), 1, self.spec.num_inputs, device=context.known.device
            )
        features = self.controller.features(context.state, context.slot / self.episode_steps)
        return self.controller.clip_features(features)

    @override
    def act(self, context: RefinementContext, action: Tensor) -> RefinementContext:
        slot, entries = context.slot + 1, self.controller.decode_levels(action)
        state = self.controller.advance(context.state, entries, slot / self.episode_steps)
        return RefinementContext(context.known, slot, state)

    @override
    def receive(
        self, context: RefinementContext, report: Report, executed: Decision | None
    ) -> RefinementContext:
        return context

    @override
    def get_decision(self, context: RefinementContext) -> Decision:
        return self.controller.decide(context.state)

    @override
    def draft_decision(self, context: RefinementContext) -> Decision:
        return self.controller.draft_decision(context.state)

    @override
    def get_known_outcome(self, context: RefinementContext) -> Outcome | None:
        return self.controller.get_known_outcome(context.state)

    @override
    def count_actions(self, is_constant: bool) -> int:
        return 1 if is_constant and self.controller.is_memoryless else self.episode_steps

    @override
    def is_end_observable(self, context: RefinementContext) -> bool:
        slots = self.episode_steps - 1, self.episode_steps - 2
        last_two = (self.observe(context._replace(slot=slot)) for slot in slots)
        return self.episode_steps == 1 or not torch.equal(*last_two)

    @property
    @override
    def state_size(self) -> int:
        return self.controller.state_size

    @override
    def observe_global(self, context: RefinementContext) -> Tensor:
        state = self.controller.observe_global(context.state)
        return super().observe_global(context) if state is None else state
