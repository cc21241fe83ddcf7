"""Where nodes stand, and which way their antennas face. Lengths are in metres.

Azimuths are in degrees from the x axis, towards the y axis. A point is [x, y] or [x, y, z].
"""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    TypeAdapter,
    field_validator,
    model_validator,
)

from irslab.config.base import FieldError, Settings, Unused

Point = Annotated[tuple[float, ...], Field(min_length=2, max_length=3)]
Points = Annotated[tuple[Point, ...], Field(min_length=1)]
Span = tuple[float, float]

SHAPES = ("positions_m",), ("radius_m",), ("x_range_m", "y_range_m")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Azimuths = Annotated[tuple[FiniteFloat, ...], Field(min_length=1), BeforeValidator(_listed)]
Tilts = Annotated[
    tuple[Annotated[float, Field(ge=-90, le=90)], ...],
    Field(min_length=1),
    BeforeValidator(_listed),
]


def heights_m(points: tuple[Point, ...] | None, height_m: float) -> list[float]:
    """Each point's z, or `height_m` where it has none. With no points, just `height_m`."""
    return [height_m] if points is None else [(*point, height_m)[2] for point in points]


class Placement(Settings):
    """Given positions, or a region in which nodes are uniform by area: a disc or a rectangle.

    With none of the three, the system's own region applies.
    """

    positions_m: Points | None = None
    centre_m: Span = (0.0, 0.0)
    radius_m: NonNegativeFloat | None = None
    inner_radius_m: NonNegativeFloat = 0.0
    x_range_m: Span | None = None
    y_range_m: Span | None = None
    height_m: float = 0.0

    @staticmethod
    def replacing(given: Mapping[str, Any]) -> dict[str, Any]:
        """`given`, with the other shapes unset if it has one, so that it replaces a preset's."""
        others = [keys for keys in SHAPES if all(given.get(key) is None for key in keys)]
        unset = {key: None for keys in others for key in keys} if len(others) < len(SHAPES) else {}
        return {**given, **unset}

    @property
    def shape(self) -> Literal["positions", "disc", "rectangle"] | None:
        if self.positions_m is not None:
            return "positions"
        return "disc" if self.radius_m is not None else "rectangle" if self.x_range_m else None

    def or_disc(self, centre_m: Point, radius_m: float, inner_radius_m: float = 0.0) -> Self:
        disc = {"centre_m": centre_m[:2], "radius_m": radius_m, "inner_radius_m": inner_radius_m}
        return self if self.shape else self.model_copy(update=disc)

    def unused(self) -> Iterator[Unused]:
        if self.shape != "disc":
            for key in ("centre_m", "inner_radius_m"):
                yield Unused(key, "radius_m", "a radius_m beside it")
        if self.positions_m and all(point[2:] for point in self.positions_m):
            yield Unused("height_m", "positions_m", "positions with no z")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.x_range_m is None) != (self.y_range_m is None):
            raise ValueError("a rectangle needs both x_range_m and y_range_m")
        if sum(each is not None for each in (self.positions_m, self.radius_m, self.x_range_m)) > 1:
            raise ValueError("give only one of positions_m, radius_m, and the two ranges")
        for key in ("x_range_m", "y_range_m"):
            if (ends := getattr(self, key)) and ends[0] > ends[1]:
                raise FieldError(key, "give the lower end first")
        if self.radius_m is not None and self.inner_radius_m > self.radius_m:
            raise FieldError("radius_m", "is less than inner_radius_m")
        return self


class Station(Settings):
    """The base station. Its antennas form a level half-wavelength line, across `facing_deg`."""

    position_m: Point = (0.0, 0.0)
    height_m: float = 0.0
    facing_deg: float = 0.0

    def unused(self) -> Iterator[Unused]:
        if self.position_m[2:]:
            yield Unused("height_m", "position_m", "a position with no z")


class Panel(Settings):
    """Each surface is a grid of elements half a wavelength apart, centred on its position.

    Attributes:
        rows: The number of horizontal rows. None gives the grid that is nearest to a square.
        facing_deg: The azimuth of the normal, for all surfaces or for each; or `station`. Nodes
            behind a surface get no reflection. With None it lies along the y axis, and its
            elements are isotropic.
        tilt_deg: The angle of the normal below the horizontal, for all surfaces or for each.
        spatial_correlation: Whether the scattered parts at different elements are correlated.
            None enables it for hops with the `aperture` model.
    """

    rows: Annotated[int, Field(ge=1)] | None = None
    facing_deg: Azimuths | Literal["station"] | None = "station"
    tilt_deg: Tilts = (0.0,)
    height_m: float = 0.0
    spatial_correlation: bool | None = None

    def count_rows(self, element_count: int) -> int:
        """Return the number of rows of a surface with `element_count` elements."""
        candidates = range(math.isqrt(element_count), 0, -1)
        return self.rows or next((rows for rows in candidates if element_count % rows == 0), 1)

    @field_validator("facing_deg", mode="before")
    @classmethod
    def _validate_facing(cls, value: Any) -> Any:
        """Validate azimuths outside the union, whose errors would name each of its members."""
        if isinstance(value, str) and value.isalpha() and value != "station":
            raise ValueError(f"expected an azimuth in degrees, 'station' or null, got {value!r}")
        return value if value in (None, "station") else TypeAdapter(Azimuths).validate_python(value)


class Nodes(NamedTuple):
    """Single-antenna nodes of one role.

    If `placement` has no shape, each stands at a distance within `distance_m` from its namesake in
    the role `near`, and if that has a `boundary`, inside it.
    """

    size: int
    placement: Placement
    near: str | None = None
    distance_m: Span = (0.0, 0.0)
    boundary: Placement | None = None
