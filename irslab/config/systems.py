"""From the name of a system or a preset to the class that reads its settings."""

from collections.abc import Mapping
from typing import Any

from irslab.config.base import FieldError, choose
from irslab.config.d2d import D2DScenario
from irslab.config.miso import MisoScenario
from irslab.config.plugins import is_import_path, load_plugin, wrap_plugin_errors
from irslab.config.scenario import Scenario

SYSTEMS: dict[str, type[Scenario]] = {"d2d": D2DScenario, "miso": MisoScenario}
PRESETS = {name: system for system in SYSTEMS.values() for name in system.presets}
DEFAULT_SCENARIO: Scenario = D2DScenario()


def scenario_class(data: Mapping[str, Any]) -> type[Scenario]:
    """The class that reads `data`: its system's import path, else its preset's or its system's."""
    system = data.get("system", DEFAULT_SCENARIO.system)
    if isinstance(system, str) and is_import_path(system):
        with wrap_plugin_errors("system", system):
            found = load_plugin(system)
        if not (isinstance(found, type) and issubclass(found, Scenario)):
            raise FieldError("system", f"{system} is no subclass of Scenario")
        return found
    if "preset" in data:
        chosen = choose("preset", data["preset"], PRESETS)
    else:
        chosen = choose("system", system, SYSTEMS)
    # A key of another system is no misspelling: the preset is missing, or wrong.
    for key in (key for key in data if key not in chosen.model_fields):
        for name, other in SYSTEMS.items():
            if key in other.model_fields:
                raise FieldError(key, f"only the {name} system has it; write 'preset: {name}'")
    return chosen
