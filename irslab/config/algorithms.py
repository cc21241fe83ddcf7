"""From the name of an algorithm to the class that reads its settings."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, PositiveFloat, model_validator

from irslab.config.base import FieldError, choose, flatten
from irslab.config.learner import (
    ELSEWHERE,
    ArraySettings,
    DDPGSettings,
    DQNSettings,
    Learner,
    ModelBasedSettings,
    PPOSettings,
    QLearningSettings,
)
from irslab.config.plugins import (
    RLLIB,
    is_import_path,
    iterate_leaves,
    load_plugin,
    wrap_plugin_errors,
)
from irslab.config.scenario import Count

ALGORITHMS: dict[str, type[ArraySettings]] = {
    "ddpg": DDPGSettings,
    "dqn": DQNSettings,
    "ppo": PPOSettings,
    "q-learning": QLearningSettings,
    "model-based": ModelBasedSettings,
}
STOCK = ("PPO", "APPO", "IMPALA", "SAC", "DQN", "DreamerV3")
STOCK_OFFLINE = ("BC", "CQL", "IQL", "MARWIL")
STOCK_STEPS = 100_000  # the budget of a stock algorithm that is given none
NETWORK_KEYS = ("rl_module", "model_config")
# The upper limits of RLlib's sizes, by a pattern of their dotted keys.
STOCK_LIMITS = {
    r"hiddens$|_dim$|cell_size$|num_atoms$|max_seq_len$|^batch_length_T$|^horizon_H$": 65_536,
    r"^_?num_(?!steps_)|^n_step$|training_(intensity|ratio)$|^circular_buffer_": 100_000,
    r"batch_size|rollout_fragment_length$|capacity$|timesteps_per_iteration$": 10**8,
}


class StockSettings(Learner):
    """Of an algorithm that runs on RLlib's own runners. All further keys are its own settings."""

    model_config = ConfigDict(extra="allow")
    discrete: ClassVar[bool | None] = None

    steps_per_iteration: Count = 4_000
    lr: PositiveFloat | None = None

    @property
    def passed_through(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for key in (key for key in self.passed_through if key in ELSEWHERE):
            raise FieldError(key, "unknown key" + self._key_advice(key, None))
        return self

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        for key, value in flatten(self.passed_through).items():
            sizes = [size for size in iterate_leaves(value) if isinstance(size, int | float)]
            for pattern, limit in STOCK_LIMITS.items():
                if re.search(pattern, key) and max(sizes, default=0) > limit:
                    raise FieldError(key, f"{max(sizes):,} is above the limit of {limit:,}")
        return self


class StockDQNSettings(StockSettings):
    """It has a Q value for every combination of the entries, so a solver allocates."""

    discrete: ClassVar = True
    env_defaults: ClassVar = StockSettings.env_defaults | {"allocation": "solver"}


def select_policy_settings(learner: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with which the learner's policy is built, apart from training.

    Besides import paths, RLlib and gymnasium resolve dotted names, env ids and JSON text. Outside
    its network, a stock algorithm therefore keeps only settings whose strings are single words.
    """
    settings = {key: value for key, value in learner.items() if key != "callbacks"}
    if not settings["algorithm"].startswith(RLLIB):
        return settings
    return {
        key: value
        for key, value in settings.items()
        if key.lstrip("_") in ("algorithm", *NETWORK_KEYS)
        or not any(isinstance(x, str) and re.search(r"\W", x) for x in iterate_leaves(value))
    }


def learner_class(data: Mapping[str, Any]) -> type[Learner]:
    """A user's algorithm is imported, since one that extends ours has our settings."""
    name = data.get("algorithm", "ddpg")
    if isinstance(name, str) and name.startswith(RLLIB):
        if (stock := name.removeprefix(RLLIB)) in STOCK_OFFLINE:
            raise FieldError("algorithm", f"{name} learns from recorded data, not from an env")
        if stock not in STOCK:
            known = {each.lower(): RLLIB + each for each in STOCK}
            advice = f"; did you mean '{known[stock.lower()]}'?" if stock.lower() in known else ""
            advice = advice or f"; choose from {', '.join(known.values())}"
            raise FieldError("algorithm", f"RLlib has no {stock!r}{advice}")
        return StockDQNSettings if stock == "DQN" else StockSettings
    if isinstance(name, str) and is_import_path(name):
        with wrap_plugin_errors("algorithm", name):
            found = load_plugin(name)
            if not (isinstance(found, type) and hasattr(found, "get_default_config")):
                raise FieldError("algorithm", f"{name} is no subclass of RLlib's Algorithm")
            return getattr(found.get_default_config(), "settings_type", StockSettings)
    if isinstance(name, str) and name.lower() not in ALGORITHMS:
        for stock in (each for each in STOCK if each.lower() == name.lower()):
            raise FieldError("algorithm", f"unknown value {name!r}; write '{RLLIB}{stock}'")
    return choose("algorithm", name, ALGORITHMS)


def is_algorithm(name: str) -> bool:
    """As opposed to a solver. An import path is an algorithm's if it leads to a class."""
    if not is_import_path(name):
        return name in ALGORITHMS or name.startswith(RLLIB)
    with wrap_plugin_errors("method", name):
        return isinstance(load_plugin(name), type)


def algorithm_label(name: str) -> str:
    """Its name in tables and figures."""
    if name in ALGORITHMS:
        return ALGORITHMS[name].label
    return name.startswith(RLLIB) * "RLlib " + name.partition(":")[2]
