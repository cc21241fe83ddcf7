"""An experiment: a scenario, an environment, a learner, a budget and a seed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PrivateAttr,
    SerializeAsAny,
    model_validator,
)

from irslab.config.algorithms import STOCK_STEPS, learner_class
from irslab.config.base import FieldError, Settings, Unused, merge, nest
from irslab.config.defaults import following
from irslab.config.env import EnvSettings
from irslab.config.figure import Figure
from irslab.config.files import read_yaml, reject_secrets_in_settings, scenario_data
from irslab.config.learner import (
    DDPGSettings,
    Learner,
    ModelBasedSettings,
    QLearningSettings,
)
from irslab.config.scenario import Count, Scenario
from irslab.config.study import Budget, Search, Sweep
from irslab.config.systems import DEFAULT_SCENARIO, scenario_class
from irslab.config.timing import StaticTiming
from irslab.config.trackers import Tracker
from irslab.config.unused import refuse_unused
from irslab.errors import IrslabError
from irslab.migrations.best_experiment import migrate_best_experiment
from irslab.uris import join, split

ExperimentSource = str | Path | Mapping[str, Any] | None

DOTTED = ("search", "sweep", "labels")  # the sections whose keys keep their dots
DEFAULT_TEST_DRAWS = 200
MAX_DRAWS = 10**8
MAX_VALIDATION_DRAWS = 10**6  # they are scored after every iteration
MAX_CPUS = 10_000

DrawCount = Annotated[Count, Field(le=MAX_DRAWS)]


class Resources(Settings):
    """What one run takes, and where a relative output folder lies."""

    cpus: Annotated[Count, Field(le=MAX_CPUS)] = 1
    gpus: NonNegativeFloat = 0
    env_runners: Annotated[NonNegativeInt, Field(le=MAX_CPUS)] = 0
    concurrent_trials: Count | None = None
    max_failures: NonNegativeInt = 3
    checkpoint_seconds: NonNegativeFloat = 30
    storage: str | None = None

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"


class ChannelFiles(Settings):
    """A missing `validation` or `test` is cut from the end of `train`: a tenth of it each."""

    train: str
    validation: str | None = None
    test: str | None = None
    arrays: dict[str, str] = Field(default_factory=dict)


def _one_of(pick_class: Any) -> BeforeValidator:
    """Reads a section with the one class that it asks for, so that errors are about that class."""

    def read(data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise ValueError(f"input should be indented lines of 'key: value', got {data!r:.60}")
        return pick_class(data).model_validate(data)

    return BeforeValidator(read)


Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
ScenarioSection = Annotated[SerializeAsAny[Scenario], _one_of(scenario_class)]


@dataclass(frozen=True)
class _Source:
    """Experiments with equal settings are equal, however they were written."""

    data: dict[str, Any] = field(default_factory=dict, compare=False)


class Experiment(Settings):
    """`seed` seeds training. Validation and test draws come from `test_seed`, in streams of their
    own, so that all runs of a study are ranked and scored on the same draws.
    """

    name: Name = DDPGSettings.label
    scenario: ScenarioSection = DEFAULT_SCENARIO
    mix: tuple[dict[str, Any], ...] = ()
    channels: ChannelFiles | None = None
    env: EnvSettings = EnvSettings()
    learner: Annotated[SerializeAsAny[Learner], _one_of(learner_class)] = DDPGSettings()
    protocol: Literal["policy", "per-channel search"] = "policy"
    seed: NonNegativeInt = 0
    test_seed: NonNegativeInt = 0
    validation_draws: Annotated[Count, Field(le=MAX_VALIDATION_DRAWS)] = (
        StaticTiming.validation_draws
    )
    test_draws: DrawCount = DEFAULT_TEST_DRAWS
    budget: Budget = Budget()
    resources: Resources = Resources()
    search: Search | None = None
    sweep: Sweep | None = None
    figures: tuple[Figure, ...] = ()
    labels: dict[str, Name] = Field(default_factory=dict)
    callbacks: tuple[Tracker, ...] = Field((), exclude=True)  # not stored: may hold keys

    _source: _Source = PrivateAttr(default_factory=_Source)

    @property
    def source(self) -> dict[str, Any]:
        """The nested settings that it was parsed from, without any defaults."""
        return self._source.data

    def with_scenario_of_files(self, scenario: Scenario) -> Experiment:
        """Files can give another kind of scenario, for which other defaults hold."""
        if scenario.best_action() == self.scenario.best_action():
            return self.model_copy(update={"scenario": scenario})
        return self.parse(self.source | {"scenario": scenario.dump()})

    @property
    def step_limit(self) -> float:
        if self.budget.steps is None and self.budget.minutes is not None:
            return float("inf")
        return self.budget.steps or getattr(self.learner, "anneal_steps", STOCK_STEPS)

    @property
    def time_limit_s(self) -> float:
        return 60 * (self.budget.minutes or float("inf"))

    @property
    def training_scenarios(self) -> list[Scenario]:
        """The scenario, then one for each entry of `mix`."""
        return [self.scenario, *(self.scenario.replace(**changes) for changes in self.mix)]

    @property
    def plugins(self) -> list[str]:
        """The import paths of the user's code that training runs."""
        paths = [path for each in self.training_scenarios for path in each.plugins]
        return [*paths, *self.env.plugins, *self.learner.plugins]

    def unused(self) -> Iterator[Unused]:
        for idle in super().unused():
            if not (self.channels and idle.key == "scenario.draws_per_layout"):
                yield idle
        for name, section in (
            ("env", self.env.unused_in(self.scenario)),
            ("learner", self.learner.unused_in(self.scenario, self.env.actions == "discrete")),
        ):
            yield from (idle.within(name) for idle in section)
        if self.channels is not None:
            for key in self.scenario.generating_settings():
                yield Unused(f"scenario.{key}", "channels.train", "simulated channels, not files")

    @model_validator(mode="before")
    @classmethod
    def _fill_in_what_follows(cls, data: Any) -> Any:
        """Defaults that depend on the learner, the budget or the protocol."""
        if not isinstance(data, Mapping):
            return data
        sections = cls._sections()
        data = {key: each for key, each in data.items() if each is not None or key not in sections}
        data |= {key: each.dump() for key, each in data.items() if isinstance(each, Settings)}
        reject_secrets_in_settings(data)
        if "defaults" in data:
            raise FieldError(
                "defaults",
                "this key was removed; delete it. A directory that resumes keeps its stored "
                "settings; for a new run, set the values that CHANGELOG.md lists",
            )
        learner, env = data.get("learner", {}), data.get("env", {})
        if not isinstance(learner, Mapping) or not isinstance(env, Mapping):
            return data
        try:
            kind = learner_class(learner)
        except FieldError as error:
            raise FieldError(f"learner.{error.key}", error.problem) from None
        scenario = _scenario_of(data)
        if data.get("protocol") == "per-channel search" and scenario.is_online:
            raise FieldError("protocol", "a per-channel search needs a frozen draw")
        return overlay(following(data, kind, scenario, _budget(data)), data)

    @model_validator(mode="after")
    def _fit_in_memory(self) -> Self:
        """Lowers the learner's sizes to the scenario's limits, unless they are given."""
        learner, limits = self.learner, self.scenario.learner_limits
        untyped = limits.keys() & type(learner).model_fields.keys() - learner.model_fields_set
        sizes = {key: min(limits[key], getattr(learner, key)) for key in untyped}
        return self.model_copy(update={"learner": learner.model_copy(update=sizes)})

    @model_validator(mode="after")
    def _check(self) -> Self:
        env, learner = self.env, self.learner
        self.scenario.check_env(env)
        if learner.discrete == (env.actions != "discrete"):
            raise FieldError(
                "env.actions", f"{learner.algorithm} cannot take {env.actions} actions"
            )
        if isinstance(learner, QLearningSettings) and env.observation != "coarse":
            raise FieldError("env.observation", "a Q table needs the 'coarse' observation")
        is_search = self.protocol == "per-channel search"
        is_model_based = isinstance(learner, ModelBasedSettings)
        if self.resources.env_runners and (is_search or is_model_based):
            raise FieldError(
                "resources.env_runners", "this learner needs its environment beside it"
            )
        if is_search and {self.scenario.layouts, self.scenario.fading} != {"fixed"}:
            raise FieldError("protocol", "a per-channel search needs fixed layouts and fading")
        if is_model_based and self.scenario.packet_traffic:
            raise FieldError("learner.algorithm", "lost packets have no gradient; take 'ddpg'")
        if self.channels and (is_search or self.mix):
            raise FieldError("channels", "files go with neither mix nor a per-channel search")
        if self.mix and is_search:
            raise FieldError("mix", "a per-channel search has one channel")
        if self.search and self.sweep:
            raise FieldError("search", "an experiment has a search or a sweep, not both")
        try:
            kinds = {
                (each.is_online, each.packet_traffic is None, each.objective)
                for each in self.training_scenarios
            }
        except IrslabError as error:
            raise FieldError("mix", str(error)) from None
        if len(kinds) > 1:
            raise FieldError("mix", "it cannot switch time, packets or the objective")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _keep_source(cls, data: Any, handler: Callable[[Any], Self]) -> Self:
        experiment = handler(data)
        if isinstance(data, Mapping):
            experiment._source = _Source(overlay({}, data))
        return experiment


