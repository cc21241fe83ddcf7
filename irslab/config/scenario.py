"""What is simulated, as far as all systems share it: the surface, propagation and knowledge."""

import math
from collections.abc import Collection, Iterator, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from irslab.config.base import FieldError, Settings, Unused, flatten, suggestion
from irslab.config.geometry import Nodes, Panel, Placement, Points, Station, heights_m
from irslab.config.online import MOVEMENTS, Time, Traffic
from irslab.config.plugins import ImportPath, import_paths
from irslab.config.propagation import GROUPS, LinkModel, Propagation
from irslab.config.timing import OnlineTiming, StaticTiming, Timing
from irslab.units import LIGHT_M_PER_S, db_to_ratio

if TYPE_CHECKING:
    from irslab.config.env import EnvSettings

Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Decibels = Annotated[float, Field(ge=-250, le=100)]
Carrier = Annotated[float, Field(ge=1e6, le=1e13)]
NoiseFigure = Annotated[float, Field(ge=0, le=50)]
Mode = Literal["fixed", "independent", "correlated"]

MAX_DRAW_BYTES = 2**31
TIME_CONSTANTS = 5
STATION, IRS = "bs", "irs"  # the two roles whose nodes have many antennas or elements
OTHER_END = "R"  # the axis of the receivers, in an array between all transmitters and all receivers


class Surface(Settings):
    """The IRS's hardware. The defaults are an ideal surface."""

    phase_bits: Annotated[int, Field(ge=1, le=16)] | None = None
    min_amplitude: Fraction = 1.0
    amplitude_offset_rad: float = 0.43 * math.pi
    amplitude_steepness: PositiveFloat = 1.6
    phase_noise_kappa: PositiveFloat | None = None

    def unused(self) -> Iterator[Unused]:
        if self.min_amplitude == 1:
            for key in ("amplitude_offset_rad", "amplitude_steepness"):
                yield Unused(key, "min_amplitude", "a min_amplitude below 1")


class Knowledge(Settings):
    """How the channels that a method sees differ from the true ones. The defaults: not at all."""

    error_db: Decibels | None = None
    ageing_correlation: Fraction = 1.0

    @property
    def error_ratio(self) -> float:
        return 0.0 if self.error_db is None else db_to_ratio(self.error_db)


class ChannelArray(NamedTuple):
    """The channels between two roles.

    `ChannelArray("user:K", "bs:A")` has the shape (S, K, A), and with `blocks="F"` (S, F, K, A).
    The scenario's `sizes` names the setting that gives the size of each axis.

    Attributes:
        first: The role of the first link axis, as 'role:axis'.
        second: That of the second. With the same axis letter, each node is linked only to the node
            of equal index, and there is one link axis.
        squeezed: The letter of the last axis, if that is omitted when its size is 1.
        optional: Whether only some scenarios need the array. It then has a separate random stream,
            so the other arrays are equal with and without it.
        blocks: The letter of an axis of resource blocks. The blocks of a link share its mean gain,
            shadowing and line of sight, and have independent scattered parts. Without it, fading
            is flat.
    """

    first: str
    second: str
    squeezed: str = ""
    optional: bool = False
    blocks: str = ""

    @property
    def roles(self) -> tuple[str, str]:
        return self.first.partition(":")[0], self.second.partition(":")[0]

    @property
    def is_one_to_one(self) -> bool:
        """Whether the two roles share one axis."""
        return self.first[-1] == self.second[-1]

    @property
    def link_axes(self) -> str:
        """The letters of the roles' axes."""
        return self.first[-1] if self.is_one_to_one else self.first[-1] + self.second[-1]

    @property
    def axes(self) -> str:
        """The letters of all axes of one draw."""
        return self.blocks + self.link_axes

    def get_axis(self, role: str) -> str:
        """Return the letter of the axis of `role`."""
        return (self.first, self.second)[self.roles.index(role)][-1]

    @property
    def is_hop(self) -> bool:
        return IRS in self.roles


