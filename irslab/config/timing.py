"""What differs between static and online scenarios. `Scenario.timing` selects one of the two."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, override

from irslab.config.base import FieldError
from irslab.config.online import MOVEMENTS

if TYPE_CHECKING:
    from irslab.config.learner import Learner
    from irslab.config.scenario import Scenario

ONLINE_DRAWS_HELD = 3


@dataclass(slots=True)
class Timing(ABC):
    """The time structure of one draw of `scenario`.

    Attributes:
        is_online: Whether the channels change within a draw.
        has_refinement_slots: Whether an env refines one decision over several slots.
        traced_slots: The most slots of the first test episode that are stored one by one.
        validation_draws: The default number of validation draws.
        env_defaults: The env settings whose defaults this timing changes.
    """

    is_online: ClassVar[bool]
    has_refinement_slots: ClassVar[bool]
    traced_slots: ClassVar[int]
    validation_draws: ClassVar[int]
    env_defaults: ClassVar[dict[str, Any]]

    scenario: Scenario

    @property
    @abstractmethod
    def slot_count(self) -> int:
        """The number of scored slots in a draw."""

    @property
    @abstractmethod
    def warmup_slots(self) -> int:
        """The number of slots before the scored ones, in which the queues reach a steady state."""

    @property
    @abstractmethod
    def report_delay_slots(self) -> int:
        """The number of slots between the measurement of a channel and its use."""

    @property
    @abstractmethod
    def has_motion(self) -> bool:
        """Whether nodes move within a draw."""

    @property
    @abstractmethod
    def draws_held(self) -> float:
        """The memory of one draw with its scatterers and pending reports, in `draw_bytes`."""

    @abstractmethod
    def compute_report_correlation(self, name: str) -> float:
        """Return the correlation between array `name` when it is measured and when it is used."""

    @abstractmethod
    def get_learner_defaults(self, learner_type: type[Learner]) -> dict[str, Any]:
        """Return the settings of `learner_type` whose defaults this timing changes."""

    @abstractmethod
    def build_truncation_changes(self, max_slots: int) -> dict[str, Any]:
        """Return the settings that give no warm-up, and at most `max_slots` after the delay."""

    @abstractmethod
    def validate(self) -> None:
        """Raise a `FieldError` for a scenario setting that this timing does not support."""

    @abstractmethod
    def validate_channel_file(self) -> None:
        """Raise a `FieldError` unless a channel file can supply the draws."""

    def _add_line_of_sight(self, name: str, fading_correlation: float) -> float:
        """Return the correlation of array `name` if its line of sight is constant."""
        return 1 - self.scenario.scattered_share(name) * (1 - fading_correlation)


class StaticTiming(Timing):
    """A draw is one channel realisation: a single slot, with no motion and no delay."""

    __slots__ = ()
    is_online = False
    has_refinement_slots = True
    traced_slots = 0
    validation_draws = 128
    env_defaults: ClassVar = {}
    slot_count = 1
    warmup_slots = 0
    report_delay_slots = 0
    has_motion = False
    draws_held = 1.0

    @override
    def compute_report_correlation(self, name: str) -> float:
        return self._add_line_of_sight(name, self.scenario.knowledge.ageing_correlation)

    @override
    def get_learner_defaults(self, learner_type: type[Learner]) -> dict[str, Any]:
        return {}

    @override
    def build_truncation_changes(self, max_slots: int) -> dict[str, Any]:
        return {}

    @override
    def validate(self) -> None:
        """All settings are supported."""

    @override
    def validate_channel_file(self) -> None:
        """A channel file holds static draws."""


class OnlineTiming(Timing):
    """A draw is an episode of `time.slots` slots, in which nodes move and channels fade."""

    __slots__ = ()
    is_online = True
    has_refinement_slots = False
    traced_slots = 500
    validation_draws = 64
    env_defaults: ClassVar = {"reward_gain": False}

    @property
    @override
    def slot_count(self) -> int:
        assert self.scenario.time.slots is not None
        return self.scenario.time.slots

    @property
    @override
    def warmup_slots(self) -> int:
        traffic = self.scenario.packet_traffic
        return 0 if traffic is None else traffic.count_warmup_slots()

    @property
    @override
    def report_delay_slots(self) -> int:
        return self.scenario.time.report_delay_slots

    @property
    @override
    def has_motion(self) -> bool:
        return self.scenario.time.has_motion

    @property
    @override
    def draws_held(self) -> float:
        return 1 + ONLINE_DRAWS_HELD + self.report_delay_slots / 8

    @override
    def compute_report_correlation(self, name: str) -> float:
        correlation = self.scenario.compute_fading_correlation(name, self.report_delay_slots)
        if self.scenario.time.fading_model == "jakes":
            return correlation  # a line of sight at a uniform angle has the same autocorrelation
        return self._add_line_of_sight(name, correlation)

    @override
    def get_learner_defaults(self, learner_type: type[Learner]) -> dict[str, Any]:
        return learner_type.online_defaults

    @override
    def build_truncation_changes(self, max_slots: int) -> dict[str, Any]:
        changes = {"time.slots": min(self.slot_count, self.report_delay_slots + max_slots)}
        return changes | ({"traffic.warmup_slots": 0} if self.warmup_slots else {})

    @override
    def validate(self) -> None:
        if self.scenario.knowledge.ageing_correlation < 1:
            raise FieldError(
                "knowledge.ageing_correlation", "with time.slots, the speed and the delay set it"
            )
        if self.scenario.fading != "independent":
            raise FieldError("fading", "with time.slots, each episode has fading of its own")
        self._validate_movement()

    @override
    def validate_channel_file(self) -> None:
        raise FieldError("time.slots", "a channel file holds static draws, with nothing to move")

    def _validate_movement(self) -> None:
        scenario, movement = self.scenario, self.scenario.time.movement
        if movement != MOVEMENTS[0] and not scenario.has_layout:
            raise FieldError(
                "time.movement", f"{movement!r} requires node positions, and this scenario has none"
            )
        for role, nodes in scenario.moving_nodes.items() if movement == "random-waypoint" else ():
            if nodes.placement.shape == "positions" or scenario.has_stationary_anchor(nodes):
                raise FieldError(
                    "time.movement",
                    f"'random-waypoint' requires a disc or a rectangle, and role {role!r} has none",
                )
