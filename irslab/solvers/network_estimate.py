"""The mean and variance of a network's effective channels, given the known channels."""

from dataclasses import dataclass

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.scenario import Scenario, Surface
from irslab.physics.estimation import get_estimate
from irslab.physics.link import power_gain
from irslab.physics.network import Network
from irslab.physics.surface import compute_reflection
from irslab.physics.system import Channels, build_system
from irslab.solvers.error_covariance import ErrorCovariance

MAX_FLOAT32_SNR = 1e15  # above it, a product of two SNRs overflows float32


@dataclass(frozen=True)
class NetworkEstimate(Network):
    """A network whose channels are the means of the true ones, in units where the noise is 1.

    Attributes:
        reflected: The power gain that the surface adds to each channel at random phases.
        variance: The power gain that estimation error, ageing and phase noise add to each
            channel, which no phases can null. None if the scenario has none of them.
        direct_variance: The variance of the direct path alone. None if the channels are known.
    """

    reflected: Float[Tensor, "S R T"]
    variance: Float[Tensor, "S R T"] | None
    direct_variance: Float[Tensor, "S R T"] | None

    @classmethod
    def from_channels(cls, channels: Channels, scenario: Scenario) -> NetworkEstimate:
        """Return the estimate for the known `channels` of any system."""
        build_network = build_system(scenario).network
        if scenario.is_certain:
            mean, variance, direct_variance = build_network(channels), None, None
        else:
            estimate = get_estimate(channels, scenario)
            mean = build_network(estimate.mean)
            # `network` scales amplitudes, so it is given standard deviations.
            error = build_network(estimate.variance.map(torch.sqrt)).map(torch.square)
            variance = ErrorCovariance.from_moments(
                mean, error, scenario.surface
            ).compute_variance()
            direct_variance = None if scenario.knows_channels else error.direct
        reflected = mean.compute_mean_reflected()
        return cls(mean.direct, mean.outbound, mean.inbound, reflected, variance, direct_variance)

    @property
    def median_reflected_snr(self) -> float:
        """The median SNR that the surface gives a channel at random phases."""
        return self.reflected.median().item()

    def to_search_precision(self) -> NetworkEstimate:
        """Return the estimate in float32, which is faster, unless its SNRs need float64's range."""
        max_snr = torch.maximum(power_gain(self.direct).max(), self.reflected.max())
        return self.to_single() if max_snr < MAX_FLOAT32_SNR else self.double()

    def compute_moments(
        self, phases_rad: Float[Tensor, "S N"] | None, surface: Surface
    ) -> tuple[Complex[Tensor, "S R T"], Float[Tensor, "S R T"] | None]:
        """Return the mean and the variance (None if it is zero) of the effective channels.

        Args:
            phases_rad: The requested phases, or None for no IRS.
            surface: The hardware that applies them.
        """
        if phases_rad is None:
            return self.direct, self.direct_variance
        return self.apply_reflection(compute_reflection(phases_rad, surface)), self.variance
