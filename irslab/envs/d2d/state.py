"""The state of the D2D controller."""

from dataclasses import dataclass
from functools import cached_property

from jaxtyping import Float
from torch import Tensor

from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.occupancy import Neighbours, Occupancy
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, Problem, SolverState


@dataclass(frozen=True)
class D2DControllerState:
    """The current decision, and the quantities from which observations are computed.

    Attributes:
        known: The channels that the agents know.
        expected: The solvers' problem for those channels, with their error variance.
        plan: The current blocks, powers, beams and phases.
        blocks: The block occupancy of `plan`.
        view: The effective channels of `plan`, with the `known` channels treated as exact.
        last_gain: `view.gain` of the previous slot.
        tie_breaks: Break ties in the auction of the blocks. None if a solver allocates them.
        slot: The index of the slot in an online episode.
    """

    known: D2DChannels
    expected: Problem
    plan: SolverState
    blocks: Occupancy
    view: EffectiveChannel
    last_gain: Float[Tensor, "S L L"]
    tie_breaks: Float[Tensor, "S M B"] | None
    slot: int = 0

    @property
    def num_cus(self) -> int:
        """The number of CUs, whose links precede the pairs'."""
        return self.expected.scenario.num_cus

    @cached_property
    def rates(self) -> Float[Tensor, "S L"]:
        """Each link's rate on the known channels, in bit/s/Hz."""
        return self.view.compute_rates(self.plan, self.blocks.interference_mask)

    @cached_property
    def neighbours(self) -> Neighbours:
        """Each pair's CU, strongest victim and strongest interferer."""
        return self.blocks.find_neighbours(self.view.gain, self.plan.power)
