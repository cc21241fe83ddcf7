"""Decoding of the agents' actions: block bids, rate weights and channel weights."""

import math

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.links import SILENT
from irslab.solvers.assignment import solve_assignment
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, SolverState
from irslab.solvers.jacobian import PhaseJacobian
from irslab.solvers.steering import solve_nulling_step

# Centres, then spans: entry a for one of a pair's four channels is the weight 10^(centre + span a).
WEIGHT_DECADES = (0.0, 0.0, 0.5, 0.5), (1.5, 1.5, 2.0, 2.0)
AMPLITUDE_NEPERS = [[decades * math.log(10) / 2 for decades in row] for row in WEIGHT_DECADES]
RATE_SPAN = 2.0  # entry a multiplies a rate's weight by exp(span a)


def compute_tie_breaks(known: D2DChannels, scenario: D2DScenario) -> Float[Tensor, "S M B"]:
    """Return factors near 1 that break ties between equal bids.

    They depend on the phase of a direct channel, and so favour no index and no channel quality.
    """
    if known.tx_cu is not None and scenario.blocks == scenario.num_cus:
        offsets = known.tx_cu.angle()
    else:
        multiples = 97 * torch.arange(1, scenario.blocks + 1, device=known.device)
        offsets = (known.get_tensors()["tx_rx"].angle()[..., None] * multiples).sin()
    return 1 + 1e-5 * offsets.double()


def assign_blocks(
    bids: Float[Tensor, "S M B"], tie_breaks: Float[Tensor, "S M B"], scenario: D2DScenario
) -> Int[Tensor, "S M"]:
    """Return the blocks that maximise the sum of `bid + 1`. A bid of -1 declines a block."""
    values = (bids + 1) * tie_breaks
    if scenario.block_limit == 1:
        return solve_assignment(values)
    if scenario.block_limit == scenario.num_pairs:
        value, block = values.max(-1)
        return block.where(value.bool(), SILENT)
    column = solve_assignment(values.repeat(1, 1, scenario.block_limit))
    return column.where(column == SILENT, column % scenario.blocks)


def decode_rate_weights(entries: Float[Tensor, "S M W"], blocks: Occupancy) -> Float[Tensor, "S L"]:
    """Return a factor on each link's weight. A pair's first entry is its own, its last its CU's."""
    link_entries = torch.cat([blocks.average_by_cu(entries[..., -1], 0.0), entries[..., 0]], 1)
    return (RATE_SPAN * link_entries).exp()


def compute_weighted_step(
    entries: Float[Tensor, "S M 4"],
    channel: EffectiveChannel,
    state: SolverState,
    blocks: Occupancy,
    slope: Complex[Tensor, "S N"],
) -> Float[Tensor, "S N"]:
    """Return a least-squares phase step, in radians, that raises signals and nulls interference.

    Each channel is normalised by its own magnitude, so `entries` alone set its importance.

    Args:
        entries: The action's entry for each of a pair's `Neighbours`: two desired channels, then
            two interfering ones.
        channel: The channels at `state`.
        state: Its powers determine each pair's strongest interferer.
        blocks: The occupancy of `state`.
        slope: The derivative of each reflection coefficient with respect to its phase.
    """
    neighbours, network = blocks.find_neighbours(channel.gain, state.power), channel.build_network()
    centre, span = entries.new_tensor(AMPLITUDE_NEPERS)
    magnitude = neighbours.gather(channel.gain) + neighbours.gather(channel.reflected) + 1e-12
    is_active = neighbours.exists * blocks.is_transmitting[..., None]
    scale = centre.addcmul(span, entries).exp() * magnitude.rsqrt() * is_active
    scale = scale.to(network.direct.dtype)
    scaled = neighbours.gather(network.direct) * scale

    # Pairs on one block share their CU's row of the Jacobian, so their terms are summed first.
    terms = (scaled.conj() * scale)[..., :2]
    cu_terms = terms[:, None, :, 0].bmm(blocks.membership.to(terms.dtype))[
        ..., : blocks.scenario.num_cus
    ]
    desired = PhaseJacobian(network.outbound * network.inbound, slope)
    ascent = desired.compute_vjp(torch.cat([cu_terms, terms[:, None, :, 1]], -1)).real

    cascades = network.gather_cascades(
        neighbours.receiver[..., 2:], neighbours.transmitter[..., 2:]
    )
    interfering = PhaseJacobian(cascades, slope).to_dense(scale[..., 2:]).flatten(1, 2)
    return solve_nulling_step(scaled[..., 2:].flatten(1), interfering, ascent)
