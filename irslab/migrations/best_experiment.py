"""The `best.yaml` of a released search, which users pass to commands as an experiment file."""

from collections.abc import Callable, Mapping

from irslab.config.base import Settings, flatten, merge
from irslab.migrations import released
from irslab.migrations.released import Values
from irslab.migrations.settings import migrate_settings

# Only a file that irslab wrote has all of these.
WRITTEN_KEYS = {"name", "env", "learner", "protocol", "seed", "test_seed", "budget", "resources"}
WRITTEN_SCENARIO_KEYS = {"system", "knowledge", "circuit_power_w"}


def migrate_best_experiment(data: Values, parse: Callable[[Values], Settings]) -> Values:
    """Return the experiment in format 3, or `data` itself if no released search wrote it.

    `parse` reads an experiment. It tells which settings the file must omit, as they have no effect.
    """
    if (version := _detect_version(data)) is None:
        return data
    migrated = migrate_settings(data, version, bool(data.get("channels")))
    sections = {key: migrated[key] for key in ("scenario", "env", "learner")}
    run = parse({key: value for key, value in migrated.items() if key != "full"})
    unused_keys = {unused.key for unused in run.unused()}
    values = {key: value for key, value in flatten(sections).items() if key not in unused_keys}
    anneal_steps = _compute_released_anneal_steps(data)
    if anneal_steps not in (None, run.dump()["learner"].get("anneal_steps")):
        values["learner.anneal_steps"] = anneal_steps
    return migrated | merge({}, values)


def _detect_version(data: Values) -> int | None:
    """Return the format of a released `best.yaml`, which has no version, or None for other data."""
    if not all(isinstance(data.get(key), Mapping) for key in ("scenario", "env", "learner")):
        return None
    scenario = data["scenario"]
    is_written = data.keys() >= WRITTEN_KEYS and scenario.keys() >= WRITTEN_SCENARIO_KEYS
    if not is_written or "noise_figure_db" in scenario:
        return None
    if "defaults" in data:
        return 2
    is_built_in = str(scenario["system"]) in released.FORMAT_1_SYSTEMS
    is_built_in &= str(data["learner"].get("algorithm")) in released.FORMAT_1_ALGORITHMS
    return 1 if is_built_in and "time" not in scenario else None


def _compute_released_anneal_steps(data: Values) -> int | None:
    """Return the schedule's length if the file leaves it to the budget and a released default."""
    values, algorithm = flatten(data), data["learner"].get("algorithm")
    if "learner.anneal_steps" in values or algorithm not in released.ANNEAL_STEPS:
        return None
    has_d2d_irs = "scenario.pairs_per_block" in values and values.get("scenario.num_elements") != 0
    is_tuned = data.get("defaults") == 2 and has_d2d_irs and not values.get("scenario.time.slots")
    limit = released.ANNEAL_STEPS[algorithm][is_tuned]
    return min(values.get("budget.steps") or limit, limit)
