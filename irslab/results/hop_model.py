"""One spelling for power-law hops, so that equal scenarios have equal settings."""

from collections.abc import Mapping
from typing import Any

from irslab.config.base import merge
from irslab.config.propagation import (
    DEFAULT_ELEMENT_GAIN,
    DEFAULT_IRS_EXPONENT,
    LinkSettings,
    Propagation,
)


def expand_hop_model(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's `settings` with the model, exponent and gain of power-law hops written out.

    Each of the three selects the power law alone, and the others then have their defaults.
    """
    expanded = dict(settings)
    if "scenario" in (settings.get("trained") or {}):
        expanded["trained"] = expand_hop_model(settings["trained"])
    propagation = Propagation.parse(settings["scenario"]["propagation"])
    if propagation.link_model("irs", is_hop=True).model != "power-law":
        return expanded
    exponent = propagation.irs_exponent
    changes = {
        "irs_exponent": DEFAULT_IRS_EXPONENT if exponent is None else exponent,
        "element_gain": propagation.element_gain or DEFAULT_ELEMENT_GAIN,
        "links.irs": propagation.links.get("irs", LinkSettings()).dump() | {"model": "power-law"},
    }
    return expanded | {"scenario": merge(settings["scenario"], {"propagation": changes})}
