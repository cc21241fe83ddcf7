"""Sequences of unit normals, from which layouts, fading and estimation errors are made."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from irslab.config.scenario import Mode

Shapes = Mapping[str, tuple[int, ...]]


class Normals:
    """Named unit normals for `num_envs` independent sequences, each changing as `mode` says.

    A correlated sequence is `z' = rho z + sqrt(1 - rho^2) w`.

    Args:
        shapes: The shape of one value of each name.
        seed: The entropy of the NumPy generator.
        correlation: The coefficient rho, if `mode` is "correlated".
        hold_steps: The number of consecutive steps that have the same value.
    """

    def __init__(
        self,
        shapes: Shapes,
        seed: list[int],
        num_envs: int,
        mode: Mode = "independent",
        correlation: float = 0.0,
        hold_steps: int = 1,
    ) -> None:
        self.shapes, self.num_envs, self.mode, self.hold_steps = shapes, num_envs, mode, hold_steps
        self.correlation = correlation if mode == "correlated" else 0.0
        self.sizes = [math.prod(shape) for shape in shapes.values()]
        self.rng = np.random.default_rng(seed)
        self.step = 0
        self.last = self._draw_independent(1, 1 if mode == "fixed" else num_envs)[0]
        self.is_memoryless = mode != "fixed" and hold_steps == 1 and not self.correlation
        if self.is_memoryless:  # the value is not used, and would enlarge checkpoints
            self.last = torch.empty(0)

    def _draw_independent(self, steps: int, num_envs: int) -> Tensor:
        shape = (steps, num_envs, sum(self.sizes))
        return torch.from_numpy(self.rng.standard_normal(shape, dtype=np.float32))

    def take(self, steps: int, device: torch.device) -> dict[str, Float[Tensor, "S ..."]]:
        """Return each environment's next `steps` values, by step: S = steps * num_envs."""
        if self.mode == "fixed":
            values = self.last.expand(steps, self.num_envs, -1)
        elif self.is_memoryless:
            values = self._draw_independent(steps, self.num_envs)
        else:
            values = torch.stack([self._advance(self.step + offset) for offset in range(steps)])
        self.step += steps
        parts = values.flatten(0, 1).to(device).split(self.sizes, -1)
        named_parts = zip(self.shapes.items(), parts, strict=True)
        return {name: part.reshape(len(part), *shape) for (name, shape), part in named_parts}

    def _advance(self, step: int) -> Tensor:
        if step % self.hold_steps == 0:
            self.last = mix_innovation(
                self.last, self._draw_independent(1, self.num_envs)[0], self.correlation
            )
        return self.last

    def get_state(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state, "step": self.step, "last": self.last}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.step, self.last = state["step"], state["last"]


class NormalGroups:
    """`Normals` in several streams, so that adding a separate name changes no other values.

    Args:
        shared: The names that share one stream.
        separate: The names that each have a stream, seeded by `seed` and the name.
        options: The arguments of `Normals` after `seed`.
    """

    def __init__(self, shared: Shapes, separate: Shapes, seed: list[int], *options: Any) -> None:
        self.shared = Normals(shared, seed, *options)
        self.separate = {
            name: Normals({name: shape}, [*seed, zlib.crc32(name.encode())], *options)
            for name, shape in separate.items()
        }

    def take(self, steps: int, device: torch.device) -> dict[str, Float[Tensor, "S ..."]]:
        """Return the next values of all streams, as `Normals.take` does."""
        groups = (stream.take(steps, device) for stream in (self.shared, *self.separate.values()))
        return {name: values for group in groups for name, values in group.items()}

    def get_state(self) -> dict[str, Any]:
        return self.shared.get_state() | {
            name: stream.get_state() for name, stream in self.separate.items()
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.shared.set_state(state)
        for name, stream in self.separate.items():
            stream.set_state(state[name])


def draw_keyed_normals(
    key: Int[Tensor, "S 2"], stream: int, *groups: Shapes
) -> list[dict[str, Float[Tensor, "S ..."]]]:
    """Return unit normals for each group of shapes, as a function of each key and `stream`."""
    keys, key_index = np.unique(key.numpy(force=True), axis=0, return_inverse=True)
    normals = np.empty((len(keys), count_normals(*groups)), np.float32)
    for seed, row in zip(keys.tolist(), normals, strict=True):
        np.random.default_rng([*seed, stream]).standard_normal(dtype=np.float32, out=row)
    return split_normals(torch.as_tensor(normals[key_index.ravel()], device=key.device), *groups)


def count_normals(*groups: Shapes) -> int:
    """Return the total number of entries in the groups of shapes."""
    return sum(math.prod(shape) for group in groups for shape in group.values())


def split_normals(
    normals: Float[Tensor, "S total"], *groups: Shapes
) -> list[dict[str, Float[Tensor, "S ..."]]]:
    """Return consecutive columns of `normals` with the names and shapes of each group."""
    sizes = [math.prod(shape) for group in groups for shape in group.values()]
    parts = iter(normals.split(sizes, -1))
    return [
        {name: next(parts).view(len(normals), *shape) for name, shape in group.items()}
        for group in groups
    ]


def mix_innovation(value: Tensor, innovation: Tensor, correlation: float) -> Tensor:
    """Return the AR(1) update `correlation * value + sqrt(1 - correlation^2) * innovation`."""
    return correlation * value + math.sqrt(1 - correlation**2) * innovation


def as_complex(normals: Mapping[str, Float[Tensor, "... 2"]]) -> dict[str, Tensor]:
    """Return pairs of unit normals as unit complex Gaussians."""
    return {name: torch.view_as_complex(part * 0.5**0.5) for name, part in normals.items()}


def draw_complex_normals(like: Tensor, rng: np.random.Generator) -> Tensor:
    """Return unit complex Gaussians, with the shape and the device of `like`."""
    parts = torch.from_numpy(rng.standard_normal((*like.shape, 2), dtype=np.float32))
    return torch.view_as_complex(parts * 0.5**0.5).to(like.device)