class Scenario(Settings):
    """A system's settings. A subclass adds its own, and says what its nodes and channels are.

    It imports no torch, so settings are checked at once. The rest of a system is the `System` that
    `implementation` names.
    """

    implementation: ClassVar[str]
    rate_score: ClassVar[str]
    """The sum of rates that ranks methods, unless there are packets or an `objective`."""
    arrays: ClassVar[dict[str, ChannelArray]]
    sizes: ClassVar[dict[str, str]]
    """The setting that gives the size of each axis of the arrays."""
    stationary_roles: ClassVar[tuple[str, ...]] = ()
    """The roles of `nodes` that do not move in an online episode, such as further base stations."""
    central_env: ClassVar[dict[str, Any]] = {}
    """The env settings that `gym_env` starts from, unless it is asked for `beams`."""
    generating: ClassVar[tuple[str, ...]] = (
        "irs_positions_m",
        "panel",
        "station",
        "carrier_hz",
        "propagation",
        "layouts",
        "layout_correlation",
        "fading",
        "fading_correlation",
        "fixed_seed",
    )
    """The settings that only say how channels are simulated. A channel file takes their place."""

    system: str
    num_elements: Count = 50
    irs_positions_m: Points | None = None
    panel: Panel = Panel()
    station: Station = Station()
    carrier_hz: Carrier = 2e9
    propagation: Propagation = Propagation()
    surface: Surface = Surface()
    knowledge: Knowledge = Knowledge()
    time: Time = Time()
    objective: ImportPath | None = None

    layouts: Mode = "independent"
    layout_correlation: Fraction = 0.999
    draws_per_layout: Count = 1
    fading: Mode = "independent"
    fading_correlation: Fraction = 0.9
    fixed_seed: NonNegativeInt = 0

    circuit_power_w: PositiveFloat = 1.0
    element_power_w: NonNegativeFloat = 0.005
    amplifier_efficiency: Annotated[float, Field(gt=0, le=1)] = 1.0

    @property
    def nodes(self) -> dict[str, Nodes]:
        """By role, apart from the base station and the surfaces."""
        raise NotImplementedError

    @property
    def moving_nodes(self) -> dict[str, Nodes]:
        """The `nodes` that move in an online episode."""
        return {
            role: nodes for role, nodes in self.nodes.items() if role not in self.stationary_roles
        }

    def has_stationary_anchor(self, nodes: Nodes) -> bool:
        """Return whether `nodes` are placed near those of a stationary role, with no region."""
        return nodes.placement.shape is None and nodes.near in self.stationary_roles

    @property
    def irs_near(self) -> str:
        """The role at whose centroid the surface stands, unless it is placed."""
        return next(iter(self.nodes))

    @property
    def needed_arrays(self) -> dict[str, ChannelArray]:
        return self.arrays

    @classmethod
    def usual_arrays(cls, channels: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `channels` that are not optional."""
        return {name: each for name, each in channels.items() if not cls.arrays[name].optional}

    @property
    def blank_arrays(self) -> Collection[str]:
        """Needed arrays that are zero in this scenario, and that a file may leave out."""
        return ()

    @classmethod
    def suiting(cls, names: Collection[str]) -> Self:
        """The default scenario for a file that has these arrays."""
        return cls.parse({})

    @property
    def timing(self) -> Timing:
        """What differs between static and online scenarios."""
        return StaticTiming(self) if self.time.slots is None else OnlineTiming(self)

    @property
    def is_online(self) -> bool:
        return self.timing.is_online

    @property
    def packet_traffic(self) -> Traffic | None:
        """None with full buffers."""
        return None

    @property
    def num_queues(self) -> int:
        """The senders that packets can arrive at."""
        return 0

    @property
    def score(self) -> str:
        """The metric that ranks methods."""
        if self.objective:
            return "objective"
        return self.rate_score if self.packet_traffic is None else "lost_share"

    @property
    def score_sign(self) -> int:
        """1 where a higher score is better, and -1 where a lower one is."""
        return -1 if self.score == "lost_share" else 1

    def score_text(self, value: float, unit: bool = True) -> str:
        if self.objective:
            return f"{value:.4g}"
        if self.packet_traffic is None:
            return f"{value:.1f}" + unit * (" weighted" * self.has_weighted_rates + " bit/s/Hz")
        return f"{value:.2%}" + unit * (" lost" + ", weighted" * bool(self.queue_weights))

    @property
    def has_weighted_rates(self) -> bool:
        """Whether any rate has a weight other than 1 in the `rate_score`."""
        return False

    @property
    def env_defaults(self) -> dict[str, Any]:
        """The env settings whose defaults this scenario changes."""
        return ({"reward": "objective"} if self.objective else {}) | self.timing.env_defaults

    @property
    def learner_limits(self) -> dict[str, int]:
        """The most that these learner settings are by default, so that training fits in memory."""
        return {}

    def holds_auction(self, settings: EnvSettings) -> bool:
        """Whether agents bid for blocks that each only one can have, so that they have prices."""
        return False

    def best_action(self) -> dict[str, Any]:
        """The env settings with which learners do best here, if those are not the defaults."""
        return {}

    def steers_in_steps(self, settings: EnvSettings) -> bool:
        """Whether the phases can take several steps on one slot's bids."""
        return False

    def sets_cu_powers(self, settings: EnvSettings) -> bool:
        """Return whether the agents choose the powers of cellular users."""
        return False

    def check_env(self, settings: EnvSettings) -> None:
        """Raises a `FieldError` for env settings that this system cannot take."""

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one draw of each needed array."""
        size = {axis: getattr(self, setting) for axis, setting in self.sizes.items()}
        return {
            name: tuple(size[a] for a in array.axes if a != array.squeezed or size[a] > 1)
            for name, array in self.needed_arrays.items()
        }

    @property
    def draw_bytes(self) -> int:
        """Memory that scoring one draw takes, with its intermediate arrays."""
        return 128 * sum(map(math.prod, self.shapes.values()))

    @property
    def draws_held(self) -> float:
        """The memory of one draw with its scatterers and pending reports, in `draw_bytes`."""
        return self.timing.draws_held

    @property
    def elements_per_surface(self) -> list[int]:
        surfaces = len(self.irs_positions_m or [None])
        each, extra = divmod(self.num_elements, surfaces)
        return [each + (place < extra) for place in range(surfaces)]

    @property
    def wavelength_m(self) -> float:
        return LIGHT_M_PER_S / self.carrier_hz

    @property
    def has_aperture_hops(self) -> bool:
        return any(self.link_model(name).model == "aperture" for name in self._live_arrays())

    def is_spatially_correlated(self, name: str) -> bool:
        """Return whether the scattered part of array `name` is correlated between elements."""
        if not (self.has_layout and self.arrays[name].is_hop):
            return False
        setting = self.panel.spatial_correlation
        return self.link_model(name).model == "aperture" if setting is None else setting

    def heights_m(self, role: str) -> list[float]:
        """Of the role's nodes: one for each, or one for all."""
        if role == STATION:
            return heights_m((self.station.position_m,), self.station.height_m)
        if role == IRS:
            return heights_m(self.irs_positions_m, self.panel.height_m)
        placement = self.nodes[role].placement
        return heights_m(placement.positions_m, placement.height_m)

    def link_model(self, name: str) -> LinkModel:
        return self.propagation.link_model(name, self.arrays[name].is_hop)

    def scattered_share(self, name: str) -> float:
        """The share of a link's power that fades, and so ages, beside its line of sight."""
        return 1 / (1 + self.link_model(name).rician_factor) if self.has_layout else 1.0

    def count_moving_ends(self, name: str) -> int:
        """Return how many ends of a link of array `name` are users, who move in time."""
        stationary_roles = (STATION, IRS, *self.stationary_roles)
        return sum(role not in stationary_roles for role in self.arrays[name].roles)

    def compute_fading_correlation(self, name: str, lag_slots: int) -> float:
        """Return the autocorrelation of the scattered part of array `name`, at the users' speed."""
        if self.time.fading_model == "markov":
            return self.time.compute_jakes_factor(self.carrier_hz, 1) ** lag_slots
        factor = self.time.compute_jakes_factor(self.carrier_hz, lag_slots)
        return factor ** self.count_moving_ends(name)

    def compute_report_correlation(self, name: str) -> float:
        """Return the correlation between array `name` when it is measured and when it is used."""
        return self.timing.compute_report_correlation(name)

    @property
    def knows_channels(self) -> bool:
        """Whether the channels that a method sees are the true ones."""
        timing = self.timing
        is_outdated = timing.report_delay_slots and timing.has_motion
        return self.knowledge == Knowledge() and not is_outdated

    @property
    def is_certain(self) -> bool:
        """Whether a method can work out exactly what its decision will score."""
        return self.knows_channels and self.surface.phase_noise_kappa is None

    @property
    def warmup_slots(self) -> int:
        """The slots that a method runs before an episode is scored, so that queues are steady."""
        return self.timing.warmup_slots

    @property
    def queue_weights(self) -> tuple[float, ...] | None:
        """The weight of each queue's packets in `lost_share`. None is all ones."""
        return None

    def shortened(self, slots: int) -> Self:
        """Return the scenario with no warm-up, and at most `slots` slots after the report delay."""
        changes = self.timing.build_truncation_changes(slots)
        return self.replace(**changes) if changes else self

    def made_certain(self) -> Self:
        """The same scenario with exactly known channels and no phase noise."""
        return self.made_current().replace(surface={"phase_noise_kappa": None})

    def made_current(self) -> Self:
        """The same scenario with channels that are known exactly, and at once."""
        return self.replace(knowledge=Knowledge().dump(), time={"report_delay_slots": 0})

    @property
    def has_layout(self) -> bool:
        """Whether nodes have positions."""
        return True

    @property
    def modes(self) -> dict[str, Mode]:
        """How the `layouts`, if there are any, and the `fading` change from draw to draw."""
        return ({"layouts": self.layouts} if self.has_layout else {}) | {"fading": self.fading}

    @property
    def has_one_channel(self) -> bool:
        """Whether all draws, for training, validation and test, have the same true channels."""
        return set(self.modes.values()) == {"fixed"}

    @property
    def related_draws(self) -> int:
        """How many draws in a row count as one in statistics: they share or correlate layouts, or
        correlate fading. Correlated draws count as independent `TIME_CONSTANTS` apart.
        """
        hold = self.draws_per_layout if self.modes.get("layouts", "fixed") != "fixed" else 1
        steps = {"layouts": (hold, self.layout_correlation), "fading": (1, self.fading_correlation)}
        memories = [
            length * TIME_CONSTANTS / max(1 - correlation, 1e-9)
            for part, (length, correlation) in steps.items()
            if self.modes.get(part) == "correlated"
        ]
        return hold * math.ceil(max(memories, default=1) / hold)

    @property
    def plugins(self) -> list[str]:
        """The import paths of the user's code that makes and scores this scenario's draws."""
        return import_paths([*self.world_plugins, self.objective, self.system])

    @property
    def world_plugins(self) -> list[str]:
        """Those of the user's path loss and movement."""
        return import_paths([self.propagation.path_loss, self.time.movement])

    def without_plugins(self) -> Self:
        """With our own path loss, movement and score in place of any of the user's."""
        return self.replace(
            objective=None, propagation={"path_loss": None}, time={"movement": MOVEMENTS[0]}
        )

    def draw_facts(self) -> dict[str, Any]:
        """What statistics need to know. Runs store it, so that reading them imports no system."""
        return {
            "score": self.score,
            "score_sign": self.score_sign,
            "modes": sorted(set(self.modes.values())),
            "related_draws": self.related_draws,
            "is_certain": self.is_certain,
            "generating": list(self.generating),
        }

    def generating_settings(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json", include=set(self.generating)))

    def for_file(self) -> Self:
        """The scenario for a file's channels, of which no geometry or line of sight is known."""
        self.timing.validate_channel_file()
        plain = self.parse(self.model_dump(exclude=set(self.generating)))
        return plain.replace(propagation={"rician_factor": 0}) if plain.has_layout else plain

    def with_file(self, sizes: Mapping[str, int], blank: Collection[str]) -> Self:
        """The scenario for a file with these sizes of axes, whose `blank` arrays are all zero."""
        return self.for_file().replace(**{self.sizes[axis]: size for axis, size in sizes.items()})

    def unused(self) -> Iterator[Unused]:
        if self.layouts != "correlated":
            yield Unused("layout_correlation", "layouts", "'layouts: correlated'")
        if self.fading != "correlated":
            yield Unused("fading_correlation", "fading", "'fading: correlated'")
        if self.layouts == "fixed":
            yield Unused("draws_per_layout", "layouts", "layouts that change")
        if "fixed" not in self.modes.values():
            yield Unused("fixed_seed", "fading", "fixed layouts or fading")
        models = [self.link_model(name) for name in self._live_arrays()]
        yield from self.propagation.unused_by(models)
        has_panel = self.has_layout and self.num_elements  # `check` compares it with the aperture
        has_models = self.has_layout and any(each.model != "power-law" for each in models)
        if not (self.timing.has_motion or has_panel or has_models):
            needs = "an IRS with a position, a two-ray or 3GPP path loss, or users that move"
            yield Unused("carrier_hz", "propagation.path_loss", needs)
        if self.irs_positions_m and all(point[2:] for point in self.irs_positions_m):
            yield Unused("panel.height_m", "irs_positions_m", "positions with no z")
        if not self.num_elements:
            sections = self.model_dump(include={"surface", "panel", "irs_positions_m"})
            for key in (*flatten(sections), "element_power_w"):
                yield Unused(key, "num_elements", "an IRS", combines=key.startswith("surface."))
        yield from super().unused()

    def _live_arrays(self) -> list[str]:
        return [name for name in self.needed_arrays if name not in self.blank_arrays]

    @model_validator(mode="before")
    @classmethod
    def _name_own_system(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_fields["system"].is_required():
            return {"system": f"{cls.__module__}:{cls.__qualname__}", **data}
        return data

    @model_validator(mode="before")
    @classmethod
    def _replace_presets_regions(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or "preset" not in data:
            return data
        roles = [key for key, field in cls.model_fields.items() if field.annotation is Placement]
        given = (role for role in roles if isinstance(data.get(role), Mapping))
        return {**data, **{role: Placement.replacing(data[role]) for role in given}}

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.draw_bytes > MAX_DRAW_BYTES:
            sizes = ", ".join(f"{key} {size}" for key, size in self if key in self.sizes.values())
            raise ValueError(
                f"{sizes}: one draw would need {self.draw_bytes / 2**30:,.1f} GiB of memory, "
                f"and the limit is {MAX_DRAW_BYTES / 2**30:g} GiB"
            )
        return self

    @model_validator(mode="after")
    def _check_time(self) -> Self:
        self.timing.validate()
        if self.draw_bytes > MAX_DRAW_BYTES / self.draws_held:
            raise FieldError("time.report_delay_slots", "so many reports would not fit in memory")
        return self

    @model_validator(mode="after")
    def _check_surfaces(self) -> Self:
        counts = self.elements_per_surface
        if self.num_elements and not all(counts):
            raise FieldError("irs_positions_m", "there are more surfaces than num_elements")
        for count in (count for count in counts if count % (self.panel.rows or 1)):
            raise FieldError("panel.rows", f"{self.panel.rows} rows do not divide {count} elements")
        for key in ("facing_deg", "tilt_deg"):
            angles = getattr(self.panel, key)
            if isinstance(angles, tuple) and len(angles) not in (1, len(counts)):
                raise FieldError(f"panel.{key}", f"{len(angles)} values for {len(counts)} surfaces")
        return self

    @model_validator(mode="after")
    def _check_links(self) -> Self:
        kinds = [*GROUPS, *self.arrays]
        for kind in (kind for kind in self.propagation.links if kind not in kinds):
            raise FieldError(f"propagation.links.{kind}", "unknown key" + suggestion(kind, kinds))
        for name in self._live_arrays() if self.propagation.links else ():
            model = self.link_model(name)
            if model.model == "aperture" and not self.arrays[name].is_hop:
                raise FieldError(
                    "propagation.links",
                    f"model 'aperture' applies to hops of the IRS, and {name} is a direct link",
                )
            least_m = 1 if model.is_3gpp else 0 if model.model == "two-ray" else -math.inf
            for role in (r for r in self.arrays[name].roles if min(self.heights_m(r)) <= least_m):
                raise FieldError(
                    "propagation.links",
                    f"{model.model} on {name} needs a height_m above {least_m} for each {role}",
                )
        return self


def counted_from_lists(data: Any, counts: Mapping[str, tuple[str, ...]]) -> Any:
    """`data` with each count that it leaves out taken from the first of its dotted lists given."""
    if not isinstance(data, Mapping):
        return data
    flat = flatten(data)
    for count, keys in counts.items():
        if lists := [flat[key] for key in keys if isinstance(flat.get(key), list | tuple)]:
            data = {count: len(lists[0]), **data}
    return data


def check_lists(scenario: Scenario, counts: Mapping[str, tuple[str, ...]]) -> None:
    """Refuses a list, such as of weights or positions, whose length is not its count."""
    for count, keys in counts.items():
        for key in keys:
            if (values := attrgetter(key)(scenario)) and len(values) != getattr(scenario, count):
                kind = "positions" if key.endswith("_m") else "weights"
                nodes = f"{getattr(scenario, count)} {count.removeprefix('num_')}"
                raise FieldError(key, f"{len(values)} {kind} for {nodes}")
