"""Damped Gauss-Newton phase steps that null interfering channels and strengthen desired ones.

The objective is `sum_l weight[l] |h[l]|^2`, in nats, with negative weights on interference. The
*complex gradient* of a set of channels is `(weight * conj(h))^T J`, where J is their
`PhaseJacobian`. Its real part is half the gradient of their terms.
"""

import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

from irslab.physics.link import power_gain
from irslab.physics.network import Network
from irslab.solvers.jacobian import PhaseJacobian, compute_network_vjp

MOMENTUM = 0.85  # Nesterov momentum of the phase steps
NULL_COUNT_THRESHOLD = 64  # above it, the interfering channels are counted before the solve
MIN_DAMPING = 0.03
CURVATURE_DAMPING = 0.7


def compute_network_step(
    network: Network,
    slope: Complex[Tensor, "S N"],
    weight: Float[Tensor, "S R T"],
    null_weight: Float[Tensor, "S R T"],
    reflected: Float[Tensor, "S R T"],
    null_count: int,
    is_free: Bool[Tensor, "S N"] | None = None,
) -> Float[Tensor, "S N"]:
    """Return a `compute_damped_step` over all channels of a network, in radians.

    Args:
        network: Its `direct` part is the effective channel at the current phases.
        slope: The derivative of each reflection coefficient with respect to its phase.
        weight: Each channel's weight in the objective.
        null_weight: The part of `weight` that may enter the least-squares problem. The remainder
            contributes only to the gradient.
        reflected: Each channel's mean reflected power gain at random phases.
        null_count: How many channels enter the least-squares problem: those of highest curvature.
        is_free: The elements that may change; None for all.
    """
    if null_count > NULL_COUNT_THRESHOLD:  # the solve is cubic in it, and far fewer may interfere
        null_count = max(1, min(null_count, int((null_weight < 0).sum((1, 2)).max())))
    curvature, sender_count = (null_weight * reflected).flatten(1), weight.shape[2]
    index = curvature.topk(null_count, largest=False, sorted=False).indices
    null_weight = null_weight.flatten(1).gather(1, index).clamp_max(0)
    channels = network.direct.flatten(1).gather(1, index)
    cascades = network.gather_cascades(index // sender_count, index % sender_count)
    jacobian = PhaseJacobian(cascades, slope)
    total = compute_network_vjp(network, slope, weight * network.direct.conj())
    linear = total - jacobian.compute_vjp((null_weight * channels.conj())[:, None])
    return compute_damped_step(null_weight, channels, jacobian, linear, total, is_free)


def compute_damped_step(
    weight: Float[Tensor, "S Q"],
    channels: Complex[Tensor, "S Q"],
    jacobian: PhaseJacobian,
    linear_gradient: Complex[Tensor, "S N"],
    total_gradient: Complex[Tensor, "S N"],
    is_free: Bool[Tensor, "S N"] | None,
    damping: float = CURVATURE_DAMPING,
) -> Float[Tensor, "S N"]:
    """Return a damped Gauss-Newton ascent step of the phases, in radians.

    Args:
        weight, channels, jacobian: Those of the Q channels to null. Their weights are negative, so
            they form a least-squares problem.
        linear_gradient: The complex gradient of all other channels, whose terms are linearised.
        total_gradient: The complex gradient of all channels.
        is_free: The elements that may change; None for all.
        damping: The factor on the curvature estimate `|total_gradient|`.
    """
    # Gauss-Newton omits the curvature of each element's unit circle: about |total_gradient|.
    scale = (MIN_DAMPING + damping * (power_gain(total_gradient) + 1e-30).sqrt()).rsqrt()
    scale = scale if is_free is None else scale * is_free
    root_weight = weight.neg().clamp_min(1e-36).sqrt()
    matrix = jacobian.scale_columns(scale).to_dense(root_weight)
    step = solve_nulling_step(root_weight * channels, matrix, linear_gradient.real * scale)
    return (step * scale).nan_to_num(0, 0, 0)


def solve_nulling_step(
    channels: Complex[Tensor, "S L"],
    jacobian: Complex[Tensor, "S L N"],
    ascent: Float[Tensor, "S N"],
) -> Float[Tensor, "S N"]:
    """Return the real step d that minimises `|channels + jacobian d|^2 + |d|^2 - 2 ascent . d`.

    To weight a channel, scale it and its row of `jacobian`. The linear system has min(2 L, N)
    unknowns; in float32, keep the squared row norms below about 1e5.
    """
    columns = torch.view_as_real(jacobian.mT.contiguous()).flatten(2)
    # Batched products are several times faster with row vectors, and with contiguous ones, which
    # the real part of a complex tensor is not.
    residual = torch.view_as_real(channels).flatten(1)[:, None]
    ascent = ascent.contiguous()[:, None]
    if columns.shape[2] < columns.shape[1]:
        multipliers = _solve_ridge(columns.mT, residual + ascent.bmm(columns))
        return (ascent - multipliers.bmm(columns.mT))[:, 0]
    return _solve_ridge(columns, ascent - residual.bmm(columns.mT))[:, 0]


def _solve_ridge(factor: Tensor, right: Float[Tensor, "S 1 X"]) -> Float[Tensor, "S 1 X"]:
    """Return `right (I + factor factor^T)^-1`."""
    gram = factor.bmm(factor.mT)
    gram.diagonal(dim1=1, dim2=2).add_(1)
    return torch.cholesky_solve(right.mT, torch.linalg.cholesky_ex(gram).L).mT
