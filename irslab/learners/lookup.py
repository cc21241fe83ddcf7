"""From a learner's settings to its AlgorithmConfig, and to the policy that it starts with."""

from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.registry import ALGORITHMS as STOCK
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_MODULE_ID

from irslab.config.algorithms import StockSettings, select_policy_settings
from irslab.config.learner import Learner
from irslab.config.plugins import RLLIB, load_plugin, wrap_plugin_errors
from irslab.errors import IrslabError
from irslab.learners import CONFIGS
from irslab.learners.module import PolicyModule, TeamSpace
from irslab.learners.stock.config import module_ids, stock_config
from irslab.learners.stock.policy import StockPolicy
from irslab.networks.policies import Policy
from irslab.spec import AgentSpec

SETTING = "learner.algorithm"


def config_of(settings: Learner, spec: AgentSpec) -> AlgorithmConfig:
    name = settings.algorithm
    config: AlgorithmConfig
    with wrap_plugin_errors(SETTING, name):
        if name in CONFIGS:
            config = CONFIGS[name]()
        else:
            is_stock = name.startswith(RLLIB)
            kind: Any = STOCK[name.removeprefix(RLLIB)]()[0] if is_stock else load_plugin(name)
            config = kind.get_default_config()
            config.algo_class = kind
        if isinstance(settings, StockSettings):
            config = stock_config(config, settings, spec)
        else:
            config.settings = settings
    if settings.callbacks:
        config.callbacks(list(map(_callback, settings.callbacks)))
    return config


def _callback(import_path: str) -> type:
    with wrap_plugin_errors("learner.callbacks", import_path):
        found = load_plugin(import_path)
    if not (isinstance(found, type) and issubclass(found, RLlibCallback)):
        raise IrslabError(
            f"learner.callbacks: {import_path} is no subclass of RLlibCallback; Tune's callbacks "
            "go under 'callbacks', outside this section"
        )
    return found


def first_policy(settings: Learner, spec: AgentSpec, seed: int) -> Policy:
    """The algorithm's policy before training, as its own RLModule builds it."""
    settings = settings.parse(select_policy_settings(settings.dump()))
    config = config_of(settings, spec).debugging(seed=seed)
    with wrap_plugin_errors(SETTING, settings.algorithm):
        if isinstance(settings, StockSettings):
            return StockPolicy(config, module_ids(settings, spec), seed)
        return first_module(config, spec).policy


def first_module(config: AlgorithmConfig, spec: AgentSpec) -> PolicyModule:
    """Of an algorithm on arrays: its policy, critics and targets."""
    spaces = {DEFAULT_MODULE_ID: (TeamSpace(spec), spec.action_space(spec.num_agents))}
    return config.get_multi_rl_module_spec(spaces=spaces).rl_module_specs[DEFAULT_MODULE_ID].build()