def _scenario_of(data: Mapping[str, Any]) -> Scenario:
    section = data.get("scenario")
    try:
        return (
            scenario_class(section).parse(section)
            if isinstance(section, Mapping)
            else DEFAULT_SCENARIO
        )
    except IrslabError:  # reported with its field, when the section is read
        return DEFAULT_SCENARIO


def _budget(data: Mapping[str, Any]) -> Budget:
    try:
        return Budget.parse(data.get("budget", {}))
    except IrslabError:  # reported with its field, when the section is read
        return Budget()


def experiment_data(source: ExperimentSource, full: bool = False) -> dict[str, Any]:
    """The settings as the user wrote them, with the files that they name resolved.

    The `full` section holds the changes that make the full budget of a quick experiment.
    """
    if source is None or isinstance(source, Mapping):
        data, folder = dict(source or {}), "."
        reject_secrets_in_settings(data)
    else:
        data, folder = read_yaml(source), split(source)[0]
        data = migrate_best_experiment(data, Experiment.parse)
    changes = data.pop("full", None)
    if full and not isinstance(changes, Mapping):
        raise IrslabError("full: this experiment has no 'full' section")
    if isinstance(data.get("scenario"), str):
        data["scenario"] = scenario_data(data["scenario"], folder)
    data = overlay(_nested(data), _nested(changes) if full else {})
    if isinstance(files := data.get("channels"), dict):
        for part in ("train", "validation", "test"):
            if isinstance(files.get(part), str):
                files[part] = join(folder, files[part])
    return data


