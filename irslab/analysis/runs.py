"""One stored run in memory, with its settings split into scenario, method and seeds."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from irslab.config.base import flatten
from irslab.config.plugins import is_import_path
from irslab.results.manifest import CURVE, DRAWS, KNOWS_MORE, THIS_SCENARIO, Manifest
from irslab.results.tables import read_with_notes
from irslab.results.training_facts import training_facts
from irslab.storage.directory import Directory

SYSTEM = "scenario.system"
FIXED_SEED = "scenario.fixed_seed"
SCENARIO_CODE = "scenario.code"
OBJECTIVE, OBJECTIVE_CODE = "scenario.objective", "scenario.objective_code"
OUTDATED = "outdated"
IRS_ACTION, ALLOCATION, IRS_STEPS = "env.irs_action", "env.allocation", "env.irs_steps"
POWER_ACTION = "env.power_action"
TRAITS = ("protocol", "allocation", "irs_action", "learning")

# Settings that name, repeat or host a run, and change neither the problem nor the method.
INCIDENTAL = (
    "name",
    "seed",
    "test_seed",
    "policy",
    "labels",
    "draws",
    "test_draws",
    "resources",
    "budget.label",
    FIXED_SEED,
)

# Settings whose effect on a method the keys under `trained` state, alike for all kinds of run.
RESTATED = ("kind", "budget", "mix", "channels")
UNKNOWN = "unknown"
UNUSED = -1

Columns = dict[str, np.ndarray]


def is_incidental(key: str) -> bool:
    return key in INCIDENTAL or key.partition(".")[0] in INCIDENTAL


def is_scenario(key: str) -> bool:
    return key == "channels" or (key.startswith("scenario.") and key != FIXED_SEED)


class DrawFacts(NamedTuple):
    """A scenario's `draw_facts`."""

    score: str
    modes: list[str]
    related_draws: int
    is_certain: bool
    generating: list[str]
    score_sign: int = 1


class Seeds(NamedTuple):
    """The seeds that matter to a run. Within a scenario, `fixed` and `test` decide the draws."""

    fixed: int
    test: int
    method: int


@dataclass(frozen=True, eq=False)
class Study:
    folder: Directory
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.manifest.settings["name"]

    @property
    def space(self) -> dict[str, Any]:
        """A search's range for each setting."""
        return (self.manifest.settings.get("search") or {}).get("space", {})

    @property
    def is_search(self) -> bool:
        return self.manifest.settings.get("search") is not None


@dataclass(frozen=True, eq=False)
class Run:
    """`settings` has dotted keys. Its `seed` is the training seed (None for a solver), and its
    `channels` the hash of the file of test channels. `draws` is empty until the run has finished.

    Equal `draw_ids` mean the same draw, also between runs. Draws with equal `blocks` are related,
    and count as one in an interval.
    """

    folder: Directory
    name: str
    settings: dict[str, Any]
    point: dict[str, Any]
    versions: dict[str, str]
    study: Study | None
    seeds: Seeds
    facts: DrawFacts = field(repr=False)
    traits: dict[str, str] = field(repr=False)
    constant_validation: float = field(repr=False)
    draws: Columns = field(repr=False)
    curve: Columns = field(repr=False)
    draw_ids: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    blocks: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64), repr=False)

    @cached_property
    def scenario(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if is_scenario(key)}

    @cached_property
    def scenario_id(self) -> frozenset[tuple[str, Any]]:
        return frozenset(self.scenario.items())

    @cached_property
    def method(self) -> dict[str, Any]:
        """The settings of the method, as opposed to those of the problem."""
        return {
            key: value
            for key, value in self.settings.items()
            if key not in self.scenario
            and not is_incidental(key)
            and key.partition(".")[0] not in RESTATED
        }

    @property
    def mixed_settings(self) -> set[str]:
        """The dotted settings of the scenario that varied while its policy trained."""
        mix = map(json.loads, self.settings.get("trained.mix") or ())
        return {f"scenario.{key}" for changes in mix for key in flatten(changes)}

    @property
    def action(self) -> dict[str, Any]:
        """The env settings that define its agents' actions, where they have an effect."""
        irs_action, has_irs = self.settings.get(IRS_ACTION), self.settings["scenario.num_elements"]
        is_effective = {
            IRS_ACTION: has_irs or irs_action == "rates",
            ALLOCATION: True,
            IRS_STEPS: has_irs and irs_action == "rates",
            POWER_ACTION: self.settings.get(ALLOCATION) == "agents"
            and self.settings.get("scenario.num_cus"),
        }
        return {
            key: self.settings[key]
            for key in is_effective
            if is_effective[key] and key in self.settings
        }

    @property
    def is_outdated(self) -> bool:
        """Whether it was computed in a way that makes it incomparable with current results."""
        return self.settings[OUTDATED]

    @property
    def score_name(self) -> str:
        return self.facts.score

    @property
    def sign(self) -> int:
        """1 where a higher score is better, and -1 where a lower one is."""
        return self.facts.score_sign

    @property
    def knows_more(self) -> bool:
        return self.settings.get("protocol") == KNOWS_MORE

    @property
    def is_solver(self) -> bool:
        return self.settings.get("protocol") == "solver"

    @property
    def is_learned(self) -> bool:
        return self.settings.get("protocol") not in ("solver", "own method", KNOWS_MORE)

    @property
    def is_per_channel(self) -> bool:
        return str(self.settings.get("protocol")).startswith("per-channel")

    @property
    def never_beat_its_start(self) -> bool:
        """Whether the weights that were best on the validation draws are the untrained ones."""
        if "best_step" in self.draws:
            return not self.draws["best_step"][0]
        if self.curve and not self.curve["steps"][0]:
            scores = self.sign * self.curve["validation_score"]
            return bool(np.isfinite(scores[0]) and not np.nanargmax(scores))
        untrained = self.draws.get("untrained_score")
        return untrained is not None and np.array_equal(untrained, self.draws["score"])

    @property
    def budget_label(self) -> str | None:
        return self.settings.get("budget.label")


