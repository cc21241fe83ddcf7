"""The defaults of an experiment that follow from its learner, scenario, budget and protocol."""

from collections.abc import Mapping
from typing import Any

from irslab.config.algorithms import STOCK_STEPS, algorithm_label
from irslab.config.learner import ArraySettings, Learner, ModelBasedSettings
from irslab.config.scenario import Scenario
from irslab.config.study import Budget

PER_CHANNEL = {
    "scenario": {"layouts": "fixed", "fading": "fixed"},
    "validation_draws": 1,
    "test_draws": 1,
}
# Where pairs never outnumber blocks or nulls, a policy cannot learn who should stay silent.
CROWDED = {"num_cus": 6, "num_elements": 16}
TASK_KEYS = {"scenario", "channels", "env", "learner", "protocol", "search", "sweep"}


def following(
    data: Mapping[str, Any], kind: type[Learner], scenario: Scenario, budget: Budget
) -> dict[str, Any]:
    """For the experiment `data`, whose learner is of this `kind`. A preset has its own."""
    env, learner = data.get("env", {}), data.get("learner", {})
    is_tuned = bool(scenario.best_action())
    env_defaults: dict[str, Any] = {}
    learner_defaults: dict[str, Any] = {}
    if "preset" not in env:
        env_defaults = kind.env_defaults | scenario.env_defaults
        takes_best = is_tuned and not issubclass(kind, ModelBasedSettings)
        if takes_best and env.get("irs_action", "rates") == "rates":
            env_defaults |= scenario.best_action() | kind.tuned_env
    if "preset" not in learner:
        learner_defaults |= kind.tuned_defaults if is_tuned else {}
        chosen = env_defaults | dict(env)
        if chosen.get("power_action") == "protected" and chosen.get("allocation") != "solver":
            learner_defaults |= kind.protected_defaults
        learner_defaults |= scenario.timing.get_learner_defaults(kind)
    defaults: dict[str, Any] = {
        "name": algorithm_label(learner.get("algorithm", "ddpg")),
        "env": env_defaults | {"actions": "discrete" if kind.discrete else "continuous"},
        "learner": learner_defaults,
        "validation_draws": scenario.timing.validation_draws,
    }
    if not issubclass(kind, ArraySettings):
        defaults["budget"] = {} if budget.minutes else {"steps": STOCK_STEPS}
    elif budget.steps:
        usual = learner_defaults.get("anneal_steps", kind.model_fields["anneal_steps"].default)
        usual = kind.presets.get(str(learner.get("preset")), {}).get("anneal_steps", usual)
        learner_defaults["anneal_steps"] = min(budget.steps, usual)
    if is_tuned and not TASK_KEYS & data.keys():
        defaults["mix"] = [CROWDED]
    return defaults | (PER_CHANNEL if data.get("protocol") == "per-channel search" else {})
