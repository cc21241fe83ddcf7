"""The Jacobian of effective channels with respect to the phases of the surface.

Channel l is `h[l] = direct[l] + sum_n cascade[l, n] * reflection(phase[n])`, so

    J[l, n] = dh[l] / dphase[n] = cascade[l, n] * slope[n],

where `slope[n]` is the derivative of element n's reflection coefficient, per radian. For real
weights w, the gradient of `sum_l w[l] |h[l]|^2` is `2 Re((w * conj(h))^T J)`.
"""

from typing import NamedTuple

from jaxtyping import Complex
from torch import Tensor

from irslab.physics.network import Network


class PhaseJacobian(NamedTuple):
    """`J[l, n] = cascades[l, n] * slope[n]`, stored as its two factors."""

    cascades: Complex[Tensor, "S *L N"]
    slope: Complex[Tensor, "S N"]

    def compute_vjp(self, row_vector: Complex[Tensor, "S 1 L"]) -> Complex[Tensor, "S N"]:
        """Return the vector-Jacobian product `row_vector @ J`. L must be a single axis."""
        return row_vector.bmm(self.cascades)[:, 0] * self.slope

    def scale_columns(self, scale: Tensor) -> PhaseJacobian:
        """Return `J diag(scale)`, for a `scale` of shape (S, N)."""
        return PhaseJacobian(self.cascades, self.slope * scale)

    def to_dense(self, row_scale: Tensor) -> Complex[Tensor, "S *L N"]:
        """Return the entries of `diag(row_scale) J`, for a `row_scale` of shape (S, *L)."""
        draw_count, element_count = self.slope.shape
        slope = self.slope.view(draw_count, *[1] * (self.cascades.ndim - 2), element_count)
        return (self.cascades * slope).mul_(row_scale[..., None])


def compute_network_vjp(
    network: Network, slope: Complex[Tensor, "S N"], vector: Complex[Tensor, "S R T"]
) -> Complex[Tensor, "S N"]:
    """Return the vector-Jacobian product over all R x T channels of `network`.

    This fast path equals `PhaseJacobian.compute_vjp`, but never stores the R x T x N cascades.
    """
    return network.sum_cascades(vector) * slope
