"""Channels from each transmit antenna to each receive antenna, with a surface between them."""

from dataclasses import dataclass
from typing import Protocol

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor

from irslab.physics.arrays import Arrays
from irslab.physics.link import power_gain
from irslab.physics.surface_model import SurfaceResponse


class Channel(Protocol):
    """What `compute_sinr` needs of a channel, in units where the receiver noise power is 1."""

    def compute_effective(self, response: SurfaceResponse | None) -> Complex[Tensor, "S *F R T"]:
        """Return the end-to-end channels, or with None the direct ones. Flat ones have no F."""

    def compute_surface_output(self, response: SurfaceResponse) -> Complex[Tensor, "S *F R N"]:
        """Return the channels from the surface's inputs to the receive antennas."""


@dataclass(frozen=True)
class Network(Arrays):
    """A `Channel` as its factors: `H = direct + outbound @ Theta @ inbound^T`.

    Theta is the surface's scattering matrix. For a diagonal Theta, `outbound[r, n] * inbound[t, n]`
    is the *cascade* of element n. With fading by block, all three tensors have the axis F, whose
    size is the number of blocks, or 1 for a factor that is flat.
    """

    direct: Complex[Tensor, "S *F R T"]
    outbound: Complex[Tensor, "S *F R N"]
    inbound: Complex[Tensor, "S *F T N"]

    def compute_effective(self, response: SurfaceResponse | None) -> Complex[Tensor, "S *F R T"]:
        if response is None:
            return self.direct
        if response.group_size == 1 and self.direct.ndim == 3:
            return self.apply_reflection(response.scattering.flatten(1))
        return self.direct + self.compute_surface_output(response) @ self.inbound.mT

    def compute_surface_output(self, response: SurfaceResponse) -> Complex[Tensor, "S *F R N"]:
        groups = self.outbound.unflatten(-1, response.scattering.shape[1:3])
        return torch.einsum("s...gi,sgij->s...gj", groups, response.scattering).flatten(-2)

    def apply_reflection(
        self, reflection: Complex[Tensor, "... N"] | None
    ) -> Complex[Tensor, "... R T"]:
        """Return `compute_effective` for the diagonal `Theta = diag(reflection)`: a fast path."""
        if reflection is None:
            return self.direct
        if self.inbound.shape[1] < self.outbound.shape[1]:  # scaling the smaller hop is faster
            return self.direct + ((reflection[..., None, :] * self.inbound) @ self.outbound.mT).mT
        return self.direct + (reflection[..., None, :] * self.outbound) @ self.inbound.mT

    def compute_mean_reflected(self) -> Float[Tensor, "S R T"]:
        """Return the power gain through the surface alone, averaged over uniform phases."""
        outbound, inbound = (power_gain(hop).contiguous() for hop in (self.outbound, self.inbound))
        return outbound @ inbound.mT

    def compute_max_reflected(self) -> Float[Tensor, "S R T"]:
        """Return the largest amplitude that a passive diagonal surface can add to each channel."""
        return self.outbound.abs() @ self.inbound.abs().mT

    def gather_cascades(
        self, receiver: Int[Tensor, "S *L"], transmitter: Int[Tensor, "S *L"]
    ) -> Complex[Tensor, "S *L N"]:
        """Return the cascades between the antennas with these indices."""
        return _gather_rows(self.outbound, receiver).mul_(_gather_rows(self.inbound, transmitter))

    def compute_element_cascades(self, element: int) -> Complex[Tensor, "S R T"]:
        """Return the cascades of the element with this index."""
        return self.outbound[..., :, None, element] * self.inbound[..., None, :, element]

    def sum_cascades(self, weights: Complex[Tensor, "S R T"]) -> Complex[Tensor, "S N"]:
        """Return the weighted sum of all cascades, without building the (S, R, T, N) tensor."""
        return ((weights @ self.inbound) * self.outbound).sum(-2)


def _gather_rows(
    matrix: Complex[Tensor, "S U N"], index: Int[Tensor, "S *L"]
) -> Complex[Tensor, "S *L N"]:
    draw_count, row_count, element_count = matrix.shape
    offset = torch.arange(0, draw_count * row_count, row_count, device=index.device)
    flat_index = (offset.view(-1, *[1] * (index.ndim - 1)) + index).flatten()
    return matrix.flatten(0, 1).index_select(0, flat_index).view(*index.shape, element_count)
