"""The settings of the D2D system."""

import math
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from irslab.config.base import FieldError, Unused, flatten
from irslab.config.geometry import Nodes, Placement
from irslab.config.online import Traffic
from irslab.config.scenario import (
    Carrier,
    ChannelArray,
    Count,
    Decibels,
    NoiseFigure,
    Scenario,
    check_lists,
    counted_from_lists,
)
from irslab.units import dbm_to_w

if TYPE_CHECKING:
    from irslab.config.env import EnvSettings

Rate = Annotated[float, Field(ge=0, le=50)]
Weights = Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)]

LISTS = {
    "num_cus": ("cu_weights", "cus.positions_m"),
    "num_pairs": ("pair_weights", "transmitters.positions_m", "receivers.positions_m"),
}
ENV_BYTES, REPLAY_AGENT_STEPS = 2**27, 400_000
SQUARE_KM = {"x_range_m": [0, 1000], "y_range_m": [0, 1000]}


def _are_ones(weights: tuple[float, ...] | None) -> bool:
    return weights is None or all(weight == 1 for weight in weights)


class AllocatorProfile(NamedTuple):
    """What the solver of a scenario's blocks and powers implies for other settings.

    Attributes:
        draw_bytes: The working memory of one draw.
        learner_limits: The maximum of each learner setting that scales that memory.
        uses_rate_weights: Whether the agents' rate weights change its blocks and powers.
    """

    draw_bytes: int
    learner_limits: dict[str, int]
    uses_rate_weights: bool