def _nested(data: Mapping[str, Any]) -> dict[str, Any]:
    nest(data)  # refuses a key that is given twice
    return overlay({}, data)


def overlay(data: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Like `merge`, but the keys in the `DOTTED` sections keep their dots."""
    whole = {key: value for key, value in changes.items() if key in DOTTED}
    kept = {key: data[key] for key in DOTTED if key in data}
    merged = merge(data, {key: value for key, value in changes.items() if key not in whole})
    for key, value in whole.items():
        both = isinstance(value, Mapping) and isinstance(kept.get(key), Mapping)
        merged[key] = kept[key] | dict(value) if both else value
    return merged


def load_experiment(source: ExperimentSource = None, **changes: Any) -> Experiment:
    """An experiment from a file or a mapping; with neither, shared DDPG on `d2d`."""
    data = overlay(experiment_data(source), experiment_data(changes))
    experiment = Experiment.parse(data)
    if not (experiment.search or experiment.sweep):  # those are checked run by run
        refuse_unused(typed_parts(data, experiment))
    return experiment


def typed_parts(
    data: Mapping[str, Any], experiment: Experiment
) -> Iterator[tuple[Mapping[str, Any], Settings]]:
    """The experiment, and then its mixed scenarios, each beside what was typed for it."""
    yield data, experiment
    for changes, scenario in zip(experiment.mix, experiment.training_scenarios[1:], strict=True):
        yield nest(changes), scenario
