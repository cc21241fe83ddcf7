"""Exactly known channels on which a solver finds a beamformer for uncertain ones."""

from typing import NamedTuple, Self

import torch
from jaxtyping import Complex
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.links import add_identity
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import scale_to_power
from irslab.solvers.error_covariance import ErrorCovariance


class EquivalentChannels(NamedTuple):
    """Channels whose error has been absorbed into the noise.

    With the beamformer W, estimation error and phase noise add `trace(W^H R_k W)` to user k's
    noise, where R_k is that user's `ErrorCovariance`. If the R_k, with the noise, differ only in
    scale, a change of basis at the antennas and a factor for each user make the noise white again.

    Attributes:
        channels: The mean channels after that change, for a solver to treat as exact.
        basis: Maps a beamformer for `channels` to one for the real antennas.
    """

    channels: MisoChannels
    basis: Complex[Tensor, "S M M"]

    @classmethod
    def from_moments(
        cls, mean: MisoChannels, variance: MisoChannels, scenario: MisoScenario
    ) -> Self:
        """Return the equivalent of channels whose entries have this `mean` and real `variance`."""
        covariance = ErrorCovariance.from_moments(
            mean.build_network(), variance.build_network(), scenario.surface
        )
        snr, inbound = scenario.power_w / scenario.noise_w, mean.bs_irs
        # R_k plus the noise, in normalised units, is `white_k I + inbound^H diag(coloured_k)
        # inbound`. `noise_k` is the mean of its diagonal.
        white = 1 + snr * covariance.independent.mean(-1, True)
        coloured = snr * covariance.by_element
        noise = 1 + snr * covariance.compute_variance().mean(-1, True)
        mean_white = (white / noise).mean(1, True)
        mean_coloured = inbound.mH @ ((coloured / noise).mean(1)[..., None] * inbound)
        root = torch.linalg.cholesky_ex(add_identity(mean_coloured / mean_white), upper=True).L
        basis, scale = torch.linalg.inv_ex(root * mean_white.sqrt()).inverse, noise.rsqrt()
        channels = MisoChannels(
            bs_irs=inbound @ basis,
            irs_user=mean.irs_user * scale,
            bs_user=mean.bs_user * scale @ basis,
        )
        return cls(channels, basis)

    def restore_beamformer(
        self, beamformer: Complex[Tensor, "S M K"], power_w: float
    ) -> Complex[Tensor, "S M K"]:
        """Return a beamformer for `channels` as one for the real antennas, of power `power_w`."""
        return scale_to_power(self.basis @ beamformer, power_w)
