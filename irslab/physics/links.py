"""Links as data, and the pieces of their SINRs that the simulator and the solvers share."""

from typing import NamedTuple

import torch
from jaxtyping import Complex, Float, Int, Shaped
from torch import Tensor

from irslab.physics.link import compute_power_ratio, power_gain

SILENT = -1  # the block of a link that does not transmit
NO_ANTENNA = -1  # pads an endpoint that has fewer antennas than the others
MAX_CONDITION = 1e13  # beyond it the noise would be lost in rounding, and a solve be singular
TINY = 1e-150  # replaces zero under a root or a division; its square is still a float64


class Links(NamedTuple):
    """L links, which interfere when they share a resource block.

    An endpoint that is None is positional: a base station's antennas come first and serve the
    first K links, and each further link has the next antenna.

    Attributes:
        block: Each link's resource block, or `SILENT`.
        power: The factor on each link's power gains.
        beams: The precoders of the first K links, on the A antennas of their transmitters. Any
            other link sends on its transmitter's first antenna.
        combined: (A, K) if the positional station receives the first K links with A antennas.
        transmitter: The indices of each link's transmit antennas, as (S, L) or (S, L, A). The
            axis S may have size 1, and `NO_ANTENNA` pads a smaller transmitter.
        receiver: Likewise for its receive antennas. Several antennas are combined by MMSE.
    """

    block: Int[Tensor, "S L"]
    power: Float[Tensor, "S L"]
    beams: Complex[Tensor, "S A K"] | None = None
    combined: tuple[int, int] | None = None
    transmitter: Int[Tensor, "S L *A"] | None = None
    receiver: Int[Tensor, "S L *A"] | None = None


def compute_sinr_from_gains(gain: Float[Tensor, "S L L"], links: Links) -> Float[Tensor, "S L"]:
    """Return each link's SINR, from the gain at each link's receiver (row) of each link."""
    power = links.power * (links.block != SILENT)
    mask = compute_interference_mask(links.block)
    return compute_power_ratio(*compute_received_powers(gain, power, mask))


def compute_block_membership(
    block: Int[Tensor, "S L"], num_blocks: int, dtype: torch.dtype = torch.bool
) -> Shaped[Tensor, "S L B"]:
    """Return whether each link is on each block."""
    return _compare_equal(block[..., None], torch.arange(num_blocks, device=block.device), dtype)


def compute_interference_mask(
    block: Int[Tensor, "S L"], dtype: torch.dtype = torch.bool
) -> Shaped[Tensor, "S L L"]:
    """Return whether link j (column) interferes with link i (row): they share a block."""
    column_block = block.where(block != SILENT, SILENT - 1)
    mask = _compare_equal(block[..., None], column_block[..., None, :], dtype)
    mask.diagonal(dim1=-2, dim2=-1).zero_()
    return mask


def _compare_equal(first: Tensor, second: Tensor, dtype: torch.dtype) -> Tensor:
    """In floats this is three times as fast as a comparison whose result is then converted."""
    if dtype.is_floating_point:
        return (first.to(dtype) - second.to(dtype)).eq_(0)
    return first == second


def compute_received_powers(
    gain: Float[Tensor, "... L L"], power: Float[Tensor, "... L"], interference_mask: Tensor
) -> tuple[Float[Tensor, "... L"], Float[Tensor, "... L"]]:
    """Return the signal power and the interference power at each link's receiver."""
    signal = gain.diagonal(dim1=-2, dim2=-1) * power
    return signal, sum_received_power(gain * interference_mask, power)


def sum_received_power(
    gain: Float[Tensor, "... R L"], power: Float[Tensor, "... L"]
) -> Float[Tensor, "... R"]:
    """Return `gain @ power`: the total power at each receiver."""
    return (power[..., None, :].to(gain.dtype) @ gain.mT)[..., 0, :]


def apply_beams(matrix: Tensor, beams: Tensor | None, combiners: Tensor | None) -> Tensor:
    """Convert a matrix between antennas (S, R, T) to one between positional links (S, L, L)."""
    return apply_antenna_weights(apply_antenna_weights(matrix.mT, beams).mT, combiners)


def apply_antenna_weights(rows: Tensor, weights: Tensor | None) -> Tensor:
    """Replace the first A rows, a station's antennas, by K sums with `weights` (S, A, K)."""
    if weights is None:
        return rows
    station, others = rows.tensor_split([weights.shape[-2]], -2)
    sums = weights.mT * station if weights.shape[-2] == 1 else weights.mT @ station.contiguous()
    return torch.cat([sums, others], -2)


def compute_mmse_combiners(
    channels: Complex[Tensor, "S R T"], links: Links, noise: Float[Tensor, "S K"] | None = None
) -> Complex[Tensor, "S A K"]:
    """Return the unit-norm combiners that maximise the SINRs of the `links.combined` links."""
    assert links.combined is not None
    antenna_count, link_count = links.combined
    loads = compute_interference_mask(links.block)[:, :link_count] * links.power[:, None]
    return compute_max_sinr_directions(channels[:, :antenna_count].mT, loads, noise)


def compute_max_sinr_directions(
    vectors: Complex[Tensor, "S L A"],
    loads: Float[Tensor, "S K L"],
    floor: Float[Tensor, "S K"] | None = None,
) -> Complex[Tensor, "S A K"]:
    """Return the unit w_k that maximise `|h_k . w|^2 / (floor_k + sum_j load_kj |h_j . w|^2)`.

    The solution is `(floor_k I + sum_j load_kj conj(h_j) h_j^T)^-1 conj(h_k)`, computed in float64.
    It is a receiver's MMSE combiner, and also a transmitter's beam of least leakage.

    Args:
        vectors: The channels h, whose first K belong to the K results.
        floor: The noise powers; None is 1.
    """
    (link_count, _), antenna_count = loads.shape[1:], vectors.shape[-1]
    if antenna_count == 1:
        return vectors.new_ones(len(vectors), 1, link_count)
    precise, loads = vectors.to(torch.complex128), loads.double()
    loads = loads if floor is None else loads / floor[..., None].double().clamp_min(TINY)
    outer = torch.view_as_real(precise.conj()[..., None] * precise[..., None, :]).flatten(2)
    gram = torch.view_as_complex((loads @ outer).unflatten(-1, (antenna_count, antenna_count, 2)))
    desired = precise[:, :link_count].conj() + TINY**0.5  # a zero channel still gets a direction
    solution = torch.linalg.solve_ex(add_identity(gram), desired[..., None]).result[..., 0]
    return (solution * power_gain(solution).sum(-1, keepdim=True).rsqrt()).to(vectors.dtype).mT


def add_identity(gram: Complex[Tensor, "... L L"]) -> Complex[Tensor, "... L L"]:
    """Return `I + gram`. I is scaled up where the condition number would exceed `MAX_CONDITION`."""
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
    ridge = (diagonal.real.sum(-1, keepdim=True).detach() / MAX_CONDITION).clamp_min(1)
    return gram.diagonal_scatter(diagonal + ridge, dim1=-2, dim2=-1)
