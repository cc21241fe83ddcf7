"""A trained policy as a method."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, override

import numpy as np
import torch
from torch import Tensor

from irslab.config.algorithms import ALGORITHMS
from irslab.config.env import EnvSettings
from irslab.config.experiment import Experiment
from irslab.config.learner import ModelBasedSettings
from irslab.config.scenario import Scenario
from irslab.envs.wrappers import build_wrapper
from irslab.errors import IrslabError
from irslab.evaluation.agents import Actor, Agents
from irslab.evaluation.policy_file import (
    EXPORTED_SETTINGS,
    TrainingRecord,
    read_policy,
    serialize_policy,
)
from irslab.networks.policies import Policy, make_policy
from irslab.networks.seeds import seeded_generator
from irslab.spec import AgentSpec
from irslab.storage.directory import Location


@dataclass(frozen=True)
class TrainedPolicy(Agents):
    """The weights of an irslab run, with its training settings.

    Attributes:
        experiment: The settings that it was trained with.
        weights: The network's `state_dict`.
        record: Metadata of its training.
        file_digest: The SHA-256 of the file that it was loaded from, before any migration.
        trust: The modules that the user allows its settings to import.
    """

    experiment: Experiment
    weights: Mapping[str, Tensor]
    record: TrainingRecord = field(default_factory=TrainingRecord)
    file_digest: str | None = None
    trust: tuple[str, ...] = ()

    @property
    def env(self) -> EnvSettings:  # type: ignore[override]
        return self.experiment.env

    @override
    def build_actor(self, spec: AgentSpec, device: torch.device) -> Actor:
        return self._get_network(spec).to(device).act_in_episode

    def act(self, observations: Any) -> Any:
        """Return the greedy actions. A recurrent policy keeps its state until `reset`.

        Args:
            observations: An array (..., agents, inputs), as from `batched_env`, or a dictionary
                by agent, as from `parallel_env`.

        Returns:
            An array (..., agents, entries), or a dictionary by agent.
        """
        if isinstance(observations, Mapping):
            actions = self.act(np.stack(list(observations.values())))
            return dict(zip(observations, actions, strict=True))
        inputs = torch.tensor(np.asarray(observations), dtype=torch.float32)
        spec = self._infer_spec(inputs.shape)
        views = inputs.reshape(-1, *inputs.shape[-2:])[:, : spec.num_views]
        with torch.inference_mode():
            action, self._episode_state["memory"] = self.build_actor(spec, views.device)(
                views, self._episode_state.get("memory")
            )
        action = action.long() if spec.levels else action.clamp(-1, 1)
        return action.reshape(*inputs.shape[:-1], -1).numpy()

    def reset(self) -> None:
        """Clear the recurrent state of `act`, before new episodes."""
        self._episode_state.clear()

    @cached_property
    def _episode_state(self) -> dict[str, Any]:
        return {}

    def _infer_spec(self, shape: tuple[int, ...]) -> AgentSpec:
        """Return the spec of the scenario whose observations have `shape`."""
        spec = training_spec = self._training_spec
        if len(shape) > 1:
            extra_inputs = shape[-1] - spec.num_inputs
            extra_items = extra_inputs // spec.item_inputs if spec.item_inputs else 0
            num_items = max(0, spec.num_items + extra_items)
            spec = replace(spec, num_agents=shape[-2], num_items=num_items)
        if shape[-2:] != (spec.num_agents, spec.num_inputs):
            raise IrslabError(
                f"observations: the shape is {tuple(shape)}, but this policy was trained on "
                f"(..., {training_spec.num_agents}, {training_spec.num_inputs}); "
                "create the env with the policy's env settings"
            )
        return spec

    @override
    def check_fits(self, scenario: Scenario) -> None:
        training_scenario = self.experiment.scenario
        if scenario.system != training_scenario.system:
            raise IrslabError(
                f"scenario: a {training_scenario.system} policy cannot run on {scenario.system}"
            )
        training_mode, mode = map(_describe_time_mode, (training_scenario, scenario))
        if mode != training_mode:
            raise IrslabError(f"scenario: a policy for {training_mode} cannot run on {mode}")
        self._get_network(build_wrapper(scenario, self.experiment.env).spec)

    @torch.inference_mode(False)  # a network that is built in inference mode rounds differently
    def _get_network(self, spec: AgentSpec) -> Policy:
        """Return the cached network for `spec`, with these weights."""
        if spec not in self._networks:
            network = self._build_initial_network(spec).eval()
            try:
                network.load_state_dict(self.weights)
            except RuntimeError:
                raise IrslabError(self._describe_shape_mismatch(spec)) from None
            self._networks[spec] = network
        return self._networks[spec]

    def _build_initial_network(self, spec: AgentSpec) -> Policy:
        learner, seed = self.experiment.learner, self.experiment.seed
        if learner.algorithm in ALGORITHMS:
            return make_policy(spec, learner, seeded_generator(seed, "weights"))
        from irslab.learners.lookup import first_policy  # imports RLlib, but does not start Ray

        return first_policy(learner, spec, seed)

    def _describe_shape_mismatch(self, spec: AgentSpec) -> str:
        if spec == self._training_spec:
            return "this policy's weights are not those of the network that its settings describe"
        sizes = (f"{key} {size}" for key, size in self.experiment.scenario if key[:4] == "num_")
        return (
            f"this policy runs only at the size it was trained at ({', '.join(sizes)}); "
            "a shared set or graph policy with irs_action beams or rates, and with observation "
            "local or interference, runs at any size of the same kind of scenario"
        )

    @cached_property
    def _training_spec(self) -> AgentSpec:
        return build_wrapper(self.experiment.scenario, self.experiment.env).spec

    @cached_property
    def _networks(self) -> dict[AgentSpec, Policy]:
        return {}

    def build_untrained(self) -> TrainedPolicy:
        """Return the policy with its initial weights, which the training seed determines."""
        weights = self._build_initial_network(self._training_spec).state_dict()
        return TrainedPolicy(self.experiment, weights)

    @override
    def get_labels(self, scenario: Scenario) -> dict[str, Any]:
        is_model_based = isinstance(self.experiment.learner, ModelBasedSettings)
        learning = "model-based" if is_model_based else "model-free"
        return super().get_labels(scenario) | {"learning": learning}

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the policy's file, which identifies it in manifests."""
        return self.file_digest or hashlib.sha256(self.to_bytes()).hexdigest()

    def to_bytes(self) -> bytes:
        """Return the content of a `.safetensors` file: weights, settings and record; no code."""
        settings = self.experiment.model_dump(mode="json", include=EXPORTED_SETTINGS)
        return serialize_policy(settings, self.weights, self.record)


def _describe_time_mode(scenario: Scenario) -> str:
    if not scenario.is_online:
        return "static draws"
    return "full buffers in time" if scenario.packet_traffic is None else "packets in time"


def load_policy(location: Location, trust: Collection[str] = ()) -> TrainedPolicy:
    """Load a policy, without starting Ray or running stored code.

    Args:
        location: A run's directory or a `.safetensors` file, as a path or a URI.
        trust: The modules that the policy may import. A policy with a user-defined algorithm,
            network or observation is rejected unless their modules are listed.
    """
    trusted_modules = (trust,) if isinstance(trust, str) else tuple(trust)
    return TrainedPolicy(*read_policy(location, trusted_modules), trusted_modules)
