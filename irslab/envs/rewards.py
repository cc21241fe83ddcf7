"""Training signals. Each gives every agent its part, and the parts add up to the team's reward."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.plugins import is_import_path, load_plugin, takes, wrap_plugin_errors
from irslab.config.scenario import Scenario
from irslab.errors import IrslabError
from irslab.physics.objective import compute_objective_parts, validate_tensor
from irslab.physics.system import Outcome, build_system

Reward = Callable[[Any, Any], Float[Tensor, "S A"]]
"""`reward(outcome, scenario)`."""


def compute_served_reward(outcome: Outcome, scenario: Scenario) -> Float[Tensor, "S A"]:
    """Return the served rates in bit/s/Hz; with packets, minus the number that were lost."""
    return outcome.parts()


def choose_reward(
    scenario: Scenario, settings: EnvSettings, rng: np.random.Generator | None = None
) -> Reward:
    """Return the function that `settings.reward` names. `rng` is for a user's that takes one."""
    built_in: dict[str, Reward] = {
        "served": compute_served_reward,
        "objective": compute_objective_parts,
    }
    built_in |= build_system(scenario).rewards(settings)
    if settings.reward == "objective" and scenario.objective is None:
        raise IrslabError("env.reward: 'objective' needs a scenario that names one")
    if settings.reward not in built_in and not is_import_path(settings.reward):
        raise IrslabError(f"env.reward: the system {scenario.system} has no {settings.reward!r}")
    return built_in.get(settings.reward) or partial(_compute_custom_reward, settings.reward, rng)


def _compute_custom_reward(
    import_path: str, rng: np.random.Generator | None, outcome: Any, scenario: Scenario
) -> Tensor:
    source, template = f"env.reward: {import_path}", outcome.parts()
    shape = f"{tuple(template.shape)}: a part for each agent in each draw"
    with wrap_plugin_errors("env.reward", import_path):
        function = load_plugin(import_path)
        parts = function(outcome, scenario, **({"rng": rng} if takes(function, "rng") else {}))
    parts = validate_tensor(parts, source, shape).to(template)
    if parts.shape != template.shape:
        raise IrslabError(f"{source} returned the shape {tuple(parts.shape)}, not {shape}")
    return parts
