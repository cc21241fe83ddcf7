"""The `propagation.path_loss` plug-in, with validation of its result."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.plugins import load_plugin, takes, wrap_plugin_errors
from irslab.errors import IrslabError

PathGain = Callable[[Float[Tensor, "S ..."], float], Float[Tensor, "S ..."]]
"""From distances in metres and a path-loss exponent to mean power gains."""

SETTING = "propagation.path_loss"


def compute_custom_path_gain(
    import_path: str, layout: Mapping[str, Float[Tensor, "S ..."]]
) -> PathGain:
    """Return the function at `import_path`, bound to a batch of layouts.

    If it takes `rng`, it is called once per draw, with a generator that the draw's layout seeds.
    Equal layouts then have equal gains, however the draws are batched.

    Args:
        layout: The unit normals of the layouts.
    """
    with wrap_plugin_errors(SETTING, import_path):
        function = load_plugin(import_path)
    generators = None
    if takes(function, "rng"):
        normals = torch.cat([part.flatten(1) for part in layout.values()], 1).numpy(force=True)
        generators = [np.random.default_rng(row.view(np.uint32)) for row in normals]

    @wrap_plugin_errors(SETTING, import_path)
    def compute_gain(distance_m: Tensor, exponent: float) -> Tensor:
        if generators is None:
            parts = [function(distance_m, exponent)]
        else:
            draws = zip(distance_m.split(1), generators, strict=True)
            parts = [function(draw_m, exponent, rng=rng) for draw_m, rng in draws]
        gain = torch.cat([torch.atleast_1d(torch.as_tensor(part)) for part in parts])
        if problem := _describe_invalid_gain(gain, distance_m):
            raise IrslabError(f"{SETTING}: {import_path} returned {problem}")
        return gain.to(distance_m)

    return compute_gain


def _describe_invalid_gain(gain: Tensor, distance_m: Tensor) -> str:
    """Return why `gain` is not a valid power gain at `distance_m`, or "" if it is."""
    if gain.shape != distance_m.shape:
        return f"the shape {tuple(gain.shape)} for distances of shape {tuple(distance_m.shape)}"
    if gain.is_complex() or not gain.isfinite().all():
        return "gains that are not finite real numbers"
    if (gain < 0).any():
        return "negative values; if they are decibels, return 10 ** (gain_db / 10)"
    far_gain, near_gain = (
        gain.flatten()[index] for index in (distance_m.argmax(), distance_m.argmin())
    )
    if gain.min() > 1 and far_gain > near_gain:
        return (
            "values that grow with distance; for a loss in decibels, return 10 ** (-loss_db / 10)"
        )
    return ""
