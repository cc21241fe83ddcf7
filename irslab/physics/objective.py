"""A user's objective, which replaces the scenario's score."""

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.plugins import load_plugin, wrap_plugin_errors
from irslab.config.scenario import Scenario
from irslab.errors import IrslabError
from irslab.physics.system import Outcome


def compute_objective_parts(outcome: Outcome, scenario: Scenario) -> Float[Tensor, "S A"]:
    """Return each agent's part of `scenario.objective`. One value a draw is shared equally."""
    path, template = str(scenario.objective), outcome.parts()
    with wrap_plugin_errors("objective", path):
        value = load_plugin(path)(outcome, scenario)
    shape = tuple(template.shape)
    expected = f"{shape[:1]} for each draw, or {shape} for each agent in each"
    value = validate_tensor(value, f"objective: {path}", expected).to(template)
    if value.shape not in (shape, shape[:1]):
        raise IrslabError(
            f"objective: {path} returned the shape {tuple(value.shape)}, not {expected}"
        )
    return value if value.ndim == 2 else value[:, None].expand(shape) / shape[1]


def compute_scores(outcome: Outcome, scenario: Scenario) -> dict[str, Float[Tensor, " S"]]:
    """Return the outcome's sum rates, and `objective` if the scenario has one."""
    if scenario.objective is None:
        return outcome.scores()
    return outcome.scores() | {"objective": compute_objective_parts(outcome, scenario).sum(-1)}


def validate_tensor(value: object, source: str, expected_shape: str) -> Tensor:
    """Return the result of a user's function as a tensor of finite real numbers, or raise.

    Args:
        source: The setting and the function's name, for the error message.
        expected_shape: A description of the shape, for the error message.
    """
    try:
        tensor = torch.as_tensor(value)
    except TypeError, ValueError, RuntimeError:
        raise IrslabError(
            f"{source} returned {type(value).__name__}, not a tensor of shape {expected_shape}"
        ) from None
    if tensor.is_complex():
        raise IrslabError(f"{source} returned complex numbers, not real ones")
    if not tensor.isfinite().all():
        raise IrslabError(f"{source} returned NaN or infinity")
    return tensor
