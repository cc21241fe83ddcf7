"""The completion of given phases to a decision: blocks, powers and beams, in float64."""

from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.solvers.d2d.selection import select_strategy
from irslab.solvers.network_estimate import NetworkEstimate


def decide(
    channels: D2DChannels, phases_rad: Float[Tensor, "S N"] | None, scenario: D2DScenario
) -> D2DDecision:
    """Return the best decision at the nearest phases that the surface supports.

    It is exact for one-to-one reuse, and otherwise the result of a search.

    Args:
        channels: The known channels. If the scenario makes them uncertain, powers keep a margin.
        phases_rad: The phases, or None for no IRS.
        scenario: The scenario of `channels`.
    """
    estimate = NetworkEstimate.from_channels(channels.double(), scenario)
    return select_strategy(scenario).decide(estimate, phases_rad)
