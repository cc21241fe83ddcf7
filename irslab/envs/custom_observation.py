"""A user's observation function, which replaces a controller's features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, override

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.plugins import load_plugin, wrap_plugin_errors
from irslab.envs.controller import Controller
from irslab.errors import IrslabError
from irslab.physics.draws import DrawStream
from irslab.physics.objective import validate_tensor
from irslab.physics.report import Report
from irslab.physics.simulator import build_model, evaluate_decision
from irslab.physics.system import Channels, Decision, Outcome, System
from irslab.spec import AgentSpec

SETTING = "env.observation"

_specs: dict[tuple[Callable[..., Any], str], AgentSpec] = {}


class ObservedState(NamedTuple):
    """The inner controller's state, and what it was made from."""

    inner: Any
    known: Channels
    report: Report | None = None


@dataclass(frozen=True)
class Situation:
    """All that agents may know in a slot. `report` is None unless the scenario is online."""

    channels: Channels
    progress: float
    report: Report | None
    _controller: Controller
    _state: Any

    @cached_property
    def decision(self) -> Decision:
        """The decision so far."""
        return self._controller.decide(self._state)

    @cached_property
    def outcome(self) -> Outcome:
        """The outcome of that decision on the known channels."""
        controller = self._controller
        if (outcome := controller.get_known_outcome(self._state)) is not None:
            return outcome
        decision = controller.draft_decision(self._state).to_single()
        return evaluate_decision(controller.system, self.channels, decision)[0]

    def built_in(self, name: str = "local") -> dict[str, Tensor]:
        """Return the named parts of a built-in observation, without edges."""
        controller = self._controller
        if name != controller.settings.observation:
            settings = controller.settings.replace(observation=name)
            controller.scenario.check_env(settings)
            controller = controller.system.controller(settings)
        features = controller.clip_features(controller.features(self._state, self.progress))
        parts = controller.spec.split(features.expand(-1, controller.spec.num_agents, -1))
        return {name: values for name, values in parts.items() if name != "edges"}


class CustomObservation(Controller):
    """Acts as the system's controller does. Its features are `function(situation, scenario)`: a
    tensor or named tensors, each (draws, agents), (draws, agents, size), or for the items that
    agents bid for, (draws, agents, items, size). A first call determines their sizes.
    """

    def __init__(self, system: System, settings: EnvSettings) -> None:
        self.inner = inner = system.controller(settings.model_copy(update={"observation": "local"}))
        self.path, self.measured_parts = settings.observation, inner.measured_parts
        self.agent_name = inner.agent_name
        with wrap_plugin_errors(SETTING, self.path):
            self.function = load_plugin(self.path)
        super().__init__(system, settings, inner.spec)
        key = self.function, self.scenario.model_dump_json() + settings.model_dump_json()
        if key not in _specs:
            _specs[key] = self._build_spec(*self._compute_parts(self._build_probe_state(), 0.0))
        self.spec = _specs[key]

    def _build_probe_state(self) -> ObservedState:
        """Its draws differ in number from the agents and the items, so that swapped axes show."""
        spec = self.inner.spec
        count = next(n for n in (2, 3, 4) if n not in (spec.num_agents, spec.num_items))
        draws = DrawStream(self.scenario.without_plugins(), purpose="train").take(count)
        report = build_model(self.scenario).dynamics.start(draws).report
        if self.scenario.timing.has_refinement_slots:
            return self.start(report.channels.to_single())
        return self.resume(report, None)

    def _build_spec(self, local: Mapping[str, Tensor], items: Mapping[str, Tensor]) -> AgentSpec:
        sizes = (
            {name: tensor.shape[-1] for name, tensor in parts.items()} for parts in (local, items)
        )
        return replace(self.inner.spec.with_parts(*sizes), neighbours=0)

    def _compute_parts(
        self, state: ObservedState, progress: float
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Return the parts for each agent, and those for each of its items."""
        situation = Situation(state.known, progress, state.report, self.inner, state.inner)
        with wrap_plugin_errors(SETTING, self.path):
            result = self.function(situation, self.scenario)
        batch_shape = draw_count, agent_count = len(state.known), self.spec.num_agents
        expected = f"{batch_shape} or ({draw_count}, {agent_count}, size), for (draws, agents)"
        parts: tuple[dict[str, Tensor], dict[str, Tensor]] = {}, {}
        for name, value in (
            result.items() if isinstance(result, Mapping) else [("features", result)]
        ):
            source = f"{SETTING}: {self.path}" + isinstance(result, Mapping) * f", as {name!r},"
            value = validate_tensor(value, source, expected).to(state.known.device, torch.float32)
            is_item = value.ndim == 4 and value.shape[2] == self.spec.num_items
            if value.shape[:2] != batch_shape or (value.ndim > 3 and not is_item):
                raise IrslabError(
                    f"{source} returned the shape {tuple(value.shape)}, not {expected}"
                )
            parts[is_item][name] = value[..., None] if value.ndim == 2 else value
        if not parts[0]:
            raise IrslabError(f"{SETTING}: {self.path} returned no part of the shape {expected}")
        return parts

    @override
    def features(self, state: ObservedState, progress: float) -> Float[Tensor, "S A O"]:
        local, items = self._compute_parts(state, progress)
        if self._build_spec(local, items) != self.spec:
            raise IrslabError(f"{SETTING}: {self.path} changed its parts or their sizes")
        by_item = [torch.cat(list(items.values()), -1).flatten(2)] if items else []
        return torch.cat([*local.values(), *by_item], -1)

    @override
    def start(self, known: Channels) -> ObservedState:
        return ObservedState(self.inner.start(known), known)

    @override
    def resume(self, report: Report, carried: Any) -> ObservedState:
        return ObservedState(self.inner.resume(report, carried), report.channels, report)

    @override
    def advance(self, state: ObservedState, action: Tensor, progress: float) -> ObservedState:
        return state._replace(inner=self.inner.advance(state.inner, action, progress))

    @override
    def decide(self, state: ObservedState) -> Decision:
        return self.inner.decide(state.inner)

    @override
    def carried(self, state: ObservedState) -> Any:
        return self.inner.carried(state.inner)

    @override
    def compute_prices(self, state: ObservedState) -> Tensor | None:
        return self.inner.compute_prices(state.inner)

    @override
    def observe_measurements(self, state: ObservedState, rates: Tensor) -> Tensor:
        return self.inner.observe_measurements(state.inner, rates)

    @property
    @override
    def is_memoryless(self) -> bool:
        return self.inner.is_memoryless

    @property
    @override
    def state_size(self) -> int:
        return self.inner.state_size

    @override
    def observe_global(self, state: ObservedState) -> Tensor | None:
        return self.inner.observe_global(state.inner)

    @override
    def draft_decision(self, state: ObservedState) -> Decision:
        return self.inner.draft_decision(state.inner)

    @override
    def get_known_outcome(self, state: ObservedState) -> Outcome | None:
        return self.inner.get_known_outcome(state.inner)
