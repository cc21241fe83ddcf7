"""The state of a MISO controller."""

from dataclasses import dataclass, replace
from functools import cached_property

from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.physics.link import power_gain
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import compute_user_rates
from irslab.physics.surface import compute_reflection
from irslab.solvers.miso.equivalent import EquivalentChannels


@dataclass(frozen=True)
class MisoControllerState:
    """The current decision, evaluated on the `known` channels.

    Attributes:
        effective: The effective channels at `phases_rad`.
        phase_step_rad: The last change of the phases.
        previous_rates: `rates` before the last action, if there was one.
        equivalent: The channels that WMMSE uses if the known ones are uncertain.
    """

    known: MisoChannels
    scenario: MisoScenario
    phases_rad: Float[Tensor, "S N"]
    effective: Complex[Tensor, "S K M"]
    beamformer: Complex[Tensor, "S M K"]
    phase_step_rad: Float[Tensor, "S N"] | float = 0.0
    previous_rates: Float[Tensor, "S K"] | None = None
    equivalent: EquivalentChannels | None = None

    @cached_property
    def rates(self) -> Float[Tensor, "S K"]:
        """Each user's rate, in bit/s/Hz."""
        return compute_user_rates(self.effective, self.beamformer, self.scenario.noise_w)

    @cached_property
    def beam_power_w(self) -> Float[Tensor, "S K"]:
        """The power of each user's beam."""
        return power_gain(self.beamformer).sum(1)

    @cached_property
    def directions(self) -> Complex[Tensor, "S M K"]:
        """The beams, scaled to unit norm."""
        return self.beamformer * (self.beam_power_w[:, None] + 1e-30).rsqrt()

    @cached_property
    def desired_amplitude(self) -> Complex[Tensor, "S K"]:
        """Each user's effective channel along the direction of its beam."""
        return (self.effective * self.directions.mT).sum(-1)

    def with_phases(self, phases_rad: Float[Tensor, "S N"]) -> MisoControllerState:
        """Return the state with these phases, and the effective channels at them."""
        effective = self.known.compute_effective(
            compute_reflection(phases_rad, self.scenario.surface)
        )
        return replace(self, phases_rad=phases_rad, effective=effective)
