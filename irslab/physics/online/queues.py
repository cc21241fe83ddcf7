"""Packets with deadlines. Each transmitter has one first-in, first-out queue."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.special import ndtri, pdtr
from torch import Tensor
from torch.nn.functional import pad

from irslab.config.online import Traffic
from irslab.physics.arrays import Arrays


class Packets(NamedTuple):
    """One slot's counts for each queue. `delay_slots` sums the delays of the delivered packets."""

    arrived: Float[Tensor, "S Q"]
    delivered: Float[Tensor, "S Q"]
    lost: Float[Tensor, "S Q"]
    delay_slots: Float[Tensor, "S Q"]


@dataclass(frozen=True)
class Queues(Arrays):
    """The Q queues at the start of a slot, with a deadline of D slots.

    Attributes:
        packets: Entry d counts the packets with d + 1 slots left, including this one.
        sent: The fraction of the oldest packet that has been sent.
    """

    packets: Float[Tensor, "S Q D"]
    sent: Float[Tensor, "S Q"]

    @classmethod
    def from_arrivals(cls, arrivals: Float[Tensor, "S Q A"], traffic: Traffic) -> Queues:
        """Return queues that hold the `arrivals` of the last A slots, oldest first."""
        packets = pad(arrivals, (traffic.deadline_slots - arrivals.shape[-1], 0))
        return cls(packets, 0 * arrivals[..., 0])

    @cached_property
    def due(self) -> Float[Tensor, "S Q D"]:
        """The data to send within each number of slots so that none is lost, in packets."""
        return (self.packets.cumsum(-1) - self.sent[..., None]).clamp_min(0)

    @property
    def backlog(self) -> Float[Tensor, "S Q"]:
        """The data left to send, in packets."""
        return self.due[..., -1]

    @cached_property
    def is_waiting(self) -> Bool[Tensor, "S Q"]:
        """Whether each queue has data to send."""
        return self.backlog > 0

    @cached_property
    def slots_left(self) -> Float[Tensor, "S Q"]:
        """The slots until the oldest packet's deadline. It is D + 1 for an empty queue."""
        return 1 + (self.due == 0).sum(-1).to(self.sent)

    def advance(self, sent: Tensor, arrivals: Tensor) -> tuple[Queues, Packets]:
        """Return the next slot's queues and this slot's counts.

        The part of an expired packet that was already sent is discarded.

        Args:
            sent: The data (S, Q) that this slot carries, in packets.
            arrivals: The packets (S, Q) that arrive for the next slot.
        """
        total_sent, cumulative = self.sent + sent.detach().to(self.sent), self.packets.cumsum(-1)
        cumulative_delivered = cumulative.minimum(total_sent.floor()[..., None])
        delivered = cumulative_delivered.diff(prepend=0 * cumulative[..., :1])
        remaining = self.packets - delivered
        keeps_partial = (remaining[..., 0] == 0) & (remaining.sum(-1) > 0)
        ages = torch.arange(remaining.shape[-1], 0, -1, device=remaining.device)
        counts = Packets(
            arrived=self.packets[..., -1],
            delivered=cumulative_delivered[..., -1],
            lost=remaining[..., 0],
            delay_slots=(delivered * ages).sum(-1),
        )
        packets = torch.cat([remaining[..., 1:], arrivals[..., None]], -1)
        return Queues(packets, total_sent.frac() * keeps_partial), counts


class PacketTotals(NamedTuple):
    """Counts for each queue, since counting began, in float64.

    Attributes:
        offered: The packets whose deadline has not passed, by slots left as in `Queues`, whether
            or not they have been delivered.
        arrived: Those that had arrived when counting began, and those of each slot since.
        due: Those whose deadline has passed since.
        delivered: Those that have been delivered since.
        delay_slots: The sum of their delays.
    """

    offered: Float[Tensor, "S Q D"]
    arrived: Float[Tensor, "S Q"]
    due: Float[Tensor, "S Q"]
    lost: Float[Tensor, "S Q"]
    delivered: Float[Tensor, "S Q"]
    delay_slots: Float[Tensor, "S Q"]

    @classmethod
    def from_offered(cls, offered: Float[Tensor, "S Q D"]) -> PacketTotals:
        """Return totals that begin to count in the present slot."""
        arrived = offered[..., :-1].sum(-1).double()
        return cls(offered, arrived, *[0 * arrived] * 4)

    def add_slot(self, packets: Packets, next_arrivals: Float[Tensor, "S Q"]) -> PacketTotals:
        """Return the totals after a slot with the counts `packets`."""
        return PacketTotals(
            torch.cat([self.offered[..., 1:], next_arrivals[..., None]], -1),
            self.arrived + packets.arrived,
            self.due + self.offered[..., 0],
            self.lost + packets.lost,
            self.delivered + packets.delivered,
            self.delay_slots + packets.delay_slots,
        )


def compute_arrivals(normals: Float[Tensor, "S Q"], traffic: Traffic) -> Float[Tensor, "S Q"]:
    """Return Poisson counts from unit normals, by inverse transform sampling.

    For equal `normals`, the count does not decrease with `traffic.packets_per_slot`.
    """
    thresholds = normals.new_tensor(_compute_poisson_thresholds(traffic.packets_per_slot))
    return torch.bucketize(normals.contiguous(), thresholds).to(normals)


@cache
def _compute_poisson_thresholds(mean: float) -> np.ndarray:
    return ndtri(pdtr(np.arange(round(20 + 2 * mean)), mean))
