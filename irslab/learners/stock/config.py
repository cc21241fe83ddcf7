"""From an experiment's `learner` section to the AlgorithmConfig of a stock algorithm."""

import dataclasses
from collections.abc import Mapping
from numbers import Real
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from irslab.config.algorithms import StockSettings
from irslab.config.base import FieldError, suggestion
from irslab.config.learner import OUR_NAMES
from irslab.config.plugins import is_import_path, load_plugin
from irslab.learners.stock.envs import CentralEnv, Coding, TeamEnv, TeamRunner
from irslab.spec import AgentSpec

RENAMED = {
    "lambda": "lambda_",
    "learner_class": "_learner_class",
    "learner_connector": "_learner_connector",
}
RLLIBS_NAMES = {ours: theirs for theirs, ours in reversed(OUR_NAMES.items())} | {
    "batch_size": "train_batch_size_per_learner",
    "hidden": "model_config.fcnet_hiddens",
    "activation": "model_config.fcnet_activation",
    "buffer_size": "replay_buffer_config.capacity",
    "network": "rl_module",
    "model": "model_config",
    "rl_module_spec": "rl_module",
    "callbacks_class": "callbacks",
    "num_sgd_iter": "num_epochs",
    "sgd_minibatch_size": "minibatch_size",
}
# By the starts of their names: settings that irslab makes itself, or could not honour.
REFUSED = {
    ("evaluation_", "custom_eval"): "irslab scores the policy on validation_draws",
    (
        "policy_",
        "policies_",
        "count_steps_by",
        "algorithm_config_overrides",
    ): "the setting 'policies' decides that",
    ("num_learners", "num_cpus", "num_gpus"): "the section 'resources' decides that",
    ("env_to_module", "module_to_env", "observation_filter", "add_default_connectors"): (
        "a policy is stored and scored without connectors; use env.observation"
    ),
    ("framework", "enable_rl_module", "enable_env_runner", "exploration_config", "optimizer"): (
        "it belongs to RLlib's old API stack"
    ),
}


def coding_of(config: AlgorithmConfig, settings: StockSettings, spec: AgentSpec) -> Coding:
    joined = not isinstance(config, PPOConfig | IMPALAConfig) and hasattr(
        config, "replay_buffer_config"
    )
    return Coding(spec, settings.policies, joined)


def module_ids(settings: StockSettings, spec: AgentSpec) -> list[str]:
    if settings.policies == "independent":
        return [f"agent_{agent}" for agent in range(spec.num_agents)]
    return [DEFAULT_MODULE_ID if settings.policies == "central" else "shared"]


def stock_config(
    config: AlgorithmConfig, settings: StockSettings, spec: AgentSpec
) -> AlgorithmConfig:
    """The algorithm's default `config` with these settings, and policies for these agents."""
    given = settings.passed_through
    module, model = _loaded(given.pop("rl_module", None)), given.pop("model_config", {})
    config.reporting(min_time_s_per_iteration=0).debugging(log_sys_usage=False)
    if settings.lr is not None:  # an algorithm with several leaves `lr` empty
        given.setdefault("actor_lr" if hasattr(config, "actor_lr") else "lr", settings.lr)
    for key, value in given.items():
        _set(config, key, value)
    if not isinstance(model, Mapping):
        raise FieldError("learner.model_config", "input should be indented lines of 'key: value'")
    known = [field.name for field in dataclasses.fields(DefaultModelConfig)]
    for key in (key for key in model if key not in known and module is None):
        raise FieldError(f"learner.model_config.{key}", "unknown key" + suggestion(key, known))
    coding, ids = coding_of(config, settings, spec), module_ids(settings, spec)
    sequences = {"max_seq_len": DefaultModelConfig.max_seq_len}  # a recurrent module needs it
    config.rl_module(model_config=sequences | config.model_config | dict(model))
    config.environment(CentralEnv if coding.central else TeamEnv, env_config={"coding": coding})
    if coding.central:
        return config.rl_module(rl_module_spec=RLModuleSpec(module)) if module else config
    if module:
        specs = {each: RLModuleSpec(module) for each in ids}
        config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs))
    if (buffer := getattr(config, "replay_buffer_config", None)) and "Episode" in str(
        buffer.get("type")
    ):
        buffer["type"] = "MultiAgent" + buffer["type"].removeprefix("MultiAgent")
    config.env_runners(env_runner_cls=config.env_runner_cls or TeamRunner)
    return config.multi_agent(
        policies=set(ids), policy_mapping_fn=lambda agent, *_, **__: ids[agent % len(ids)]
    )


def _set(config: AlgorithmConfig, key: str, value: Any) -> None:
    """RLlib itself would take any key, and fail on a bad value only while it trains."""
    place, attribute = f"learner.{key}", RENAMED.get(key, key)
    for starts, reason in REFUSED.items():
        if key.startswith(starts):
            raise FieldError(place, f"it cannot be set here: {reason}")
    known = [name.lstrip("_") for name in vars(config)]
    if key in RLLIBS_NAMES and (key not in known or key not in OUR_NAMES.values()):
        raise FieldError(place, f"unknown key; RLlib's setting for it is '{RLLIBS_NAMES[key]}'")
    if attribute.lstrip("_") not in known:
        raise FieldError(place, "unknown key" + suggestion(key, known).partition("; choose")[0])
    usual, value = getattr(config, attribute), _loaded(value)
    if (
        isinstance(usual, Real)
        and usual != -1
        and not isinstance(value, Real | list | None)
        and value != "auto"
    ):
        raise FieldError(place, f"input should be like {usual!r}, got {value!r:.60}")
    if isinstance(usual, dict) and isinstance(value, Mapping):
        value = usual | dict(value)
    setattr(config, attribute, value)


def _loaded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _loaded(each) for key, each in value.items()}
    return load_plugin(value) if isinstance(value, str) and is_import_path(value) else value
