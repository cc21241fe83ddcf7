"""The propagation of estimation error and phase noise through the surface.

The channel from transmit antenna t to receive antenna r is `d_rt + sum_n g_rn phi_n f_tn`, with the
direct path d, the outbound hop g, the reflection phi and the inbound hop f. All entries have
independent errors. So with beam weights w, the error at r has the power

    sum_t independent_rt |w_t|^2 + sum_n by_element_rn |sum_t E[f_tn] w_t|^2,

    independent_rt = Var[d_rt] + p sum_n (|E[g_rn]|^2 + Var[g_rn]) Var[f_tn],
    by_element_rn  = p (Var[g_rn] + (1 - c^2) |E[g_rn]|^2).

Here c is the mean of `exp(j error)` over the phase noise, and p an element's squared amplitude.
Where that depends on the phase, p is its mean over the phases, so no term depends on the decision.
"""

from typing import NamedTuple, Self

from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.scenario import Surface
from irslab.physics.link import power_gain
from irslab.physics.network import Network
from irslab.physics.surface import compute_coherence, compute_mean_power


class ErrorCovariance(NamedTuple):
    """The covariance, between transmit antennas, of the effective channels' error, in factors.

    At receive antenna r it is `diag(independent[r]) + conj(inbound) diag(by_element[r]) inbound^T`.

    Attributes:
        independent: The variance that is uncorrelated between transmit antennas.
        by_element: The variance of each element's reflection times its outbound hop. All transmit
            antennas share this error.
        inbound: The mean of the inbound hop.
    """

    independent: Float[Tensor, "S R T"]
    by_element: Float[Tensor, "S R N"]
    inbound: Complex[Tensor, "S T N"]

    @classmethod
    def from_moments(cls, mean: Network, variance: Network, surface: Surface) -> Self:
        """Return the covariance for channels that are known up to an error.

        Args:
            mean: The expected amplitude of each entry.
            variance: The real variance of each entry.
            surface: Gives the phase noise and the amplitude loss.
        """
        outbound_gain, element_power = power_gain(mean.outbound), compute_mean_power(surface)
        incoherent_fraction = 1 - compute_coherence(surface) ** 2
        inbound_error = (outbound_gain + variance.outbound) @ variance.inbound.mT
        return cls(
            variance.direct.add(inbound_error, alpha=element_power),
            element_power * variance.outbound.add(outbound_gain, alpha=incoherent_fraction),
            mean.inbound,
        )

    def compute_variance(self) -> Float[Tensor, "S R T"]:
        """Return the variance of each effective channel: the diagonal of the covariance."""
        return self.independent + self.by_element @ power_gain(self.inbound).mT
