"""Maximum-weight bipartite matching, batched over draws."""

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor


def solve_assignment(values: Float[Tensor, "S M K"]) -> Int[Tensor, "S M"]:
    """Return each row's column in the one-to-one assignment with the largest total value.

    Only entries with a positive value are assigned. An unassigned row has the column -1.
    """
    costs = values.detach().clamp_min(0).neg().double()
    column = torch.ops.irslab.match(costs)
    return column.where(costs.gather(2, column.clamp_min(0)[..., None])[..., 0].bool(), -1)


# A custom operator can be traced into a compiled step, and a SciPy call cannot.
torch.library.define("irslab::match", "(Tensor costs) -> Tensor")
torch.library.register_fake(
    "irslab::match", lambda costs: costs.new_empty(costs.shape[:2], dtype=torch.long)
)


@torch.library.impl("irslab::match", "default")
def _match_rows(costs: Tensor) -> Tensor:
    assignments = np.full(costs.shape[:2], -1)
    for assignment, cost_matrix in zip(assignments, costs.numpy(force=True), strict=True):
        rows, columns = linear_sum_assignment(cost_matrix)
        assignment[rows] = columns
    return torch.as_tensor(assignments, device=costs.device)
