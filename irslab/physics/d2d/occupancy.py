"""A block assignment, in the forms that rates, rewards and observations need."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.links import SILENT, compute_block_membership, compute_interference_mask


@dataclass(frozen=True)
class Occupancy:
    """Views of a block assignment, each computed on first use.

    Attributes:
        link_block: The block of each of the K CUs and then of each of the M pairs, or `SILENT`.
    """

    link_block: Int[Tensor, "S L"]
    scenario: D2DScenario

    @cached_property
    def block(self) -> Int[Tensor, "S M"]:
        """The block of each pair, or `SILENT`."""
        return self.link_block[:, self.scenario.num_cus :]

    @cached_property
    def is_transmitting(self) -> Bool[Tensor, "S M"]:
        """Whether each pair transmits."""
        return self.block != SILENT

    @cached_property
    def has_cu(self) -> Bool[Tensor, "S M"]:
        """Whether each pair transmits on the block of a CU."""
        num_cus = self.scenario.num_cus
        if self.scenario.blocks == num_cus:
            return self.is_transmitting
        return self.is_transmitting & (self.block < num_cus)

    @cached_property
    def cu(self) -> Int[Tensor, "S M"]:
        """The CU on each pair's block, or 0 where there is none."""
        return self.block * self.has_cu

    @cached_property
    def interference_mask(self) -> Float[Tensor, "S L L"]:
        """1 where link j (column) interferes with link i (row), and 0 elsewhere."""
        return compute_interference_mask(self.link_block, torch.float32)

    @cached_property
    def membership(self) -> Float[Tensor, "S M B"]:
        """1 where a pair is on a block, and 0 elsewhere."""
        return compute_block_membership(self.block, self.scenario.blocks, torch.float32)

    @cached_property
    def load(self) -> Float[Tensor, "S B"]:
        """The number of pairs on each block."""
        return self.membership.sum(1)

    @cached_property
    def _one_to_one_neighbours(self) -> Neighbours:
        """The neighbours under one-to-one reuse: a pair's CU is its victim and its interferer."""
        return Neighbours.from_indices(self, self.cu, self.cu, self.has_cu)

    def find_neighbours(
        self, gain: Float[Tensor, "S L L"], power: Float[Tensor, "S L"]
    ) -> Neighbours:
        """Return the neighbours, with each pair's strongest victim and interferer.

        Args:
            gain: The power gain to each link's receiver (row) from each transmitter (column).
            power: The transmit power of each link.
        """
        if self.scenario.block_limit == 1:
            return self._one_to_one_neighbours
        num_cus = self.scenario.num_cus
        cross_gain = gain.clamp_min(1e-20).mul_(self.interference_mask)
        victim_gain, victim = cross_gain[..., num_cus:].max(1)
        interferer = (cross_gain[:, num_cus:] * (power[:, None] + 1e-12)).max(-1).indices
        return Neighbours.from_indices(self, victim, interferer, victim_gain.bool())

    def gather_cu_values(self, values: Tensor, fill_value: float = 0) -> Tensor:
        """Return for each pair the value of the CU on its block, or `fill_value` if there is none.

        Args:
            values: Shape (S, K) or (S, L). The first K columns are those of the CUs.
        """
        if not self.scenario.num_cus:
            return values.new_full(self.block.shape, fill_value)
        cu_values = values.gather(1, self.cu)
        return cu_values.where(self.has_cu, fill_value) if fill_value else cu_values * self.has_cu

    def average_by_cu(
        self, values: Float[Tensor, "S M"], fill_value: float
    ) -> Float[Tensor, "S K"]:
        """Return the mean value of the pairs on each CU's block, or `fill_value` if it has none."""
        mean = (values[..., None] * self.membership).sum(1) / self.load.clamp_min(1)
        return mean.where(self.load.bool(), fill_value)[:, : self.scenario.num_cus]

    def split_by_pair(
        self, cu: Float[Tensor, "S K"], d2d: Float[Tensor, "S M"]
    ) -> Float[Tensor, "S M"]:
        """Return each pair's part of the sum of the `cu` and `d2d` terms.

        A pair gets its `d2d` term. A CU's term is divided equally among the pairs on its block, or
        among all pairs if its block has none.
        """
        cu_part = self.gather_cu_values(cu)
        if self.scenario.block_limit > 1:
            cu_part = cu_part / self.load.gather(1, self.cu).clamp_min(1)
        remainder = cu.sum(-1, keepdim=True) - cu_part.sum(-1, keepdim=True)
        return (d2d + cu_part).add(remainder, alpha=1 / d2d.shape[1])


@dataclass(frozen=True)
class Neighbours:
    """The four channels that matter most to each pair, as entries of a matrix between links.

    They are the desired channels of its CU and of itself, the channel to its strongest victim, and
    that from its strongest interferer. A silent pair has its desired channel, and the first CU's
    transmitter as its interferer.

    Attributes:
        receiver: The row of each channel.
        transmitter: Its column.
        exists: 1 for the channels that the pair has, and 0 for the others.
        flat_index: The index of each channel in the flattened matrix.
    """

    receiver: Int[Tensor, "S M 4"]
    transmitter: Int[Tensor, "S M 4"]
    exists: Float[Tensor, "S M 4"]
    flat_index: Int[Tensor, "S M4"]

    @classmethod
    def from_indices(
        cls, occupancy: Occupancy, victim: Tensor, interferer: Tensor, shares_block: Tensor
    ) -> Neighbours:
        """Return the neighbours from link indices (S, M), which are valid where `shares_block`."""
        num_cus, num_links = occupancy.scenario.num_cus, occupancy.link_block.shape[1]
        cu = occupancy.cu
        pair = torch.arange(num_cus, num_links, device=cu.device).expand_as(cu)
        has_interferer = shares_block | ~occupancy.is_transmitting if num_cus else shares_block
        masks = occupancy.has_cu, torch.ones_like(shares_block), shares_block, has_interferer
        receiver, transmitter, exists = (
            torch.stack(columns, -1)
            for columns in ((cu, pair, victim, pair), (cu, pair, pair, interferer), masks)
        )
        flat_index = transmitter.add(receiver, alpha=num_links).flatten(1)
        return cls(receiver, transmitter, exists.float(), flat_index)

    def gather(self, matrix: Float[Tensor, "S L L"]) -> Float[Tensor, "S M 4"]:
        """Return each pair's four entries of `matrix`, whose rows are the receivers."""
        return matrix.flatten(1).gather(1, self.flat_index).view(self.exists.shape)
