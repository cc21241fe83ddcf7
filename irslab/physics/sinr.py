"""From a channel, a surface's response and links to each link's SINR."""

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor
from torch.nn.functional import one_hot

from irslab.physics.link import power_gain
from irslab.physics.links import (
    NO_ANTENNA,
    SILENT,
    Links,
    add_identity,
    apply_beams,
    compute_interference_mask,
    compute_mmse_combiners,
    compute_sinr_from_gains,
)
from irslab.physics.network import Channel
from irslab.physics.surface_model import SurfaceResponse


def compute_sinr(
    channel: Channel, response: SurfaceResponse | None, links: Links
) -> Float[Tensor, "S L"]:
    """Return each link's linear SINR behind an MMSE receiver; 0 for a silent link.

    With `g_lj` the vector that link j's signal has at link l's receive antennas on l's block, and
    `V_l` the channel from the surface's inputs to those antennas,
    `sinr_l = g_ll^H (I + sum_j g_lj g_lj^H + noise_power V_l V_l^H)^-1 g_ll`. The sum is over the
    other links on the block (Tse and Viswanath, Fundamentals of Wireless Communication, 8.3.3).

    Args:
        channel: In units where the receiver noise power is 1.
        response: None without a surface.
    """
    effective = channel.compute_effective(response)
    noise_channel = None
    if response is not None and response.noise_power:
        noise_channel = response.noise_power**0.5 * channel.compute_surface_output(response)
    is_positional = links.transmitter is None and links.receiver is None
    if is_positional and effective.ndim == 3 and noise_channel is None:
        return _compute_positional_sinr(effective, links)
    return compute_general_sinr(effective, noise_channel, links)


def _compute_positional_sinr(
    effective: Complex[Tensor, "S R T"], links: Links
) -> Float[Tensor, "S L"]:
    """The fast path for flat fading, positional endpoints and a noiseless surface."""
    combiners = None if links.combined is None else compute_mmse_combiners(effective, links)
    gain = power_gain(apply_beams(effective, links.beams, combiners))
    return compute_sinr_from_gains(gain, links)


def compute_general_sinr(
    effective: Complex[Tensor, "S *F R T"],
    noise_channel: Complex[Tensor, "S *F R N"] | None,
    links: Links,
) -> Float[Tensor, "S L"]:
    """Return the SINRs of `compute_sinr` for any endpoints and blocks.

    Args:
        noise_channel: From N unit-power noise sources in the surface to the receive antennas.
    """
    station_shape = None if links.beams is None else links.beams.shape[1:]
    transmitter = _resolve_antennas(links.transmitter, station_shape, links.block)
    receiver = _resolve_antennas(links.receiver, links.combined, links.block)
    precoder = _build_precoder(links, transmitter, effective)
    streams = _gather_receiver_rows(effective, receiver, links.block) @ precoder[:, None]

    power = links.power * (links.block != SILENT)
    loads = compute_interference_mask(links.block) * power[:, None]
    covariance = (streams * loads[:, :, None]) @ streams.mH
    if noise_channel is not None:
        noise = _gather_receiver_rows(noise_channel, receiver, links.block)
        covariance = covariance + noise @ noise.mH
    signal = streams.diagonal(dim1=1, dim2=3).mT[..., None]
    whitened = torch.linalg.solve_ex(add_identity(covariance), signal).result
    return power * (signal.mH @ whitened).real[..., 0, 0]


def _resolve_antennas(
    antennas: Tensor | None, station_shape: tuple[int, ...] | None, block: Int[Tensor, "S L"]
) -> Int[Tensor, "S L A"]:
    """Return the antenna indices of one end of each link, also where that end is positional."""
    if antennas is None:
        antenna_count, station_links = station_shape or (1, 1)
        link = torch.arange(block.shape[1], device=block.device)[:, None]
        offset = torch.arange(antenna_count, device=block.device)
        single = (link - station_links + antenna_count).where(offset == 0, NO_ANTENNA)
        antennas = offset.where(link < station_links, single)[None]
    return antennas.reshape(len(antennas), block.shape[1], -1).expand(*block.shape, -1)


def _build_precoder(
    links: Links, transmitter: Int[Tensor, "S L A"], effective: Tensor
) -> Complex[Tensor, "S T L"]:
    """Return each link's weights on all transmit antennas, without its power."""
    weights = effective.new_zeros(transmitter.shape)
    weights[..., 0] = 1
    if links.beams is not None:
        weights = torch.cat([links.beams.mT, weights[:, links.beams.shape[2] :]], 1)
    selection = one_hot(transmitter - NO_ANTENNA, effective.shape[-1] + 1)[..., 1:]
    return (weights[..., None] * selection).sum(2).mT


def _gather_receiver_rows(
    matrix: Complex[Tensor, "S *F R X"], receiver: Int[Tensor, "S L A"], block: Int[Tensor, "S L"]
) -> Complex[Tensor, "S L A X"]:
    """Return the rows of each link's receive antennas on its block; zeros for `NO_ANTENNA`."""
    matrix = matrix if matrix.ndim == 4 else matrix[:, None]
    draw = torch.arange(len(block), device=block.device)[:, None, None]
    fading_block = block.clamp_min(0) * (matrix.shape[1] > 1)
    return matrix[draw, fading_block[..., None], receiver] * (receiver != NO_ANTENNA)[..., None]
