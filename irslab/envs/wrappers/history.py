"""Observations that include those of the slots before."""

from typing import Any, NamedTuple, override

import torch
from torch import Tensor

from irslab.envs.wrappers.base import Wrapper
from irslab.physics.report import Report
from irslab.physics.system import Decision


class HistoryContext(NamedTuple):
    """The state of a `History`.

    Attributes:
        inner: The inner wrapper's context.
        frames: The inner observations, newest first.
        past_frames: Those that the next `start` continues from.
    """

    inner: Any
    frames: tuple[Tensor, ...]
    past_frames: tuple[Tensor, ...] | None


class History(Wrapper):
    """Repeats each observation part for the last `depth` slots, newest first. Edges are not."""

    has_memory = True

    def __init__(self, inner: Wrapper, depth: int) -> None:
        self.inner, self.depth = inner, depth
        self.controller, self.episode_steps = inner.controller, inner.episode_steps
        sizes = inner.spec.own_sizes, inner.spec.item_sizes
        self.spec = inner.spec.with_parts(*map(self._add_past_parts, sizes))

    def _add_past_parts(self, sizes: dict[str, int]) -> dict[str, int]:
        ages = range(1, self.depth)
        return sizes | {f"{name}_{age}_ago": size for age in ages for name, size in sizes.items()}

    def _add_frame(self, inner: Any, past_frames: tuple[Tensor, ...] | None) -> HistoryContext:
        frame = self.inner.observe(inner)
        frames = frame, *(past_frames or (frame,) * (self.depth - 1))
        return HistoryContext(inner, frames, past_frames)

    @override
    def start(self, report: Report, memory: Any = None) -> HistoryContext:
        inner_memory, past_frames = memory or (None, None)
        return self._add_frame(self.inner.start(report, inner_memory), past_frames)

    @override
    def observe(self, context: HistoryContext) -> Tensor:
        spec = self.inner.spec
        splits = (f.tensor_split([spec.own_inputs, spec.num_features], -1) for f in context.frames)
        parts, items, edges = zip(*splits, strict=True)
        if spec.item_inputs:
            by_item = [frame.unflatten(-1, (spec.num_items, -1)) for frame in items]
            parts = *parts, torch.cat(by_item, -1).flatten(2)
        return torch.cat([*parts, edges[0]], -1)

    @override
    def act(self, context: HistoryContext, action: Tensor) -> HistoryContext:
        inner = self.inner.act(context.inner, action)
        return HistoryContext(inner, context.frames, context.frames[:-1])

    @override
    def receive(
        self, context: HistoryContext, report: Report, executed: Decision | None
    ) -> HistoryContext:
        inner = self.inner.receive(context.inner, report, executed)
        return self._add_frame(inner, context.past_frames)

    @override
    def get_decision(self, context: HistoryContext) -> Decision | None:
        return self.inner.get_decision(context.inner)

    @override
    def compute_prices(self, context: HistoryContext) -> Tensor | None:
        return self.inner.compute_prices(context.inner)

    @override
    def get_memory(self, context: HistoryContext) -> Any:
        return self.inner.get_memory(context.inner), context.past_frames
