"""What makes a scenario online: slots in which nodes move and channels fade, and packets."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator, model_validator

from irslab.config.base import FieldError, Settings, Unused, suggestion
from irslab.config.plugins import is_import_path
from irslab.units import LIGHT_M_PER_S

MOVEMENTS = ("straight", "random-waypoint")
MAX_SLOTS = 10_000_000
MIN_WARMUP_SLOTS, WARMUP_DEADLINES = 20, 4


class Time(Settings):
    """An episode of `slots` slots, each of which is scored. With None, draws are static."""

    slots: Annotated[int, Field(ge=1, le=MAX_SLOTS)] | None = None
    slot_s: Annotated[float, Field(gt=0, le=3600)] = 0.005
    speed_m_per_s: Annotated[float, Field(ge=0, le=1000)] = 3.0
    movement: str = "straight"
    fading_model: Literal["jakes", "markov"] = "jakes"
    shadowing_distance_m: PositiveFloat = 20.0
    report_delay_slots: NonNegativeInt = 1

    @property
    def step_m(self) -> float:
        """The distance that a node moves in one slot."""
        return self.speed_m_per_s * self.slot_s

    @property
    def has_custom_movement(self) -> bool:
        return self.movement not in MOVEMENTS

    @property
    def has_motion(self) -> bool:
        return self.speed_m_per_s > 0 or self.has_custom_movement

    def compute_jakes_factor(self, carrier_hz: float, lag_slots: int) -> float:
        """Return `J0(2 pi f_d t)`: the fading's autocorrelation with one end at the set speed."""
        return _bessel_j0(2 * math.pi * lag_slots * self.step_m * carrier_hz / LIGHT_M_PER_S)

    def unused(self) -> Iterator[Unused]:
        if self.slots is None:
            for key in list(type(self).model_fields)[1:]:
                yield Unused(key, "slots", "time.slots")
        elif not self.has_motion:
            for key in ("movement", "shadowing_distance_m"):
                yield Unused(key, "speed_m_per_s", "a speed above 0")

    @field_validator("movement")
    @classmethod
    def _check_movement(cls, name: str) -> str:
        if name not in MOVEMENTS and not is_import_path(name):
            raise ValueError(
                f"{name!r} is no movement or import path" + suggestion(name, MOVEMENTS)
            )
        return name

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.slots is not None and self.report_delay_slots > self.slots:
            raise FieldError(
                "report_delay_slots",
                f"{self.report_delay_slots} is longer than the episode of {self.slots} slots",
            )
        return self


class Traffic(Settings):
    """Packets arrive at each pair as a Poisson process. With no rate, its buffer is always full.

    `packet_size` is in bit/s/Hz times slots. A packet counts if it is delivered whole within
    `deadline_slots` slots. A method runs for `warmup_slots` slots before it is scored.
    """

    packets_per_slot: Annotated[float, Field(gt=0, le=100)] | None = None
    packet_size: Annotated[float, Field(ge=1e-3, le=1e6)] = 16.0
    deadline_slots: Annotated[int, Field(ge=1, le=1000)] = 5
    warmup_slots: Annotated[int, Field(ge=0, le=MAX_SLOTS)] | None = None

    def count_warmup_slots(self) -> int:
        default = max(MIN_WARMUP_SLOTS, WARMUP_DEADLINES * self.deadline_slots)
        return default if self.warmup_slots is None else self.warmup_slots

    def unused(self) -> Iterator[Unused]:
        if self.packets_per_slot is None:
            for key in ("packet_size", "deadline_slots", "warmup_slots"):
                yield Unused(key, "packets_per_slot", "traffic.packets_per_slot")


@cache
def _bessel_j0(x: float) -> float:
    from scipy.special import j0  # slow to import, and settings are checked at once

    return float(j0(x))
