"""Lower complex arithmetic to real arithmetic, because Inductor does not support it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._inductor.constant_folding import constant_fold
from torch._subclasses.complex_tensor import ComplexTensor, WrapComplexMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

aten = torch.ops.aten
# The operators that ComplexTensor does not implement.
DECOMPOSITIONS: Any = get_decompositions([aten.diag_embed, aten.unbind])


class RealPlanes(WrapComplexMode):
    """A dispatch mode in which each complex tensor is created as a pair of real tensors."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is aten._linalg_solve_ex.default and args[0].is_complex():
            return _solve_complex(*args[:2])
        if func is aten.complex.default:
            return ComplexTensor(*torch.broadcast_tensors(*args))
        if func is aten.mul.Tensor and sum(map(_is_complex, args)) == 1:
            factor, other = sorted(args, key=_is_complex)
            if isinstance(other, ComplexTensor):
                return ComplexTensor(other.re * factor, other.im * factor)
        dtype = kwargs.get("dtype")
        if func is aten._to_copy.default and dtype and dtype.is_complex > args[0].is_complex():
            real = args[0].to(dtype.to_real())
            return ComplexTensor(real, torch.zeros_like(real))
        return super().__torch_dispatch__(func, types, args, kwargs)


def _solve_complex(matrix: ComplexTensor, rhs: ComplexTensor) -> tuple[Any, ...]:
    """Solve A x = b as [[Re A, -Im A], [Im A, Re A]] [Re x; Im x] = [Re b; Im b].

    The LU factors that follow x in the result are those of the real system.
    """
    rows = torch.cat([matrix.re, -matrix.im], -1), torch.cat([matrix.im, matrix.re], -1)
    solution, *factors = aten._linalg_solve_ex(torch.cat(rows, -2), torch.cat([rhs.re, rhs.im], -2))
    return ComplexTensor(*solution.chunk(2, -2)), *factors


def _is_complex(value: Any) -> bool:
    return value.is_complex() if isinstance(value, torch.Tensor) else isinstance(value, complex)


def trace_real_graph(function: Callable[..., Any], examples: Sequence[torch.Tensor]) -> GraphModule:
    """Trace `function` into a graph that has no complex tensors.

    Args:
        function: Maps real tensors to real tensors. Intermediate values may be complex.
        examples: Arguments with the shapes and dtypes to trace for.
    """
    trace = partial(make_fx, tracing_mode="fake", _allow_non_fake_inputs=True)
    # A pair of real tensors cannot represent a view that is mutated in place.
    graph = trace(torch.func.functionalize(trace(function)(*examples)), DECOMPOSITIONS)(*examples)

    def run_on_planes(*inputs: torch.Tensor) -> Any:
        with RealPlanes():
            return graph(*inputs)

    real_graph = trace(run_on_planes)(*examples)
    constant_fold(real_graph)
    return real_graph
