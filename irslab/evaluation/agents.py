"""Agents as a method: they act through the environment's wrappers, with no exploration."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.scenario import Scenario
from irslab.envs.tracing import Packed, call_compiled
from irslab.envs.wrappers import build_wrapper
from irslab.envs.wrappers.base import Wrapper
from irslab.errors import IrslabError
from irslab.physics.dynamics import NO_SINR
from irslab.physics.report import Report
from irslab.physics.system import Channels, Decision, Method
from irslab.spec import AgentSpec

Actor = Callable[[Tensor, Any], tuple[Tensor, Any]]
"""From observations (S, V, O) and a memory, which is None at first, to actions (S, A, D) and the
next memory.
"""


class Agents(ABC):
    """A policy with its env settings. Call it like a solver, or call `decide_slot` online.

    Attributes:
        is_constant: Whether the action depends on nothing, so that no observation is computed.
    """

    env: EnvSettings
    is_constant = False

    @abstractmethod
    def build_actor(self, spec: AgentSpec, device: torch.device) -> Actor:
        """Return the function that chooses actions of `spec` on `device`."""

    def check_fits(self, scenario: Scenario) -> None:
        """Raise, with the reason, if these agents cannot act in `scenario`."""
        scenario.check_env(self.env)

    def __call__(
        self, channels: Channels, scenario: Scenario, rng: np.random.Generator | None = None
    ) -> Decision:
        """Return the decision after `env.slots` actions on the known `channels` of static draws."""
        self._check_static(scenario)
        return self.decide_slot(Report(0, channels, NO_SINR, None), None, scenario)[0]

    @torch.inference_mode()
    def decide_slot(
        self,
        report: Report,
        memory: Any,
        scenario: Scenario,
        rng: np.random.Generator | None = None,
    ) -> tuple[Decision, Any]:
        """Return the decision on `report` and the next memory, as an `OnlineMethod`."""
        if memory is None:
            self.check_fits(scenario)
        wrapper_memory, actor_memory = memory or (None, None)
        wrapper = build_wrapper(scenario, self.env)
        act = partial(self._act, wrapper, self.build_actor(wrapper.spec, report.channels.device))
        state = wrapper.start(report, wrapper_memory), actor_memory, report.channels
        context, actor_memory, _ = self._repeat_actions(wrapper, act, state)
        decision = wrapper.get_decision(context)
        assert decision is not None
        return decision, (wrapper.get_memory(context), actor_memory)

    def compiled(self) -> Method:
        """Return the same static method, with each action and its network as one compiled call.

        Its first call on each scenario and number of draws compiles, which takes about a minute.
        """
        cache: dict[Any, tuple[Wrapper, Actor]] = {}

        @torch.inference_mode()
        def decide(channels: Channels, scenario: Scenario, rng: Any = None) -> Any:
            if (key := (scenario.model_dump_json(), channels.device)) not in cache:
                self._check_static(scenario)
                self.check_fits(scenario)
                wrapper = build_wrapper(scenario, self.env)
                cache[key] = wrapper, self.build_actor(wrapper.spec, channels.device)
            wrapper, actor = cache[key]

            def trace_start(known: Channels) -> Any:
                context = wrapper.start(Report(0, known, NO_SINR, None)).with_tensor_slot()
                return ((context, None, context.known),)

            def act(packed: Packed) -> Packed:
                return call_compiled(lambda s: (self._act(wrapper, actor, s),), wrapper, packed)[0]

            (packed,) = call_compiled(trace_start, wrapper, Packed.from_value(channels))
            return wrapper.get_decision(self._repeat_actions(wrapper, act, packed).unpack()[0])

        return decide

    def _repeat_actions(self, wrapper: Wrapper, act: Callable[[Any], Any], state: Any) -> Any:
        for _ in range(wrapper.count_actions(self.is_constant)):
            state = act(state)
        return state

    def _act(self, wrapper: Wrapper, actor: Actor, state: tuple[Any, Any, Channels]) -> Any:
        """Advance the wrapper's context and the actor's memory by one action."""
        context, memory, channels = state
        observation = (
            torch.empty(len(channels), 0) if self.is_constant else wrapper.observe(context)
        )
        action, memory = actor(observation, memory)
        return wrapper.act(context, action), memory, channels

    def _check_static(self, scenario: Scenario) -> None:
        if scenario.is_online:
            raise IrslabError("scenario: it is online, so call the policy's decide_slot")

    def get_labels(self, scenario: Scenario) -> dict[str, Any]:
        """Return the result columns that describe how these agents decide."""
        has_effect = scenario.num_elements or self.env.irs_action == "rates"
        return {
            "protocol": "policy",
            "irs_action": self.env.irs_action if has_effect else "none",
            "allocation": self.env.allocation,
        }
