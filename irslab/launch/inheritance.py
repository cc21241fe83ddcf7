"""A run that resumes takes its stored value for each setting that the experiment leaves unset."""

import re
from collections.abc import Mapping
from typing import Any

from irslab.config.base import flatten, merge
from irslab.config.experiment import Experiment, overlay
from irslab.config.plugins import RLLIB, iterate_leaves
from irslab.config.scenario import Scenario
from irslab.errors import IrslabError
from irslab.results.manifest import Manifest

Values = dict[str, Any]

PRESET_SECTIONS = ("scenario", "env", "learner")
INHERITED_KEYS = (
    *PRESET_SECTIONS,
    *("mix", "protocol", "seed", "test_seed", "validation_draws", "test_draws", "budget"),
)
ANNEAL_STEPS = "learner.anneal_steps"
BUDGET_KEYS = ("budget.steps", "budget.minutes")


def inherit_settings(experiment: Experiment, stored: Manifest) -> Experiment:
    """Return `experiment` with the settings that its source leaves unset taken from `stored`.

    If the two do not combine, it is returned as it is, and `check_free` names the difference.
    """
    source = experiment.source
    values = select_stored_values(source, stored)
    for section, names in stored.content.get("presets", {}).items():
        if names and is_unset(f"{section}.preset", source):  # so that the record is kept
            values[f"{section}.preset"] = names[0]
    data = overlay(source, values)
    if stored.kind == "training":
        data.setdefault("name", stored.settings["name"])
    if stored.settings.get("search") and source.get("search"):
        data["search"] = stored.settings["search"] | source["search"]
    if _is_subset_of_mix(source.get("mix"), stored.settings.get("mix")):
        data["mix"] = stored.settings["mix"]
    try:
        return Experiment.parse(data)
    except IrslabError:
        return experiment


def select_stored_values(source: Mapping[str, Any], stored: Manifest) -> Values:
    """Return the dotted settings of `stored` that the experiment `source` inherits."""
    settings = stored.settings
    if stored.kind == "evaluation":
        sections = {"scenario": settings["scenario"], "test_seed": settings["seed"]}
        sections |= {} if settings["channels"] else {"test_draws": settings["draws"]}
    else:
        sections = {key: settings[key] for key in INHERITED_KEYS}
        for section, (name,) in _get_presets(source).items():
            stored_names = stored.content.get("presets", {}).get(section, ())
            if stored_names is not None and name not in stored_names:
                del sections[section]  # another preset sets its whole section
    values = flatten(sections)
    source_values = flatten(source)
    budget = [source_values.get(key) for key in BUDGET_KEYS]
    if any(budget) or ANNEAL_STEPS in source_values:  # without a budget, the schedule is one
        follows_budget = values.get(ANNEAL_STEPS) == values.get("budget.steps")
        if follows_budget and budget[0] != values.get("budget.steps"):
            values.pop(ANNEAL_STEPS, None)
        values = {key: value for key, value in values.items() if not key.startswith("budget.")}
    return {key: v for key, v in values.items() if is_unset(key, source) and is_inert(v)}


def list_presets(source: Mapping[str, Any], scenario: Scenario) -> dict[str, list[str]]:
    """Return a manifest's `presets`: for each section, the presets that it may have started from.

    A scenario that names none starts from its system's. A migrated manifest may have several
    names, or None for any.
    """
    default = {"scenario": [scenario.system]} if scenario.system in scenario.presets else {}
    return default | _get_presets(source)


def _get_presets(source: Mapping[str, Any]) -> dict[str, list[str]]:
    values = flatten(source)
    return {key: [values[f"{key}.preset"]] for key in PRESET_SECTIONS if f"{key}.preset" in values}


def is_unset(key: str, source: Mapping[str, Any]) -> bool:
    """Return whether nested `source` has no value at the dotted `key`. A null section is empty."""
    name, _, rest = key.partition(".")
    if name not in source or not rest:
        return name not in source
    section = source[name]
    return section is None or (isinstance(section, Mapping) and is_unset(rest, section))


def is_inert(value: object) -> bool:
    """Return whether `value` cannot name code, as import paths, dotted names and env ids can."""
    strings = (leaf for leaf in iterate_leaves(value) if isinstance(leaf, str))
    return all(re.fullmatch(rf"({RLLIB})?[\w -]*", text) for text in strings)


def _is_subset_of_mix(mix: Any, stored_mix: Any) -> bool:
    """Return whether each entry of `stored_mix` only adds inert values to that of `mix`."""
    if not (mix and stored_mix and len(mix) == len(stored_mix)):
        return False
    for entry, stored_entry in zip(mix, stored_mix, strict=True):
        values, stored_values = flatten(merge({}, entry)), flatten(stored_entry)
        additions = [value for key, value in stored_values.items() if key not in values]
        if not (values.items() <= stored_values.items() and is_inert(additions)):
            return False
    return True
