"""One action in each slot of an online scenario, on that slot's report."""

from typing import Any, NamedTuple, override

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.envs.controller import Controller, declare_scalars
from irslab.envs.wrappers.base import Wrapper
from irslab.errors import IrslabError
from irslab.physics.link import compute_rate
from irslab.physics.online.queues import Queues
from irslab.physics.report import Report
from irslab.physics.system import Decision

PROGRESS = 0.5  # a controller that never finishes stays half way through its schedule
DUE_HORIZONS = (1, 2, 3, 4)  # in slots
QUEUE_PARTS = declare_scalars("is_waiting urgency unsent") | {"due": 1 + len(DUE_HORIZONS)}
COARSE_QUEUE_PARTS = declare_scalars("slots_left backlog")


class TrackingContext(NamedTuple):
    """The slot's report, the controller's state and what it carries, and the latest decision."""

    report: Report
    state: Any
    carried: Any
    decision: Decision | None = None


class Tracking(Wrapper):
    """To the controller's own features it adds the measured rates and each agent's queue."""

    has_memory = True

    def __init__(self, controller: Controller) -> None:
        scenario, spec = controller.scenario, controller.spec
        if controller.settings.observation == "none":
            raise IrslabError("env.observation: 'none' is for one static channel, not time.slots")
        added = {} if spec.bins else dict(controller.measured_parts)
        if scenario.packet_traffic is not None:
            added |= COARSE_QUEUE_PARTS if spec.bins else QUEUE_PARTS
        for name in added.keys() & spec.own_sizes.keys():
            raise IrslabError(f"env.observation: online, irslab adds a part called {name!r} itself")
        agents_per_view = spec.num_agents // spec.num_views
        sizes = spec.own_sizes | {name: agents_per_view * size for name, size in added.items()}
        self.controller, self.spec = controller, spec.with_parts(sizes, spec.item_sizes)
        self.episode_steps = scenario.timing.slot_count

    @override
    def start(self, report: Report, memory: Any = None) -> TrackingContext:
        return TrackingContext(report, self.controller.resume(report, memory), memory)

    @override
    def observe(self, context: TrackingContext) -> Tensor:
        controller, spec, (report, state, *_) = self.controller, self.controller.spec, context
        local, rest = controller.features(state, PROGRESS).tensor_split([spec.own_inputs], -1)
        added = []
        if not spec.bins:
            added.append(controller.observe_measurements(state, compute_rate(report.sinr)))
        if report.queues is not None:
            added.append((observe_coarse_queues if spec.bins else observe_queues)(report.queues))
        by_view = (part.reshape(*local.shape[:2], -1) for part in added)
        return controller.clip_features(torch.cat([local, *by_view, rest], -1))

    @override
    def act(self, context: TrackingContext, action: Tensor) -> TrackingContext:
        controller = self.controller
        state = controller.advance(context.state, controller.decode_levels(action), PROGRESS)
        return TrackingContext(
            context.report, state, controller.carried(state), controller.decide(state)
        )

    @override
    def receive(
        self, context: TrackingContext, report: Report, executed: Decision | None
    ) -> TrackingContext:
        return self.start(report, context.carried)._replace(decision=executed)

    @override
    def get_decision(self, context: TrackingContext) -> Decision | None:
        return context.decision

    @override
    def compute_prices(self, context: TrackingContext) -> Tensor | None:
        has_prices = self.controller.settings.prices
        return self.controller.compute_prices(context.state) if has_prices else None

    @override
    def get_memory(self, context: TrackingContext) -> Any:
        return context.carried


def observe_queues(queues: Queues) -> Float[Tensor, "S Q F"]:
    """Return the `QUEUE_PARTS`.

    They are whether a packet waits; the oldest one's inverse slots left and unsent share; and
    `log(1 + packets)` due within each of `DUE_HORIZONS` and in all.
    """
    is_waiting, deadline = queues.is_waiting.float(), queues.due.shape[-1]
    due = queues.due[..., [min(slots, deadline) - 1 for slots in (*DUE_HORIZONS, deadline)]]
    oldest = [is_waiting, is_waiting / queues.slots_left, is_waiting - queues.sent]
    return torch.cat([torch.stack(oldest, -1), due.log1p()], -1)


def observe_coarse_queues(queues: Queues) -> Float[Tensor, "S Q 2"]:
    """Return the oldest packet's slots left after this one, and the backlog in half packets."""
    return torch.stack([queues.slots_left - 1, (2 * queues.backlog).ceil()], -1)
