"""From a scenario of format 2, and the entries of its `mix`, to those of format 3."""

from collections.abc import Mapping, Sequence
from typing import Any

from irslab.config.base import flatten, merge
from irslab.migrations import released
from irslab.migrations.released import Values


def migrate_scenario(scenario: Mapping[str, Any], uses_files: bool) -> Values:
    for marker, additions in released.FORMAT_3_ADDITIONS.items():
        scenario = merge(scenario, additions if marker in scenario else {})
    return merge(scenario, _select_channel_settings(flatten(scenario), uses_files))


def migrate_mix(mix: Sequence[Mapping[str, Any]], scenario: Mapping[str, Any]) -> list[Values]:
    """Return entries that give the released scenarios when laid over the migrated `scenario`."""
    return [_migrate_mix_entry(entry, flatten(scenario)) for entry in mix]


def list_matching_presets(scenario: Mapping[str, Any]) -> list[str] | None:
    """Return the presets that a released scenario may have started from, the likeliest first.

    Released runs did not record their preset, so any that shares a value with the scenario counts.
    The presets of a user's system are unknown, which gives None.
    """
    values = flatten(scenario)
    if values["system"] not in released.RELEASED_PRESETS:
        return None
    match_counts = {
        name: sum(key in values and values[key] == value for key, value in preset.items())
        for name, preset in released.RELEASED_PRESETS.items()
        if name.partition("-")[0] == values["system"]
    }
    names = [name for name, count in match_counts.items() if count or name == values["system"]]
    return sorted(names, key=match_counts.__getitem__, reverse=True)


def _migrate_mix_entry(entry: Mapping[str, Any], base_values: Values) -> Values:
    changes = flatten(entry)
    if (preset := changes.get("preset")) is not None:  # the entry starts from that preset instead
        defaults = released.RELEASED_PRESET_DEFAULTS.get(preset, {})
        changes = defaults | released.RELEASED_PRESETS.get(preset, {}) | changes
        return changes | _select_channel_settings(changes, uses_files=False)
    inherited = _select_channel_settings(base_values, uses_files=False) | changes
    required = _select_channel_settings(base_values | changes, uses_files=False)
    corrections = {key: value for key, value in required.items() if inherited[key] != value}
    return changes | corrections if corrections else dict(entry)


def _select_channel_settings(values: Values, uses_files: bool) -> Values:
    """Return the format 3 values of the settings whose defaults changed, for released `values`.

    One that had no effect takes its new default, so that the scenario equals a new one with the
    same channels. A setting that `values` lacks had its released default.
    """
    is_online = values.get("time.slots") is not None
    has_hops = not (uses_files or values.get("channel_model") == "rayleigh")
    has_hops = has_hops and values.get("num_elements") != 0
    settings: Values = {"time.fading_model": "markov" if is_online else "jakes"}
    for key, default in released.RELEASED_HOPS.items():
        value = values.get(key, default)
        settings[key] = released.FORMAT_3_HOPS[key] if value == default and not has_hops else value
    carrier_hz = values.get("carrier_hz", released.RELEASED_CARRIER_HZ)
    models = {value for key, value in values.items() if key.endswith(".model")}
    uses_carrier = has_hops or is_online or not models <= {None, "power-law"}
    if (
        carrier_hz == released.RELEASED_CARRIER_HZ
        and not uses_carrier
        and "pairs_per_block" in values
    ):
        carrier_hz = released.FORMAT_3_D2D_CARRIER_HZ
    return settings | {"carrier_hz": carrier_hz}
