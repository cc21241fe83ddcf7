"""`run.json` of a training run, an evaluation or a study."""

from irslab.config.systems import SYSTEMS
from irslab.migrations import released
from irslab.migrations.released import Values
from irslab.migrations.scenario import list_matching_presets
from irslab.migrations.settings import is_outdated, migrate_settings, remove_secrets


def migrate_manifest(stored: Values) -> Values:
    """Return the manifest's fields in format 3. What an old format did not record stays unknown."""
    if (version := stored["format_version"]) == 3:
        return stored
    stored = remove_secrets(stored)
    settings = migrate_settings(stored["settings"], version, bool(stored["settings"]["channels"]))
    content = _build_format_1_content(settings) if version == 1 else dict(stored["content"])
    if stored["kind"] != "evaluation":
        content["presets"] = {"scenario": list_matching_presets(settings["scenario"])}
    if stored["kind"] != "study" and is_outdated(settings, version):
        content["outdated"] = True
        if stored["kind"] == "training":
            content["outdated_validation"] = True
    return stored | {"settings": settings, "content": content, "format_version": 3}


def _build_format_1_content(settings: Values) -> Values:
    """Format 1 had only the built-in systems, so nothing is imported here."""
    scenario = SYSTEMS[settings["scenario"]["system"]].parse(settings["scenario"])
    content: Values = {"draws": scenario.draw_facts()}
    if not settings.get("env") and settings["method"] not in released.FORMAT_1_SOLVERS:
        content["protocol"] = "own method"
    return content
