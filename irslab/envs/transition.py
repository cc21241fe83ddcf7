"""An environment's reset and step as pure functions, eager or compiled."""

from typing import Any, NamedTuple, override

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.scenario import Scenario
from irslab.envs.rewards import choose_reward
from irslab.envs.tracing import Packed, call_compiled
from irslab.envs.wrappers import build_wrapper
from irslab.physics.dynamics import SimulatorState
from irslab.physics.objective import compute_scores
from irslab.physics.scoring import compute_packet_metrics
from irslab.physics.simulator import build_model, step
from irslab.physics.system import Decision, Outcome


class EnvState(NamedTuple):
    """All that a step continues from.

    Attributes:
        context: The wrapper's.
        last_parts: With `reward_gain`, each agent's part of the last decision's reward.
    """

    simulator: SimulatorState
    context: Any
    last_parts: Float[Tensor, "B A"] | None = None


class StepResult(NamedTuple):
    """The result of a step of B environments.

    Attributes:
        state: The next `EnvState`, or its packed form in a compiled environment.
        parts: Each agent's part of the team's reward.
        reward: What each agent receives, by `reward_scope`.
        outcome: The decision's `Outcome`; or in a compiled environment, its infos.
    """

    state: Any
    observation: Float[Tensor, "B V O"]
    parts: Float[Tensor, "B A"]
    reward: Float[Tensor, "B A"]
    outcome: Any


class EnvFunctions:
    """The environment of one scenario. Agents observe known channels, and earn on the true ones.

    Args:
        rng: For a user's reward function that takes one.
    """

    def __init__(self, scenario: Scenario, settings: EnvSettings, rng: np.random.Generator) -> None:
        self.scenario, self.settings = scenario, settings
        self.wrapper = build_wrapper(scenario, settings)
        self.model = build_model(scenario, is_training=True)
        self.compute_reward = choose_reward(scenario, settings, rng)

    def start(self, simulator: SimulatorState, memory: Any = None) -> tuple[Any, Tensor]:
        """Return the state and the observation before an action. `memory` is the wrapper's."""
        if not self.model.is_double:
            simulator = simulator.to_single()
        state = EnvState(simulator, self.wrapper.start(simulator.report, memory))
        if self.settings.reward_gain and not self.wrapper.has_memory:
            outcome = self._apply_decision(simulator, state.context)[2]
            state = state._replace(last_parts=self.compute_reward(outcome, self.scenario))
        return state, self.wrapper.observe(state.context)

    def step(self, state: Any, action: Float[Tensor, "B A D"]) -> StepResult:
        """Apply `action` for one slot. It is differentiable."""
        context = self.wrapper.act(state.context, action)
        simulator, executed, outcome = self._apply_decision(state.simulator, context)
        parts, last_parts = self.compute_reward(outcome, self.scenario).float(), None
        if state.last_parts is not None:
            parts, last_parts = parts - state.last_parts, parts
        if (prices := self.wrapper.compute_prices(context)) is not None:
            parts = parts - prices
        reward = parts
        if self.settings.reward_scope == "team" or action.shape[1] == 1:
            reward = parts.sum(-1, keepdim=True).expand(action.shape[:2])
        context = self.wrapper.receive(context, simulator.report, executed)
        state = EnvState(simulator, context, last_parts)
        return StepResult(state, self.wrapper.observe(context), parts, reward, outcome)

    def _apply_decision(
        self, simulator: SimulatorState, context: Any
    ) -> tuple[SimulatorState, Decision | None, Outcome]:
        """Step the simulator, unless the controller has computed the same outcome already."""
        outcome = self.wrapper.get_known_outcome(context) if simulator.is_fully_known else None
        if outcome is not None:
            return simulator, None, outcome
        return step(self.model, simulator, self.wrapper.draft_decision(context))

    def unpack(self, state: Any) -> EnvState:
        return state

    def compute_metrics(self, result: StepResult) -> dict[str, Float[Tensor, " B"]]:
        """Return the step's scores, and the packet counts of the episode so far."""
        packets = compute_packet_metrics(result.state.simulator, self.scenario)
        return compute_scores(result.outcome, self.scenario) | packets

    def compute_infos(self, result: StepResult) -> Float[Tensor, "B A I"]:
        """Return the metrics, and then the system's `agent_metrics`; a single agent gets sums."""
        agent_count, metrics = self.wrapper.spec.num_agents, self.compute_metrics(result)
        by_agent = self.model.system.agent_metrics(result.outcome).values()
        shared = (values[:, None].expand(-1, agent_count) for values in metrics.values())
        local = (v if agent_count > 1 else v.sum(-1, keepdim=True) for v in by_agent)
        return torch.stack([*shared, *local], -1)


class CompiledEnvFunctions(EnvFunctions):
    """The same functions, each traced into one compiled call. They pass no gradients."""

    def __init__(self, scenario: Scenario, settings: EnvSettings, rng: np.random.Generator) -> None:
        super().__init__(scenario, settings, rng)
        self.eager = EnvFunctions(scenario, settings, rng)
        self.key = scenario.model_dump_json() + settings.model_dump_json()

    @override
    def start(self, simulator: SimulatorState, memory: Any = None) -> tuple[Any, Tensor]:
        self.device_key = f"{self.key} {simulator.true.device}"
        packed = Packed.from_value(simulator)
        state, observation = call_compiled(self._trace_start, (self.device_key, 0), packed)
        return state, observation

    def _trace_start(self, simulator: SimulatorState) -> tuple[EnvState, Tensor]:
        state, observation = self.eager.start(simulator)
        return state._replace(context=state.context.with_tensor_slot()), observation

    @override
    def step(self, state: Packed, action: Tensor) -> StepResult:
        return StepResult(*call_compiled(self._trace_step, self.device_key, state, action))

    def _trace_step(self, state: EnvState, action: Tensor) -> StepResult:
        result = self.eager.step(state, action)
        return result._replace(outcome=self.eager.compute_infos(result))

    @override
    def unpack(self, state: Packed) -> EnvState:
        return state.unpack()

    @override
    def compute_infos(self, result: StepResult) -> Tensor:
        return result.outcome
