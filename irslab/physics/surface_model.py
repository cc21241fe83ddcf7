"""Surfaces as models: from a decision's variables to a scattering matrix and a power."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.physics.surface import compute_reflection
from irslab.physics.variables import Phase, Switch, Variable


class SurfaceResponse(NamedTuple):
    """What a surface does to the signals at its N = G g inputs.

    Attributes:
        scattering: The G diagonal blocks of the scattering matrix. g is 1 for a diagonal surface.
        noise_power: The white noise that the surface adds at each input, in the units of the power
            gains of `Network.inbound`.
    """

    scattering: Complex[Tensor, "S G g g"]
    noise_power: float = 0.0

    @property
    def group_size(self) -> int:
        return self.scattering.shape[-1]


class SurfaceModel(Protocol):
    """A kind of surface. `decision` has a field for each of its `variables`."""

    @property
    def variables(self) -> Mapping[str, Variable]:
        """The surface's decision variables, by field name."""

    def compute_response(
        self, decision: Any, phase_error_rad: Float[Tensor, "S N"] | None
    ) -> SurfaceResponse | None:
        """Return the response under this phase noise, or None if `decision` uses no surface."""

    def compute_power_w(self, decision: Any) -> Float[Tensor, " S"] | float:
        """Return the power that the surface consumes, in watts."""


@dataclass(frozen=True)
class PassiveSurface:
    """A diagonal `SurfaceModel` with a phase for each element, which can be switched off."""

    scenario: Scenario

    @property
    def variables(self) -> Mapping[str, Variable]:
        phases = Phase((self.scenario.num_elements,), self.scenario.surface, is_optional=True)
        return {"phases_rad": phases, "irs_on": Switch((), is_optional=True)}

    def compute_response(
        self, decision: Any, phase_error_rad: Float[Tensor, "S N"] | None
    ) -> SurfaceResponse | None:
        if decision.phases_rad is None:
            return None
        reflection = compute_reflection(decision.phases_rad, self.scenario.surface, phase_error_rad)
        if decision.irs_on is not None:
            reflection = reflection * decision.irs_on[:, None]
        return SurfaceResponse(reflection[..., None, None])

    def compute_power_w(self, decision: Any) -> Float[Tensor, " S"] | float:
        has_phases = decision.phases_rad is not None
        is_on = has_phases if decision.irs_on is None else decision.irs_on.double()
        return self.scenario.num_elements * self.scenario.element_power_w * is_on
