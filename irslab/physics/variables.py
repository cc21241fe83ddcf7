"""Decision variables: each has a shape, a feasible set, and a map from free parameters onto it."""

from dataclasses import KW_ONLY, dataclass
from typing import override

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.scenario import Surface
from irslab.errors import IrslabError
from irslab.physics.link import power_gain
from irslab.physics.links import SILENT, compute_block_membership
from irslab.physics.surface import project_phases

LIMIT_TOLERANCE = 1 + 1e-6  # a limit that was rounded to float32 is still the limit
NORM_TOLERANCE = 1e-5


def require(condition: Tensor | bool, problem: str) -> None:
    """Raise "the method's decision `problem`" unless `condition` holds in every draw."""
    if not torch.as_tensor(condition).all():
        raise IrslabError(f"the method's decision {problem}")


@dataclass(frozen=True)
class Variable:
    """An unconstrained tensor of a decision, and the base of the constrained ones.

    Attributes:
        shape: Of one draw.
        is_optional: Whether a decision may leave it None.
    """

    shape: tuple[int, ...]
    _: KW_ONLY
    is_optional: bool = False

    @property
    def parameter_shape(self) -> tuple[int, ...]:
        """The shape of one draw's free real parameters."""
        return self.shape

    def project(self, parameters: Float[Tensor, "S ..."]) -> Tensor:
        """Return a feasible value (S, *shape), from any real (S, *parameter_shape)."""
        return parameters

    def validate(self, name: str, value: object, draw_count: int) -> None:
        """Raise an error that names the first constraint that `value` breaks."""
        if value is None and self.is_optional:
            return
        shape = (draw_count, *self.shape)
        has_shape = isinstance(value, Tensor) and value.shape == shape
        require(has_shape, f"needs {name} as a tensor of shape {shape}")
        assert isinstance(value, Tensor)
        require(value.isfinite(), f"has {name} that is not finite")
        self._validate_values(name, value)

    def _validate_values(self, name: str, value: Tensor) -> None:
        """Check a finite tensor of the right shape."""


@dataclass(frozen=True)
class Phase(Variable):
    """Real phases in radians. Any value is feasible, since `surface` quantises it."""

    surface: Surface

    @override
    def project(self, parameters: Tensor) -> Tensor:
        return project_phases(parameters, self.surface)

    @override
    def _validate_values(self, name: str, value: Tensor) -> None:
        require(not value.is_complex(), f"has complex {name}")


@dataclass(frozen=True)
class Switch(Variable):
    """Booleans, which are True where the parameter is not negative."""

    @override
    def project(self, parameters: Tensor) -> Tensor:
        return parameters >= 0

    @override
    def _validate_values(self, name: str, value: Tensor) -> None:
        require(value.dtype == torch.bool, f"needs {name} as bool")


@dataclass(frozen=True)
class Box(Variable):
    """Real values from 0 to `limit`. Errors name the `constraint`, such as "C5"."""

    limit: float
    constraint: str

    @override
    def project(self, parameters: Tensor) -> Tensor:
        return self.limit * parameters.sigmoid()

    @override
    def _validate_values(self, name: str, value: Tensor) -> None:
        require(not value.is_complex(), f"has complex {name}")
        is_within = (value >= 0) & (value <= self.limit * LIMIT_TOLERANCE)
        require(is_within, f"has {name} outside 0 to {self.limit:.4g} ({self.constraint})")


@dataclass(frozen=True)
class ComplexVariable(Variable):
    """Complex values, whose parameters have a last axis for the real and the imaginary part."""

    @property
    @override
    def parameter_shape(self) -> tuple[int, ...]:
        return *self.shape, 2

    @override
    def project(self, parameters: Tensor) -> Tensor:
        return torch.complex(*parameters.unbind(-1))

    @override
    def _validate_values(self, name: str, value: Tensor) -> None:
        require(value.is_complex(), f"has a {name} that is not complex")


@dataclass(frozen=True)
class PowerBall(ComplexVariable):
    """Complex amplitudes whose total power in a draw is at most `limit_w`, in watts."""

    limit_w: float

    @override
    def project(self, parameters: Tensor) -> Tensor:
        power = parameters.square().sum(tuple(range(1, parameters.ndim)), keepdim=True)
        return super().project(parameters * (self.limit_w / power.clamp_min(1)).sqrt())

    @override
    def _validate_values(self, name: str, value: Tensor) -> None:
        super()._validate_values(name, value)
        is_within = power_gain(value).flatten(1).sum(1) <= self.limit_w * LIMIT_TOLERANCE
        require(is_within, f"has a {name} above the power limit of {self.limit_w:.4g} W")


@dataclass(frozen=True)
class UnitSphere(ComplexVariable):
    """Complex vectors of unit norm, along the last axis."""

    @override
    def project(self, parameters: Tensor) -> Tensor:
        vectors = super().project(parameters)
        vectors = vectors.where(power_gain(vectors).sum(-1, keepdim=True) > 1e-30, 1)
        return vectors * power_gain(vectors).sum(-1, keepdim=True).rsqrt()

    @override
    def _validate_values(self, name: str, value: Tensor) -> None:
        super()._validate_values(name, value)
        is_unit = (power_gain(value).sum(-1) - 1).abs() <= NORM_TOLERANCE
        require(is_unit, f"has a {name} whose beams are not of unit norm")


@dataclass(frozen=True)
class Assignment(Variable):
    """For each pair, one of `num_blocks` blocks or `SILENT`, with at most `capacity` on a block.

    The parameters score each block against silence, which scores 0. In index order, each pair takes
    its best choice among the blocks that are not full.
    """

    num_blocks: int
    capacity: int

    @property
    @override
    def parameter_shape(self) -> tuple[int, ...]:
        return *self.shape, self.num_blocks

    @override
    def project(self, parameters: Tensor) -> Tensor:
        loads, choices = torch.zeros_like(parameters[:, 0]), []
        for scores in parameters.unbind(1):
            score, block = scores.masked_fill(loads >= self.capacity, 0).max(-1)
            choices.append(block.where(score > 0, SILENT))
            loads = loads + compute_block_membership(choices[-1], self.num_blocks)
        return torch.stack(choices, 1)

    @override
    def _validate_values(self, name: str, value: Tensor) -> None:
        require(value.dtype == torch.int64, f"needs {name} as int64")
        exists = (value >= SILENT) & (value < self.num_blocks)
        require(exists, "has a block that does not exist (C3)")
        excess = "two pairs" if self.capacity == 1 else f"more than {self.capacity} pairs"
        loads = compute_block_membership(value, self.num_blocks).sum(1)
        require(loads <= self.capacity, f"has {excess} on one block (C4); see pairs_per_block")
