"""An upper bound on the served SE of any decision."""

from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.solvers.d2d.one_to_one.bound import NUM_LEVELS
from irslab.solvers.d2d.selection import select_strategy
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.starts import map_chunks


def upper_bound(channels: D2DChannels, scenario: D2DScenario) -> Float[Tensor, " S"]:
    """Return a served SE, in bit/s/Hz, that no decision exceeds on `channels`.

    It assumes only that no element amplifies, so it holds for every passive surface, and with no
    IRS. For one-to-one reuse it is the lesser of two relaxations. Otherwise it is loose.
    """
    strategy, certain = select_strategy(scenario), scenario.made_certain()

    def bound_chunk(draws: slice) -> Tensor:
        estimate = NetworkEstimate.from_channels(channels[draws].double(), certain)
        return strategy.compute_upper_bound(estimate)

    grid_bytes = 64 * (scenario.num_cus + scenario.num_pairs) * NUM_LEVELS
    return map_chunks(bound_chunk, len(channels), scenario.draw_bytes + grid_bytes)
