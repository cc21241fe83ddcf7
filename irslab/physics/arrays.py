"""Groups of tensors whose first axis is the draw, and maps over nested groups (pytrees)."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import optree
import torch
from torch import Tensor

DOUBLE_DTYPES = torch.float64, torch.complex128
NAMESPACE = "irslab"  # of the pytree node types


class persistent_property(cached_property):
    """A cached property whose value a compiled step passes to the next, and so computes once."""


@dataclass(frozen=True)
class Arrays:
    """The base of frozen dataclasses whose fields are tensors (S, ...) or None.

    Known channels carry the simulator's `ChannelEstimate` as `estimate`. Indexing, cloning and
    converting them keeps it. `map` and `dataclasses.replace` may change values, and so drop it.
    """

    estimate: ClassVar[Any] = None

    def __init_subclass__(cls) -> None:
        node_type: Any = cls
        optree.register_pytree_node(
            node_type, _flatten_arrays, _unflatten_arrays, namespace=NAMESPACE
        )

    def with_estimate(self, estimate: Any) -> Self:
        """Return a shallow copy that carries `estimate`."""
        arrays = copy.copy(self)
        vars(arrays)["estimate"] = estimate
        return arrays

    def convert(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Apply a function that selects, copies or converts entries, also to any `estimate`."""
        converted = self.map(function)
        if self.estimate is None:
            return converted
        return converted.with_estimate(self.estimate.map(function))

    def get_tensors(self) -> dict[str, Tensor]:
        """Return the fields that are not None, by name."""
        items = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: tensor for name, tensor in items if tensor is not None}

    def map(self, function: Callable[..., Tensor], *others: Self) -> Self:
        """Apply `function` to each tensor, and to the tensors of the same name in `others`."""
        mapped: dict[str, Any] = {field.name: None for field in fields(self)}
        for name, tensor in self.get_tensors().items():
            mapped[name] = function(tensor, *(getattr(other, name) for other in others))
        return type(self)(**mapped)

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts` along the draw axis."""
        return parts[0].map(lambda *tensors: torch.cat(tensors), *parts[1:])

    def __len__(self) -> int:
        return len(next(iter(self.get_tensors().values())))

    def __getitem__(self, draws: slice | Tensor) -> Self:
        return self.convert(lambda tensor: tensor[draws])

    @property
    def device(self) -> torch.device:
        return next(iter(self.get_tensors().values())).device

    def to(self, device: torch.device | str) -> Self:
        return self.convert(lambda tensor: tensor.to(device))

    def clone(self) -> Self:
        return self.convert(torch.clone)

    def to_single(self) -> Self:
        """Return the tensors in float32 and complex64. Integers and booleans keep their dtype."""
        if not any(tensor.dtype in DOUBLE_DTYPES for tensor in self.get_tensors().values()):
            return self
        return self.convert(lambda tensor: _cast_precision(tensor, torch.float32))

    def double(self) -> Self:
        """Return the tensors in float64 and complex128. Integers and booleans keep their dtype."""
        return self.convert(lambda tensor: _cast_precision(tensor, torch.float64))

    def numpy(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy(force=True) for name, tensor in self.get_tensors().items()}


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    """Apply `function` to each tensor in nested `Arrays`, tuples and dicts, in a fixed order."""
    return optree.tree_map(
        lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, tree, namespace=NAMESPACE
    )


def list_tensors(tree: Any) -> list[Tensor]:
    """Return the tensors of `tree`, in the order of `map_tensors`."""
    leaves = optree.tree_leaves(tree, namespace=NAMESPACE)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _flatten_arrays(arrays: Any) -> tuple[tuple[Any, Any], type]:
    values = {field.name: getattr(arrays, field.name) for field in fields(arrays)}
    return (values, arrays.estimate), type(arrays)


def _unflatten_arrays(arrays_type: Any, children: Any) -> Any:
    values, estimate = children
    arrays = arrays_type(**values)
    return arrays if estimate is None else arrays.with_estimate(estimate)


def _cast_precision(tensor: Tensor, real_dtype: torch.dtype) -> Tensor:
    if tensor.is_complex():
        return tensor.to(real_dtype.to_complex())
    return tensor.to(real_dtype) if tensor.is_floating_point() else tensor