def draw_ids(runs: Iterable[Run]) -> np.ndarray:
    """Of the draws that any of the runs met, each once."""
    return np.unique(np.concatenate([run.draw_ids for run in runs]))


def read_run(folder: Directory, manifest: Manifest, study: Study | None) -> Run:
    """The run as it stands alone: `identity.identified` gives it its `draw_ids` and `blocks`."""
    draws, texts = _read_columns(folder, DRAWS)
    curve, _ = _read_columns(folder, CURVE)
    traits = {key: texts[key] for key in TRAITS if key in texts}
    if "protocol" in manifest.content:
        traits["protocol"] = manifest.content["protocol"]
    point = {key: to_hashable(value) for key, value in manifest.point.items()}
    settings = _settings(manifest) | traits
    if texts.get("trained_on", THIS_SCENARIO) != THIS_SCENARIO:  # the settings say so already
        traits["trained_on"] = texts["trained_on"]
    settings |= {key: value for key, value in point.items() if key not in settings}
    if curve:
        curve["running_mean_reward"] = _running_mean(curve["reward"], curve["steps"])
    facts = DrawFacts(**manifest.content["draws"])
    if draws:
        draws["score"] = draws[facts.score]
    return Run(
        folder,
        settings["name"],
        settings,
        point,
        manifest.versions,
        study,
        _seeds(settings, facts),
        facts,
        traits,
        manifest.content.get("constant", {}).get("validation_score", np.nan),
        draws,
        curve,
    )


def _seeds(settings: Mapping[str, Any], facts: DrawFacts) -> Seeds:
    modes = set() if settings["channels"] else set(facts.modes)
    is_random = bool(modes - {"fixed"}) or not facts.is_certain
    # A solver's seed also makes the draws, so it is a repetition only when they cannot change.
    solver_seed = UNUSED if is_random else settings["test_seed"]
    return Seeds(
        fixed=settings[FIXED_SEED] if "fixed" in modes else UNUSED,
        test=settings["test_seed"] if is_random else UNUSED,
        method=solver_seed if settings["seed"] is None else settings["seed"],
    )


def _settings(manifest: Manifest) -> dict[str, Any]:
    """Dotted settings, with what the run's content adds to them."""
    stored, code = dict(manifest.settings), dict(manifest.content.get("code", {}))
    trained: dict[str, Any] | None
    if manifest.kind == "training":
        trained = training_facts(stored, code)
    else:
        is_built_in = stored.get("learner") is not None
        trained = stored.pop("trained", None) or ({"steps": UNKNOWN} if is_built_in else None)
        stored["test_seed"], stored["seed"] = stored["seed"], stored.pop("training_seed", None)
    flat = flatten({"kind": manifest.kind, "trained": trained or {}} | stored)
    flat["channels"] = flat.pop("channels.test", flat.get("channels"))
    mix_seeds = [changes.get("fixed_seed") for changes in flat.get("trained.mix") or ()]
    if flat[FIXED_SEED] in (flat.get(f"trained.{FIXED_SEED}"), *mix_seeds):
        # So that the results on different channels can be pooled.
        flat[f"trained.{FIXED_SEED}"] = "the test's"
    paths = (
        flat["scenario.propagation.path_loss"] or "",
        flat.get("scenario.time.movement", ""),
        flat[SYSTEM],
    )
    if plugins := list(filter(is_import_path, paths)):
        flat[SCENARIO_CODE] = "+".join(code.pop(path, UNKNOWN)[:8] for path in plugins)
    if objective := flat.get(OBJECTIVE):
        flat[OBJECTIVE_CODE] = code.pop(objective, UNKNOWN)[:8]
    if manifest.kind == "evaluation" and code:
        flat["code"] = "".join(code.values())
    flat[OUTDATED] = bool(manifest.content.get("outdated"))
    return {SYSTEM: flat[SYSTEM]} | {key: to_hashable(value) for key, value in flat.items()}


def to_hashable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return json.dumps(value, sort_keys=True)
    return tuple(map(to_hashable, value)) if isinstance(value, list) else value


def _read_columns(folder: Directory, name: str) -> tuple[Columns, dict[str, str]]:
    """A table's numeric columns and notes, and the one value of each of its text columns."""
    numbers: Columns = {}
    texts: dict[str, str] = {}
    table, notes = read_with_notes(folder, name) if folder.has(name) else (pa.table({}), {})
    if len(table):
        numbers |= {key: np.full(len(table), value) for key, value in notes.items()}
        for key, column in zip(table.column_names, table.columns, strict=True):
            if isinstance(first := column[0].as_py(), str):
                texts[key] = first
            elif not pa.types.is_null(column.type):
                numbers[key] = column.to_numpy()
    return numbers, texts


def _running_mean(reward: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The mean reward over all steps so far. Iterations may differ in length."""
    weight = np.diff(steps, prepend=0) * np.isfinite(reward)
    with np.errstate(invalid="ignore"):
        return np.nancumsum(reward * weight) / np.cumsum(weight)
