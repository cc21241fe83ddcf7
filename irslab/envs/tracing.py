"""Compile a pure function of tensors that are nested in objects of any class.

The function is traced on fake tensors, and Inductor generates C++ from the graph, so the compiled
path needs no second implementation of any formula.
"""

import io
import logging
import pickle
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, override

import torch
from torch import Tensor

from irslab.config.base import Settings
from irslab.errors import IrslabError
from irslab.logs import suppress_library_logs

REQUIREMENTS = (
    "it needs a C++ compiler, and a step that never branches on tensor values, "
    "as searches and plug-in validation do"
)
INDUCTOR_OPTIONS = {
    "cpp_wrapper": True,
    "size_asserts": False,
    "alignment_asserts": False,
}


class Packed(NamedTuple):
    """A nested object, flattened.

    Attributes:
        layout: A pickle of the structure, with the dtype and shape in place of each tensor.
        settings: The `Settings` objects, in traversal order.
        tensors: The tensors, in traversal order. A complex one is its real and imaginary parts.
    """

    layout: bytes
    settings: Sequence[Settings]
    tensors: Sequence[Tensor]

    @classmethod
    def from_value(cls, value: Any) -> Packed:
        """Flatten `value`."""
        packer = _Packer(stream := io.BytesIO())
        packer.dump(value)
        return cls(stream.getvalue(), packer.settings, packer.tensors)

    def unpack(self) -> Any:
        """Rebuild the nested object."""
        return _Unpacker(self).load()


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.settings, self.tensors = list[Settings](), list[Tensor]()

    @override
    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, Tensor):
            self.tensors += getattr(value, "planes", None) or _split_planes(value)
            return f"{'complex' if value.is_complex() else 'real'} {value.dtype} {value.shape}"
        if isinstance(value, Settings):
            self.settings.append(value)
            return "settings"
        return None

    @override
    def reducer_override(self, value: Any) -> Any:
        """Omit cached properties, so that the layout does not depend on which were accessed."""
        cls = type(value)
        if not cls.__module__.startswith("irslab") or isinstance(value, tuple):
            return NotImplemented
        state = {
            name: attribute
            for name, attribute in vars(value).items()
            if type(getattr(cls, name, None)) is not cached_property
        }
        return object.__new__, (cls,), state


def _split_planes(tensor: Tensor) -> list[Tensor]:
    parts = (tensor.real, tensor.imag) if tensor.is_complex() else (tensor,)
    return [part.contiguous() for part in parts]


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: Packed) -> None:
        super().__init__(io.BytesIO(packed.layout))
        self.settings, self.tensors = iter(packed.settings), iter(packed.tensors)

    @override
    def persistent_load(self, tag: str) -> Any:
        if not tag.startswith("complex"):
            return next(self.settings if tag == "settings" else self.tensors)
        planes = [next(self.tensors), next(self.tensors)]
        tensor = torch.complex(*planes)
        tensor.planes = planes  # type: ignore[attr-defined]
        return tensor


class CompiledGraph:
    """A compiled `function(state, *tensors)` that returns the next state, then real tensors.

    State tensors that `function` leaves unchanged bypass the compiled code.
    """

    def __init__(self, function: Callable[..., Any], state: Packed, *tensors: Tensor) -> None:
        from torch._inductor import compile as inductor

        from irslab.envs.real_planes import trace_real_graph

        def run_flattened(*inputs: Tensor) -> list[Tensor]:
            input_state = state._replace(tensors=inputs[: len(state.tensors)]).unpack()
            next_state, *outputs = function(input_state, *inputs[len(state.tensors) :])
            self.layout, self.settings, state_tensors = Packed.from_value(next_state)
            results = [*state_tensors, *(output.contiguous() for output in outputs)]
            distinct = {id(tensor): tensor for tensor in [*inputs, *results]}
            indices = [list(distinct).index(id(tensor)) for tensor in results]
            self.select_results, self.num_state_tensors = itemgetter(*indices), len(state_tensors)
            return list(distinct.values())[len(inputs) :]

        examples: list[Any] = [tensor.clone() for tensor in [*state.tensors, *tensors]]
        run_flattened(*examples)  # fills the function's caches with real tensors, not fake ones
        self.compiled_function = inductor(
            trace_real_graph(run_flattened, examples), examples, INDUCTOR_OPTIONS
        )

    def __call__(self, state: Packed, *tensors: Tensor) -> tuple[Any, ...]:
        inputs = [*state.tensors, *tensors]
        results = self.select_results([*inputs, *self.compiled_function(*inputs)])
        next_state = Packed(self.layout, self.settings, results[: self.num_state_tensors])
        return next_state, *results[self.num_state_tensors :]


_graphs: dict[tuple[Hashable, bytes], CompiledGraph] = {}


def call_compiled(
    function: Callable[..., Any], key: Hashable, state: Packed, *tensors: Tensor
) -> tuple[Any, ...]:
    """Call `function(state, *tensors)` as C++, and compile it on first use.

    Args:
        function: A pure function that returns the next state, then any number of real tensors.
        key: The cache key. Functions with equal keys share code, so they must be equivalent.
        state: The flattened first argument. Each layout is compiled separately.
        *tensors: The other arguments.

    Returns:
        The flattened next state, then the other results.
    """
    if (graph := _graphs.get((key, state.layout))) is None:
        try:
            # Inductor warns of each operator for which it falls back to ATen.
            with (
                torch.inference_mode(False),
                torch.no_grad(),
                suppress_library_logs(logging.WARNING),
                warnings.catch_warnings(action="ignore"),
            ):
                graph = _graphs[key, state.layout] = CompiledGraph(function, state, *tensors)
        except Exception as error:  # tracing and the C++ compiler fail in many ways
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.150}"
            raise IrslabError(f"compile: {REQUIREMENTS} ({cause})") from error
    return graph(state, *tensors)
