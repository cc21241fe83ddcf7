"""A D2D decision, its links, and the rates that are served.

The links are the K CUs' and then the M pairs'. CU k has block k.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Bool, Complex, Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.link import is_rate_sufficient
from irslab.physics.links import SILENT, Links
from irslab.physics.online.queues import Packets
from irslab.physics.system import Decision


@dataclass(frozen=True)
class D2DDecision(Decision):
    """The phases, each pair's block, and all powers in watts.

    Attributes:
        block: -1 for a silent pair.
        beamformer: On a downlink with several antennas, a unit-norm beam for each CU's block.
    """

    block: Int[Tensor, "S M"]
    cu_power_w: Float[Tensor, "S K"]
    d2d_power_w: Float[Tensor, "S M"]
    beamformer: Complex[Tensor, "S K A"] | None = None

    @classmethod
    def from_links(
        cls, phases_rad: Tensor | None, links: Links, scenario: D2DScenario
    ) -> D2DDecision:
        """Return the decision of `links`, in float64."""
        cus, beamformer = scenario.num_cus, None
        cu_share, d2d_share = links.power.double().tensor_split([cus], 1)
        if scenario.has_beams and links.beams is not None:
            beams = links.beams.mT.to(torch.complex128)
            beamformer = beams / torch.linalg.vector_norm(beams, dim=-1, keepdim=True)
        return cls(
            phases_rad if scenario.num_elements else None,
            links.block[:, cus:],
            cu_share * scenario.cu_power_w,
            d2d_share * scenario.d2d_power_w * (links.block[:, cus:] != SILENT),
            beamformer,
        )

    def build_links(self, scenario: D2DScenario) -> Links:
        """Return the links, whose powers are shares of their limits."""
        shares = self.cu_power_w / scenario.cu_power_w, self.d2d_power_w / scenario.d2d_power_w
        beams = None if self.beamformer is None else self.beamformer.mT
        return build_d2d_links(self.block, *shares, scenario, beams)


def build_d2d_links(
    block: Int[Tensor, "S M"],
    cu_share: Float[Tensor, "S K"],
    d2d_share: Float[Tensor, "S M"],
    scenario: D2DScenario,
    beams: Complex[Tensor, "S A K"] | None = None,
) -> Links:
    """Return the links of these blocks, and of powers that are shares of their limits."""
    cus = scenario.num_cus
    cu_blocks = torch.arange(cus, device=block.device).expand(len(block), -1)
    links = Links(torch.cat([cu_blocks, block], 1), torch.cat([cu_share, d2d_share], 1))
    if not cus:
        return links
    if scenario.link == "uplink":
        return links._replace(combined=(scenario.num_antennas, cus))
    return links._replace(beams=torch.ones_like(cu_share[:, None]) if beams is None else beams)


class Rates(NamedTuple):
    """The rate of each CU and each pair, in bit/s/Hz."""

    cu: Float[Tensor, "S K"]
    d2d: Float[Tensor, "S M"]

    def total(self) -> Float[Tensor, " S"]:
        return self.cu.sum(-1) + self.d2d.sum(-1)


def compute_served_rates(
    rates: Rates, cu_holds: Tensor, d2d_holds: Tensor, blocks: Occupancy
) -> Rates:
    """Return a CU's rate if its minimum holds, and a pair's if its own and its CU's hold; else 0.

    `cu_holds` and `d2d_holds` may also be probabilities, which gives the expected served rates.
    """
    return Rates(
        rates.cu * cu_holds, rates.d2d * (d2d_holds * blocks.gather_cu_values(cu_holds, True))
    )


def apply_weights(rates: Rates, scenario: D2DScenario) -> Rates:
    """Return `rates` times the scenario's `cu_weights` and `pair_weights`."""
    if scenario.weights is None:
        return rates
    cu, d2d = rates.d2d.new_tensor(scenario.weights).tensor_split([scenario.num_cus])
    return Rates(rates.cu * cu, rates.d2d * d2d)


class D2DOutcome(NamedTuple):
    """The `Outcome` of a D2D decision. Scores and parts apply the scenario's weights.

    Attributes:
        achieved: The unweighted rates; `served` has those whose minimum rates hold.
        packets: With packet traffic, the slot's counts. A pair's part is then minus its losses.
    """

    achieved: Rates
    served: Rates
    occupancy: Occupancy
    cu_holds: Bool[Tensor, "S K"]
    d2d_holds: Bool[Tensor, "S M"]
    packets: Packets | None = None

    @classmethod
    def from_rates(cls, rates: Float[Tensor, "S L"], occupancy: Occupancy) -> D2DOutcome:
        scenario = occupancy.scenario
        achieved = Rates(*rates.tensor_split([scenario.num_cus], 1))
        holds = (
            is_rate_sufficient(achieved.cu, scenario.cu_min_rate),
            is_rate_sufficient(achieved.d2d, scenario.d2d_min_rate),
        )
        return cls(achieved, compute_served_rates(achieved, *holds, occupancy), occupancy, *holds)

    @property
    def scenario(self) -> D2DScenario:
        return self.occupancy.scenario

    @property
    def block(self) -> Int[Tensor, "S M"]:
        return self.occupancy.block

    def scores(self) -> dict[str, Tensor]:
        return {
            "sum_se": apply_weights(self.achieved, self.scenario).total(),
            "served_se": apply_weights(self.served, self.scenario).total(),
        }

    def parts(self) -> Float[Tensor, "S M"]:
        if self.packets is not None:
            lost, weights = self.packets.lost, self.scenario.queue_weights
            return -lost if weights is None else -lost * lost.new_tensor(weights)
        return self.occupancy.split_by_pair(*apply_weights(self.served, self.scenario))