class D2DScenario(Scenario):
    """One base station, cellular users (CUs) on a block each, and pairs that reuse the blocks."""

    presets: ClassVar = {
        "d2d": {},
        "d2d-paper": {
            "noise_dbm_per_hz": -144,
            "carrier_hz": 2e9,
            "panel": {"rows": 1, "facing_deg": None},
            "propagation": {"irs_exponent": 4},
            "layouts": "fixed",
        },
        "d2d-dense": {"num_cus": 5, "num_pairs": 20, "num_antennas": 4, "pairs_per_block": None},
        "d2d-online": {
            "num_cus": 5,
            "num_pairs": 20,
            "cu_min_rate": 2,
            "knowledge": {"error_db": -20},
            "time": {"slots": 100, "speed_m_per_s": 30 / 3.6},
            "traffic": {"packets_per_slot": 0.25},
        },
        "d2d-adhoc": {
            "num_cus": 0,
            "num_pairs": 50,
            "num_elements": 0,
            "pairs_per_block": None,
            "transmitters": SQUARE_KM | {"height_m": 1.5},
            "receivers": {"height_m": 1.5},
            "pair_distance_m": [2, 65],
            "carrier_hz": 2.4e9,
            "propagation": {"links": {"direct": {"model": "two-ray"}, "tx_rx": {"gain_db": 2.5}}},
            "d2d_power_dbm": 40,
            "d2d_min_rate": 0,
            "bandwidth_hz": 5e6,
            "noise_dbm_per_hz": -169,
        },
    }
    implementation: ClassVar = "irslab.systems.d2d.system:D2D"
    rate_score: ClassVar = "served_se"
    arrays: ClassVar = {
        "bs_irs": ChannelArray("irs:N", "bs:A", squeezed="A"),
        "irs_cu": ChannelArray("cu:K", "irs:N"),
        "bs_cu": ChannelArray("cu:K", "bs:A", squeezed="A"),
        "tx_irs": ChannelArray("tx:M", "irs:N"),
        "irs_rx": ChannelArray("rx:M", "irs:N"),
        "tx_rx": ChannelArray("tx:M", "rx:M"),
        "tx_cu": ChannelArray("tx:M", "cu:K"),
        "bs_rx": ChannelArray("rx:M", "bs:A", squeezed="A"),
        "tx_other_rx": ChannelArray("tx:M", "rx:R", optional=True),
        "tx_bs": ChannelArray("tx:M", "bs:A", optional=True),
        "cu_rx": ChannelArray("cu:K", "rx:M", optional=True),
    }
    sizes: ClassVar = {
        "N": "num_elements",
        "K": "num_cus",
        "M": "num_pairs",
        "R": "num_pairs",
        "A": "num_antennas",
    }
    generating: ClassVar = (
        *Scenario.generating,
        "cell_radius_m",
        "inner_radius_m",
        "pair_distance_m",
        "cus",
        "transmitters",
        "receivers",
    )

    system: Literal["d2d"] = "d2d"
    carrier_hz: Carrier = 700e6
    num_elements: NonNegativeInt = 50
    num_cus: NonNegativeInt = 10
    num_pairs: Count = 10
    num_antennas: Count = 1
    num_blocks: Count | None = None
    pairs_per_block: Count | None = 1
    link: Literal["downlink", "uplink"] = "downlink"

    cell_radius_m: PositiveFloat = 500.0
    inner_radius_m: NonNegativeFloat = 10.0
    pair_distance_m: tuple[PositiveFloat, PositiveFloat] = (10.0, 50.0)
    cus: Placement = Placement()
    transmitters: Placement = Placement()
    receivers: Placement = Placement()

    cu_power_dbm: Decibels = 24.0
    d2d_power_dbm: Decibels = 24.0
    cu_min_rate: Rate = 0.3
    d2d_min_rate: Rate = 0.3
    cu_weights: Weights | None = None
    pair_weights: Weights | None = None
    bandwidth_hz: PositiveFloat = 180e3
    noise_dbm_per_hz: Decibels = -174.0
    noise_figure_db: NoiseFigure = 0.0
    traffic: Traffic = Traffic()

    @property
    def packet_traffic(self) -> Traffic | None:
        return self.traffic if self.traffic.packets_per_slot else None

    @property
    def num_queues(self) -> int:
        return self.num_pairs

    @property
    def env_defaults(self) -> dict[str, Any]:
        schedules = {"irs_action": "rates", "allocation": "solver"} if self.packet_traffic else {}
        return super().env_defaults | schedules

    @property
    def cu_power_w(self) -> float:
        return dbm_to_w(self.cu_power_dbm)

    @property
    def d2d_power_w(self) -> float:
        return dbm_to_w(self.d2d_power_dbm)

    @property
    def noise_w(self) -> float:
        return dbm_to_w(self.noise_dbm_per_hz + self.noise_figure_db) * self.bandwidth_hz

    @property
    def blocks(self) -> int:
        """How many there are. CU k has block k, and any further ones have no CU."""
        return self.num_blocks or max(self.num_cus, 1)

    @property
    def block_limit(self) -> int:
        """The most pairs that a block can carry."""
        return min(self.pairs_per_block or self.num_pairs, self.num_pairs)

    @property
    def weights(self) -> tuple[float, ...] | None:
        """On the rates of the CUs and then the pairs. None if they are all 1."""
        if _are_ones(self.cu_weights) and _are_ones(self.pair_weights):
            return None
        cus, pairs = (1.0,) * self.num_cus, (1.0,) * self.num_pairs
        return (self.cu_weights or cus) + (self.pair_weights or pairs)

    @property
    def has_weighted_rates(self) -> bool:
        return self.weights is not None

    @property
    def queue_weights(self) -> tuple[float, ...] | None:
        return None if _are_ones(self.pair_weights) else self.pair_weights

    @property
    def has_beams(self) -> bool:
        """Whether a decision includes a beam for each CU's block."""
        return self.link == "downlink" and self.num_antennas > 1 and self.num_cus > 0

    @property
    def one_to_one_violation(self) -> str | None:
        """The name of the first setting that rules out one-to-one reuse, or None.

        One-to-one reuse is the D2D paper's model: one CU and at most one pair on each block, on a
        single-antenna downlink with no weights. Its optimal blocks and powers are computed exactly.
        """
        violations = {
            "pairs_per_block": self.block_limit > 1,
            "num_cus": not self.num_cus,
            "link": self.link != "downlink",
            "num_antennas": self.num_antennas > 1,
            "num_blocks": self.blocks > self.num_cus,
            "cu_weights": not _are_ones(self.cu_weights),
            "pair_weights": not _are_ones(self.pair_weights),
        }
        return next((key for key, is_violated in violations.items() if is_violated), None)

    @property
    def nodes(self) -> dict[str, Nodes]:
        cell = self.station.position_m, self.cell_radius_m, self.inner_radius_m
        boundary = self.transmitters if self.transmitters.shape in ("disc", "rectangle") else None
        return {
            "cu": Nodes(self.num_cus, self.cus.or_disc(*cell)),
            "tx": Nodes(self.num_pairs, self.transmitters.or_disc(*cell)),
            "rx": Nodes(self.num_pairs, self.receivers, "tx", self.pair_distance_m, boundary),
        }

    @property
    def irs_near(self) -> str:
        return "tx"

    @property
    def needed_arrays(self) -> dict[str, ChannelArray]:
        skipped = {"tx_bs", "cu_rx"} if self.link == "downlink" else {"tx_cu", "bs_rx"}
        skipped |= {"tx_other_rx"} if self.block_limit == 1 else set()
        absent = ({"cu", "bs"} if not self.num_cus else set()) | (
            set() if self.num_elements else {"irs"}
        )
        return {
            name: array
            for name, array in self.arrays.items()
            if name not in skipped and absent.isdisjoint(array.roles)
        }

    @classmethod
    def suiting(cls, names: Collection[str]) -> Self:
        roles = {role for name in names if name in cls.arrays for role in cls.arrays[name].roles}
        settings: dict[str, Any] = {} if "irs" in roles else {"num_elements": 0}
        if not roles & {"cu", "bs"}:
            settings |= {"num_cus": 0, "pairs_per_block": None if "tx_other_rx" in names else 1}
        if "cu_rx" in names and "tx_cu" not in names:
            settings["link"] = "uplink"
        return cls.parse(settings)

    @property
    def allocator_profile(self) -> AllocatorProfile:
        nodes = self.num_cus + 2 * self.num_pairs + self.num_antennas
        beams = (self.num_antennas - 1) * self.num_cus * (nodes + self.num_antennas)
        draw_bytes = 96 * nodes * (self.num_elements + self.num_pairs) + 32 * beams
        if self.one_to_one_violation is None:
            return AllocatorProfile(draw_bytes, {}, uses_rate_weights=False)
        draw_bytes += 96 * (self.num_cus + self.num_pairs) * (self.num_cus + self.blocks)
        envs, steps = ENV_BYTES // draw_bytes, REPLAY_AGENT_STEPS // self.num_pairs
        limits = {"num_envs": max(1, envs), "buffer_size": max(256, steps)}
        return AllocatorProfile(draw_bytes, limits, uses_rate_weights=True)

    @property
    def draw_bytes(self) -> int:
        return self.allocator_profile.draw_bytes

    @property
    def learner_limits(self) -> dict[str, int]:
        return self.allocator_profile.learner_limits

    def irs_entries(self, settings: EnvSettings) -> int:
        """How many entries of an agent's action are its IRS action.

        With no IRS, only weights on rates can still matter: to a solver's powers, or to the beams.
        """
        if settings.irs_action == "rates":
            is_solved = settings.allocation == "solver" and self.allocator_profile.uses_rate_weights
            return (1 + (self.num_cus > 0)) * bool(self.num_elements or is_solved or self.has_beams)
        if settings.irs_action == "beams":
            return 4 * (self.num_elements > 0)
        return math.ceil(self.num_elements / self.num_pairs)

    def is_scheduled(self, settings: EnvSettings) -> bool:
        """Whether agents only say what serving them is worth, as the scheduling rules do."""
        return self.packet_traffic is not None and settings.allocation == "solver"

    def holds_auction(self, settings: EnvSettings) -> bool:
        return self.is_scheduled(settings) and self.block_limit == 1

    def best_action(self) -> dict[str, Any]:
        is_steered = self.num_elements and self.timing.has_refinement_slots
        action = {"irs_action": "rates", "irs_steps": 5, "power_action": "protected"}
        return action if is_steered else {}

    def sets_cu_powers(self, settings: EnvSettings) -> bool:
        return self.num_cus > 0 and settings.allocation == "agents"

    def steers_in_steps(self, settings: EnvSettings) -> bool:
        has_bids = settings.irs_action == "rates" and not self.is_scheduled(settings)
        return has_bids and self.num_elements > 0

    def check_env(self, settings: EnvSettings) -> None:
        if self.is_scheduled(settings):
            allowed = {"irs_action": ["rates"], "observation": ["local", "coarse"]}
            for key in allowed:
                if getattr(settings, key) in (*allowed[key], *settings.plugins):
                    continue
                choices = " or ".join(map(repr, allowed[key]))
                raise FieldError(
                    f"env.{key}", f"with packets and allocation 'solver', take {choices}"
                )
        elif settings.allocation == "solver" and not self.irs_entries(settings):
            hint = ", or irs_action 'rates'" if self.allocator_profile.uses_rate_weights else ""
            raise FieldError(
                "env.allocation",
                f"with no IRS it leaves the agents nothing to decide; take 'agents'{hint}",
            )

    def unused(self) -> Iterator[Unused]:
        yield from super().unused()
        if not self.num_cus:
            own = {"cus", "link", "num_antennas", "cu_power_dbm", "cu_min_rate"}
            is_faced = self.num_elements and self.panel.facing_deg == "station"
            own |= {"station"} if self.transmitters.shape and not is_faced else set()
            keys = flatten(self.model_dump(include=own))
            for key in keys:
                yield Unused(key, "num_cus", "cellular users", key in ("link", "num_antennas"))
        elif self.num_antennas == 1:
            yield Unused("station.facing_deg", "num_antennas", "several antennas")
        if self.transmitters.shape and (self.cus.shape or not self.num_cus):
            for key in ("cell_radius_m", "inner_radius_m"):
                yield Unused(key, "transmitters.radius_m", "nodes with no region of their own")
        if self.receivers.shape:
            yield Unused(
                "pair_distance_m", "receivers.radius_m", "receivers with no place of their own"
            )

    @model_validator(mode="before")
    @classmethod
    def _count(cls, data: Any) -> Any:
        return counted_from_lists(data, LISTS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.inner_radius_m > self.cell_radius_m:
            raise FieldError("cell_radius_m", "is less than inner_radius_m")
        if self.pair_distance_m[0] > self.pair_distance_m[1]:
            raise FieldError("pair_distance_m", "give the shorter distance first")
        if self.blocks < self.num_cus:
            raise FieldError("num_blocks", f"each of the {self.num_cus} CUs needs a block")
        if self.packet_traffic and not self.is_online:
            raise FieldError("traffic.packets_per_slot", "packets need time: set time.slots")
        check_lists(self, LISTS)
        scored = self.queue_weights if self.packet_traffic else self.weights
        if scored is not None and not any(scored):
            raise FieldError("pair_weights", "every weight is zero")
        return self
