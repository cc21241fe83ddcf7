"""Multi-start support: selecting each draw's best candidate, and bounding memory by chunks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.errors import IrslabError
from irslab.physics.arrays import Arrays
from irslab.physics.system import Decision

WORKING_BYTES = 2**26


def check_effort(effort: float) -> None:
    """Raise `IrslabError` unless `effort` is positive and finite."""
    if not 0 < effort < math.inf:
        raise IrslabError(f"effort: must be a positive number, got {effort}")


def select_best_candidates(
    candidates: Tensor, values: Float[Tensor, "S C"], count: int = 1
) -> Tensor:
    """Return each draw's `count` best candidates, best first, with shape (S, count, ...).

    Args:
        candidates: C candidates for each draw, with shape (S, C, ...).
        values: Higher is better. NaN ranks last, and ties go to the lower index.
    """
    order = values.nan_to_num(-torch.inf).argsort(dim=1, descending=True, stable=True)
    return candidates[torch.arange(len(values), device=values.device)[:, None], order[:, :count]]


def select_best_decision[DecisionType: Decision](
    candidates: Sequence[DecisionType], values: Float[Tensor, "S C"]
) -> DecisionType:
    """Return, for each draw, the one of C decisions that has the highest value.

    If the first candidate has phases, a candidate with none is selected as `irs_on=False`.
    """
    first = candidates[0]
    if first.phases_rad is not None and any(
        candidate.phases_rad is None or candidate.irs_on is not None for candidate in candidates
    ):
        all_on = torch.ones(len(values), dtype=torch.bool, device=values.device)
        candidates = [
            replace(candidate, phases_rad=first.phases_rad, irs_on=~all_on)
            if candidate.phases_rad is None
            else replace(candidate, irs_on=all_on if candidate.irs_on is None else candidate.irs_on)
            for candidate in candidates
        ]
    return select_best_arrays(candidates, values)


def select_best_arrays[ArraysType: Arrays](
    candidates: Sequence[ArraysType], values: Float[Tensor, "S C"]
) -> ArraysType:
    """Return, for each draw, the tensors of the one of C candidates that has the highest value."""
    return candidates[0].map(
        lambda *tensors: select_best_candidates(torch.stack(tensors, 1), values)[:, 0],
        *candidates[1:],
    )


def split_into_chunks(num_draws: int, draw_bytes: int) -> Iterator[slice]:
    """Return consecutive slices of as many draws as fit in `WORKING_BYTES`, and at least one.

    Args:
        draw_bytes: The working memory that one draw needs.
    """
    size = max(1, WORKING_BYTES // draw_bytes)
    return (slice(start, min(start + size, num_draws)) for start in range(0, num_draws, size))


def map_chunks(solve: Callable[[slice], Tensor], num_draws: int, draw_bytes: int) -> Tensor:
    """Return the concatenation of `solve(chunk)` over the slices of `split_into_chunks`."""
    return torch.cat([solve(chunk) for chunk in split_into_chunks(num_draws, draw_bytes)])
