"""The channel arrays of a D2D cell, and their `Network`."""

from dataclasses import dataclass

import torch
from jaxtyping import Complex
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.errors import IrslabError
from irslab.physics.arrays import Arrays
from irslab.physics.network import Network


@dataclass(frozen=True)
class D2DChannels(Arrays):
    """Complex amplitudes, path loss included. An array that the scenario does not need is None.

    With one antenna, `bs_irs`, `bs_cu` and `bs_rx` have no axis A. The uplink takes `bs_irs`,
    `irs_cu` and `bs_cu` in reverse, with no conjugate. The diagonal of `tx_other_rx` is ignored.
    """

    bs_irs: Complex[Tensor, "S N *A"] | None = None
    irs_cu: Complex[Tensor, "S K N"] | None = None
    bs_cu: Complex[Tensor, "S K *A"] | None = None
    tx_irs: Complex[Tensor, "S M N"] | None = None
    irs_rx: Complex[Tensor, "S M N"] | None = None
    tx_rx: Complex[Tensor, "S M"] | None = None
    tx_cu: Complex[Tensor, "S M K"] | None = None
    bs_rx: Complex[Tensor, "S M *A"] | None = None
    tx_other_rx: Complex[Tensor, "S M M"] | None = None
    tx_bs: Complex[Tensor, "S M A"] | None = None
    cu_rx: Complex[Tensor, "S K M"] | None = None


def build_d2d_network(channels: D2DChannels, scenario: D2DScenario) -> Network:
    """Return the network, scaled so that a power gain is the SNR at the power limit.

    On the downlink the transmitters are the station's antennas and then the pairs, and the
    receivers the CUs and then the pairs. On the uplink the station and the CUs are swapped. A cell
    with no CUs has no station.
    """
    tensors, needed = channels.get_tensors(), scenario.needed_arrays
    for name in needed.keys() - tensors.keys():
        raise IrslabError(f"the channels have no {name}, which this scenario needs")
    size = {axis: getattr(scenario, setting) for axis, setting in scenario.sizes.items()}
    size["A"] *= scenario.num_cus > 0

    def get_array(name: str) -> Tensor:
        """Return the array with all its axes, or zeros if the scenario does not need it."""
        shape = len(channels), *(size[axis] for axis in scenario.arrays[name].axes)
        return tensors[name].reshape(shape) if name in needed else tensors["tx_rx"].new_zeros(shape)

    pairs = torch.diag_embed(tensors["tx_rx"])
    if "tx_other_rx" in needed:
        pairs = get_array("tx_other_rx").mT.diagonal_scatter(tensors["tx_rx"], dim1=1, dim2=2)
    if scenario.link == "downlink":
        cellular, to_pairs, from_pairs = (
            get_array("bs_cu"),
            get_array("bs_rx"),
            get_array("tx_cu").mT,
        )
        inbound, outbound = get_array("bs_irs").mT, get_array("irs_cu")
    else:
        cellular, to_pairs, from_pairs = (
            get_array("bs_cu").mT,
            get_array("cu_rx").mT,
            get_array("tx_bs").mT,
        )
        inbound, outbound = get_array("irs_cu"), get_array("bs_irs").mT
    cu_scale = (scenario.cu_power_w / scenario.noise_w) ** 0.5
    pair_scale = (scenario.d2d_power_w / scenario.noise_w) ** 0.5
    columns = (
        torch.cat([cellular, to_pairs], 1) * cu_scale,
        torch.cat([from_pairs, pairs], 1) * pair_scale,
    )
    return Network(
        torch.cat(columns, 2),
        torch.cat([outbound, get_array("irs_rx")], 1),
        torch.cat([inbound * cu_scale, get_array("tx_irs") * pair_scale], 1),
    )
