"""How each kind of link loses power and fades."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat

from irslab.config.base import Settings, Unused
from irslab.config.plugins import ImportPath
from irslab.units import db_to_ratio

Exponent = Annotated[float, Field(ge=0, le=8)]
Shadowing = Annotated[float, Field(ge=0, le=30)]
Level = Annotated[float, Field(ge=-250, le=250)]
Model = Literal[
    "aperture", "power-law", "two-ray", "umi", "umi-los", "umi-nlos", "uma", "uma-los", "uma-nlos"
]

GROUPS = ("all", "direct", "irs")
DEFAULT_BLOCKAGE_DB = 20.0
DEFAULT_IRS_EXPONENT, DEFAULT_ELEMENT_GAIN = 2.2, 2.0


class LinkSettings(Settings):
    """What is set apart for one kind of link. A setting that is left out is inherited."""

    model: Model | None = None
    loss_at_1m_db: Level | None = None
    exponent: Exponent | None = None
    gain_db: Level | None = None
    shadowing_db: Shadowing | None = None
    rician_factor: NonNegativeFloat | None = None
    fades: bool | None = None
    blockage: Annotated[float, Field(ge=0, le=1)] | None = None
    blockage_db: Annotated[float, Field(ge=0, le=250)] | None = None


class LinkModel(NamedTuple):
    """All that holds for one kind of link. `gain` is linear, and `rician_factor` may be infinite.

    `shadowing_db` is None for the 3GPP model's own. `sources` names the setting that gave each
    value; one that had no effect is left out.
    """

    model: Model
    gain_at_1m: float
    exponent: float
    gain: float
    shadowing_db: float | None
    rician_factor: float
    blockage: float
    blockage_db: float
    sources: frozenset[str]

    @property
    def is_3gpp(self) -> bool:
        return self.model.startswith("um")


class Propagation(Settings):
    """Direct links have the mean power gain `gain_at_1m * d^-exponent`, or what `path_loss`
    returns. Hops have the `aperture` model, unless a value of the power law is set for them.

    `links` sets kinds of link apart. Its keys, from the weakest, are `all`; `direct`, or `irs` for
    hops to and from the surface; and the name of a channel array.
    """

    gain_at_1m: PositiveFloat = 1e-2
    direct_exponent: Exponent = 4.0
    irs_exponent: Exponent | None = None
    element_gain: PositiveFloat | None = None
    shadowing_db: Shadowing = 8.0
    rician_factor: NonNegativeFloat = 10.0
    path_loss: ImportPath | None = None
    links: dict[str, LinkSettings] = Field(default_factory=dict)

    def link_model(self, name: str, is_hop: bool) -> LinkModel:
        """For the channel array `name`. A reflection gains `element_gain`, half on each hop."""
        flat = {"exponent": "irs_exponent", "rician_factor": "rician_factor"}
        if not is_hop:
            flat = {"exponent": "direct_exponent", "shadowing_db": "shadowing_db"}
        source = flat | {"loss_at_1m_db": "gain_at_1m"}
        given = {key: getattr(self, setting) for key, setting in flat.items()}
        for kind in filter(self.links.__contains__, ("all", "irs" if is_hop else "direct", name)):
            own = self.links[kind].model_dump(exclude_none=True)
            given, source = given | own, source | {key: f"links.{kind}.{key}" for key in own}
        power_law_values = (
            *(given.get(key) for key in ("exponent", "loss_at_1m_db")),
            self.element_gain,
            self.path_loss,
        )
        is_power_law = not is_hop or any(value is not None for value in power_law_values)
        model, idle = given.get("model", "power-law" if is_power_law else "aperture"), set()
        has_element_gain = is_hop and model != "aperture"
        hop_gain = math.sqrt(self.element_gain or DEFAULT_ELEMENT_GAIN) if has_element_gain else 1
        if model != "power-law":
            idle |= {"exponent", "loss_at_1m_db"}
        elif self.path_loss is not None:
            idle.add("loss_at_1m_db")
        if model.startswith("um") and source.get("shadowing_db", "shadowing_db") == "shadowing_db":
            given["shadowing_db"] = None
            idle.add("shadowing_db")
        idle |= set() if given.get("fades", True) else {"rician_factor"}
        idle |= set() if given.get("blockage") else {"blockage_db"}
        sources = {setting for key, setting in source.items() if key not in idle}
        sources |= {"element_gain"} if has_element_gain else set()
        sources |= {"path_loss"} if model == "power-law" else set()
        loss_db = given.get("loss_at_1m_db")
        return LinkModel(
            model,
            self.gain_at_1m if loss_db is None else db_to_ratio(-loss_db),
            DEFAULT_IRS_EXPONENT if given["exponent"] is None else given["exponent"],
            db_to_ratio(given.get("gain_db", 0)) * hop_gain,
            given.get("shadowing_db", 0.0),
            given.get("rician_factor", 0.0) if given.get("fades", True) else math.inf,
            given.get("blockage", 0.0),
            given.get("blockage_db", DEFAULT_BLOCKAGE_DB),
            frozenset(sources),
        )

    def unused_by(self, models: list[LinkModel]) -> Iterator[Unused]:
        """The settings on which none of these models rests."""
        used = {setting for model in models for setting in model.sources}
        own = [f"links.{kind}.{key}" for kind, each in self.links.items() for key, _ in each]
        for key in [*(key for key, _ in self if key != "links"), *own]:
            if key not in used:
                yield Unused(
                    f"propagation.{key}", "propagation.path_loss", "a link that it applies to"
                )
