"""The channels of the multi-user MISO downlink."""

from dataclasses import dataclass

from jaxtyping import Complex
from torch import Tensor

from irslab.physics.arrays import Arrays
from irslab.physics.network import Network


@dataclass(frozen=True)
class MisoChannels(Arrays):
    """Complex amplitudes, path loss included, for M antennas, N elements and K users.

    Attributes:
        bs_irs: From the base station to the surface.
        irs_user: From the surface to each user.
        bs_user: From the base station to each user; zero without a direct path.
    """

    bs_irs: Complex[Tensor, "S N M"]
    irs_user: Complex[Tensor, "S K N"]
    bs_user: Complex[Tensor, "S K M"]

    def compute_effective(
        self, reflection: Complex[Tensor, "S N"] | None
    ) -> Complex[Tensor, "S K M"]:
        """Return the effective channels, `bs_user + irs_user diag(reflection) bs_irs`.

        Args:
            reflection: Each element's coefficient, or None for the direct channels alone.
        """
        return self.build_network().apply_reflection(reflection)

    def build_network(self) -> Network:
        """Return the same tensors as a network from the antennas to the users."""
        return Network(self.bs_user, self.irs_user, self.bs_irs.mT)
