"""The settings of the multi-user MISO system."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import NonNegativeFloat, model_validator

from irslab.config.base import FieldError, Unused, flatten
from irslab.config.geometry import Nodes, Placement, Span
from irslab.config.propagation import Propagation
from irslab.config.scenario import (
    ChannelArray,
    Count,
    Decibels,
    NoiseFigure,
    Scenario,
    check_lists,
    counted_from_lists,
)
from irslab.units import db_to_ratio

if TYPE_CHECKING:
    from irslab.config.env import EnvSettings

LISTS = {"num_users": ("user_weights", "users.positions_m")}


class MisoScenario(Scenario):
    """A base station with several antennas that serves single-antenna users through the IRS."""

    presets: ClassVar = {
        "miso": {},
        "miso-geometric": {
            "channel_model": "rician",
            "carrier_hz": 700e6,
            "irs_positions_m": [[50, 10]],
            "panel": {"facing_deg": [-90]},
            "direct_path": True,
            "power_db": 0,
            "noise_db": -120,
        },
        "miso-3d": {
            "channel_model": "rician",
            "num_users": 3,
            "num_elements": 100,
            "station": {"position_m": [100, -100, 0], "facing_deg": 90},
            "irs_positions_m": [[0, 0, 0]],
            "panel": {"rows": 10, "facing_deg": [0]},
            "users": {"x_range_m": [5, 35], "y_range_m": [-35, 35], "height_m": -20},
            "direct_path": True,
            "propagation": {
                "direct_exponent": 3.67,
                "element_gain": 1,
                "shadowing_db": 0,
                "links": {"direct": {"loss_at_1m_db": 32.6}, "irs": {"loss_at_1m_db": 30}},
            },
            "power_db": -10,
            "noise_db": -115,
        },
    }
    implementation: ClassVar = "irslab.systems.miso.system:Miso"
    rate_score: ClassVar = "sum_se"
    arrays: ClassVar = {
        "bs_irs": ChannelArray("irs:N", "bs:M"),
        "irs_user": ChannelArray("user:K", "irs:N"),
        "bs_user": ChannelArray("user:K", "bs:M"),
    }
    sizes: ClassVar = {"N": "num_elements", "K": "num_users", "M": "num_antennas"}
    central_env: ClassVar = {"preset": "miso-paper"}
    generating: ClassVar = (
        *Scenario.generating,
        "channel_model",
        "user_centre_m",
        "user_radius_m",
        "users",
    )

    system: Literal["miso"] = "miso"
    num_antennas: Count = 8
    num_users: Count = 8
    num_elements: Count = 32
    power_db: Decibels = 20.0
    noise_db: Decibels = 0.0
    noise_figure_db: NoiseFigure = 0.0
    direct_path: bool = False
    user_weights: tuple[NonNegativeFloat, ...] | None = None
    channel_model: Literal["rayleigh", "rician"] = "rayleigh"
    user_centre_m: Span = (60.0, 0.0)
    user_radius_m: NonNegativeFloat = 10.0
    users: Placement = Placement()

    @property
    def power_w(self) -> float:
        return db_to_ratio(self.power_db)

    @property
    def noise_w(self) -> float:
        return db_to_ratio(self.noise_db + self.noise_figure_db)

    @property
    def nodes(self) -> dict[str, Nodes]:
        placement = self.users.or_disc(self.user_centre_m, self.user_radius_m)
        return {"user": Nodes(self.num_users, placement)}

    @property
    def has_weighted_rates(self) -> bool:
        return any(weight != 1 for weight in self.user_weights or ())

    @property
    def has_layout(self) -> bool:
        return self.channel_model == "rician"

    @property
    def blank_arrays(self) -> Collection[str]:
        return () if self.direct_path else ("bs_user",)

    def with_file(self, sizes: Mapping[str, int], blank: Collection[str]) -> Self:
        return super().with_file(sizes, blank).replace(direct_path="bs_user" not in blank)

    @property
    def draw_bytes(self) -> int:
        nodes = self.num_antennas + self.num_users
        return 96 * nodes * (self.num_elements + nodes)

    def check_env(self, settings: EnvSettings) -> None:
        if settings.reward in ("shortfall", "qos"):
            raise FieldError("env.reward", "MISO has no minimum rates; use 'served', the sum rate")
        if settings.irs_action == "rates":
            raise FieldError("env.irs_action", "'rates' is for D2D pairs; users bid with 'beams'")
        if settings.observation == "interference":
            raise FieldError("env.observation", "'interference' is for D2D pairs; use 'local'")
        is_papers = settings.observation in ("state", "none") and settings.allocation == "agents"
        if settings.irs_action == "elements" and not is_papers:
            raise FieldError(
                "env.irs_action",
                "on MISO, 'elements' is the paper's single agent, which needs "
                "observation 'state' or 'none', and allocation 'agents'",
            )

    def unused(self) -> Iterator[Unused]:
        yield from super().unused()
        disc = ["user_centre_m", "user_radius_m"]
        if not self.has_layout:
            keys = [*disc, "layout_correlation", "draws_per_layout", "time.shadowing_distance_m"]
            keys += flatten(self.model_dump(include={"users", "station", "panel"}))
            keys += [] if self.has_one_channel and self.layouts == "fixed" else ["layouts"]
            yield from (Unused(key, "channel_model", "'channel_model: rician'") for key in keys)
        if self.users.shape:
            yield from (Unused(key, "users.radius_m", "users with no other region") for key in disc)

    @model_validator(mode="before")
    @classmethod
    def _count(cls, data: Any) -> Any:
        return counted_from_lists(data, LISTS)

    @model_validator(mode="after")
    def _check_users(self) -> Self:
        check_lists(self, LISTS)
        if self.user_weights is not None and not any(self.user_weights):
            raise FieldError("user_weights", "every weight is zero")
        placed = self.irs_positions_m is not None or self.propagation != Propagation()
        if placed and self.channel_model == "rayleigh":
            raise FieldError("channel_model", "positions and propagation need 'rician'")
        return self
