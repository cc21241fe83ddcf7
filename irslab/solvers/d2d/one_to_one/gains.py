"""The channels of one-to-one reuse, by role."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from irslab.physics.arrays import Arrays
from irslab.physics.link import compute_power_ratio, compute_rate

type MatchLinks = tuple[Tensor, Tensor, Tensor, Tensor]
"""A value for the desired channels `bs_cu` and `tx_rx`, and their interferers `tx_cu`, `bs_rx`."""


@dataclass(frozen=True)
class Gains(Arrays):
    """A value for each channel, with slices named after the channel arrays.

    Rows are receivers: the CUs, then the pairs. Columns are senders: the station, then the pairs.
    """

    matrix: Tensor  # (S, K + M, 1 + M)

    @property
    def num_cus(self) -> int:
        return self.matrix.shape[1] - self.matrix.shape[2] + 1

    @cached_property
    def bs_cu(self) -> Tensor:
        return self.matrix[:, : self.num_cus, 0]

    @cached_property
    def bs_rx(self) -> Tensor:
        return self.matrix[:, self.num_cus :, 0]

    @cached_property
    def tx_cu(self) -> Tensor:
        return self.matrix[:, : self.num_cus, 1:].mT

    @cached_property
    def tx_rx(self) -> Tensor:
        return self.matrix[:, self.num_cus :, 1:].diagonal(dim1=1, dim2=2)

    def get_all_matches(self) -> MatchLinks:
        """Return the links of each pair with each CU. They broadcast to (S, M, K)."""
        bs_cu, tx_cu = self.bs_cu[:, None].contiguous(), self.tx_cu.contiguous()
        return bs_cu, self.tx_rx[..., None], tx_cu, self.bs_rx[..., None]

    def gather_matches(self, block: Int[Tensor, "S M"]) -> MatchLinks:
        """Return the links, each (S, M), of the pairs on `block`. Silent pairs get block 0's."""
        cu = block.clamp_min(0)
        tx_cu = self.tx_cu.gather(2, cu[..., None])[..., 0]
        return self.bs_cu.gather(1, cu), self.tx_rx, tx_cu, self.bs_rx


def compute_full_power_rate(bs_cu: Tensor, tx_rx: Tensor, tx_cu: Tensor, bs_rx: Tensor) -> Tensor:
    """Return a match's sum rate at full power, in bit/s/Hz, from its four SNRs."""
    cu_rate = compute_rate(compute_power_ratio(bs_cu, tx_cu))
    return cu_rate + compute_rate(compute_power_ratio(tx_rx, bs_rx))


def build_signal_mask(like: Tensor) -> Bool[Tensor, "1 R T"]:
    """Return True for the desired channels of a `Gains` matrix, and False for interfering ones."""
    mask = Gains(torch.zeros_like(like[:1], dtype=torch.bool))
    mask.bs_cu[:] = mask.tx_rx[:] = True
    return mask.matrix
