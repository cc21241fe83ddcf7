"""The settings of an experiment or an evaluation, as any stored file has them."""

from collections.abc import Mapping
from typing import Any

from irslab.config.base import merge
from irslab.migrations import released
from irslab.migrations.released import Values
from irslab.migrations.scenario import migrate_mix, migrate_scenario
from irslab.uris import contains_secret


def migrate_settings(settings: Mapping[str, Any], version: int, uses_files: bool) -> Values:
    """Return `settings` of format `version` as the explicit settings that they ran with."""
    migrated = _upgrade_format_1(settings, uses_files) if version == 1 else dict(settings)
    migrated.pop("defaults", None)
    if env := migrated.get("env"):  # the released step of `beams` ignored the amplitude
        is_lossy = migrated["scenario"]["surface"]["min_amplitude"] < 1
        is_affected = is_lossy and env.get("irs_action") == "beams"
        migrated["env"] = env | {"amplitude_slope": not is_affected, "power_action": "share"}
    if "critic_reads_bid" in (learner := migrated.get("learner") or {}):  # DDPG, or a subclass
        migrated["learner"] = learner | {"critic_bid_sharpness": 4.0}
    if migrated.get("trained"):
        migrated["trained"] = migrate_training_facts(migrated["trained"])
    return _migrate_scenarios(migrated, uses_files)


def migrate_training_facts(facts: Mapping[str, Any]) -> Values:
    """The facts of a method that was trained elsewhere have no scenario."""
    uses_files = bool(facts.get("channels"))
    return _migrate_scenarios(facts, uses_files) if "scenario" in facts else dict(facts)


def is_outdated(settings: Mapping[str, Any], version: int) -> bool:
    """Return whether scores stored under these migrated settings cannot be compared with new ones.

    Format 3 changed the estimator and the count of lost packets. Format 1 also planned with no
    margin for phase noise, and its per-channel search chose on the true channel.
    """
    scenario, env = settings["scenario"], settings.get("env")
    knowledge = scenario["knowledge"]
    is_uncertain = knowledge["error_db"] is not None or knowledge["ageing_correlation"] < 1
    is_uncertain |= version == 1 and scenario["surface"]["phase_noise_kappa"] is not None
    is_search = settings.get("protocol") == "per-channel search"
    uses_margin = not env or env["allocation"] == "solver" or is_search
    return scenario["time"]["slots"] is not None or (is_uncertain and uses_margin)


def remove_secrets(value: Any) -> Any:
    """Released versions could store part of a URI's secret. Such a URI becomes None."""
    if isinstance(value, Mapping):
        return {key: remove_secrets(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(remove_secrets, value))
    return None if contains_secret(value) else value


def _migrate_scenarios(settings: Mapping[str, Any], uses_files: bool) -> Values:
    migrated = {**settings, "scenario": migrate_scenario(settings["scenario"], uses_files)}
    if settings.get("mix"):
        migrated["mix"] = migrate_mix(settings["mix"], settings["scenario"])
    return migrated


def _upgrade_format_1(settings: Mapping[str, Any], uses_files: bool) -> Values:
    """Return the settings in format 2."""
    system = settings["scenario"]["system"]
    scenario = merge(released.FORMAT_1_SYSTEMS[system], released.FORMAT_1_SCENARIO)
    scenario = merge(scenario, settings["scenario"])
    if uses_files:
        scenario = merge(merge(scenario, released.FILE_SCENARIO), released.FILE_SYSTEMS[system])
    upgraded = {**settings, "scenario": scenario}
    if settings.get("env"):
        upgraded["env"] = released.FORMAT_1_ENV | settings["env"]
    if learner := settings.get("learner"):
        additions = released.FORMAT_1_ALGORITHMS[learner["algorithm"]]
        upgraded["learner"] = released.FORMAT_1_LEARNER | additions | learner
        # A sweep over `learner.algorithm` named all its runs after the first algorithm.
        if settings["name"] in released.FORMAT_1_LABELS.values():
            upgraded["name"] = released.FORMAT_1_LABELS[learner["algorithm"]]
    return upgraded
