"""The runs that a sweep or a search asks for, each checked before any starts."""

import hashlib
import itertools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from irslab.config.algorithms import algorithm_label, is_algorithm
from irslab.config.base import Settings, flatten, merge, nest, refuse_repeats
from irslab.config.evaluation import Effort
from irslab.config.experiment import Experiment, Name, typed_parts
from irslab.config.study import MAX_RUNS, Range, Sweep
from irslab.config.unused import refuse_unused
from irslab.errors import IrslabError

STUDY_KEYS = ("search", "sweep", "figures", "labels", "callbacks")
LEARNING_KEYS = ("learner", "env", "seed", "mix", "budget", "validation_draws")
MAX_NAMES = 3
MAX_FOLDER_NAME = 100
TRIAL = "trial-"


class SolverChoice(Settings):
    name: Name
    solver: str
    effort: Effort | None = None


@dataclass(frozen=True)
class Job:
    """One run: `solver` on the experiment's test draws, or else the experiment's training."""

    folder: str
    experiment: Experiment
    point: dict[str, Any] = field(default_factory=dict)
    solver: SolverChoice | None = None
    typed: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The experiment as the user wrote it, with this run's changes."""
    tests: tuple[Job, ...] = ()
    """Further runs, which score this one's policy on their own test draws."""

    @property
    def name(self) -> str:
        return self.solver.name if self.solver else self.experiment.name

    @property
    def title(self) -> str:
        """Such as `DDPG, seed 1, num_elements 50`. A trial's starts with its number instead."""
        if self.folder.startswith(TRIAL):
            words = [self.folder]
        else:
            words = [self.name, *([] if self.solver else [f"seed {self.experiment.seed}"])]
        ends = [key.rpartition(".")[2] for key in self.point]
        for end, (key, value) in zip(ends, self.point.items(), strict=True):
            text = f"{value:.4g}" if isinstance(value, float) else json.dumps(value).strip('"')
            words.append(f"{end if ends.count(end) == 1 else key} {text}")
        return ", ".join(words)

    @classmethod
    def of(cls, folder: str, data: Mapping[str, Any], point: dict[str, Any]) -> Job:
        single = {key: value for key, value in data.items() if key not in STUDY_KEYS}
        typed = merge(single, point)
        return cls(folder, Experiment.parse(typed), point, typed=typed)


def trial_job(data: Mapping[str, Any], number: int, point: dict[str, Any]) -> Job:
    return Job.of(f"{TRIAL}{number:04d}", data, point)


def plan(data: Mapping[str, Any]) -> tuple[Experiment, list[Job]]:
    """The study, and its jobs. A search's are not known yet, so the ranges' ends stand in."""
    study = Experiment.parse(data)
    if study.search is None:
        jobs = _sweep_jobs(data, study)
    else:
        with _within("search.space"):
            jobs = _stand_ins(data, study.search.space)
    refuse_unused(part for job in jobs for part in typed_parts(job.typed, job.experiment))
    refuse_unused(zip(data.get("figures") or (), study.figures, strict=True))
    if "name" not in data:
        study = study.model_copy(update={"name": _study_name(jobs)})
    return study, jobs


def _study_name(jobs: list[Job]) -> str:
    names = list(dict.fromkeys(job.name for job in jobs))
    if len(names) > MAX_NAMES:
        return f"{', '.join(names[: MAX_NAMES - 1])} and {len(names) - MAX_NAMES + 1} more"
    return ", ".join(names)


def _stand_ins(data: Mapping[str, Any], space: Mapping[str, Range]) -> list[Job]:
    """One trial for each end of a range and each choice. Their combinations must be valid too."""
    first = {key: values.corners[0] for key, values in space.items()}
    jobs = [trial_job(data, 0, first | {key: end}) for key in space for end in space[key].corners]
    for key in (key for key in space if not space[key].choice):
        try:
            trial_job(data, 0, first | {key: math.nextafter(*space[key].corners)})
        except IrslabError:
            raise IrslabError(f"{key}: takes only whole numbers; list them under choice") from None
    choices = {key: values.choice for key, values in space.items() if values.choice}
    points = itertools.islice(_points(choices), MAX_RUNS)
    return jobs + [trial_job(data, 0, first | point) for point in points]


def _sweep_jobs(data: Mapping[str, Any], study: Experiment) -> list[Job]:
    """A job's folder depends only on its method, point and seed, so a sweep can grow."""
    sweep = study.sweep or Sweep()
    listed = [_method(each) for each in sweep.methods or ()] or [(study.name, {})]
    names = [name for name, _ in listed]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise IrslabError(f"sweep.methods: two methods are called {repeated[0]!r}")
    seeds = sweep.seeds or (study.seed,)
    runs = math.prod(map(len, [*sweep.values.values(), listed, seeds]))
    if runs > MAX_RUNS:
        raise IrslabError(f"sweep: it has {runs:,} combinations, and the limit is {MAX_RUNS:,}")
    _check_sweep(study, sweep, any("solver" not in method for _, method in listed))
    if sweep.methods:  # the name is then the study's alone
        data = {key: value for key, value in data.items() if key != "name"}
    jobs = {}
    for point, (name, method), seed in itertools.product(_points(sweep.values), listed, seeds):
        with _within(f"sweep, method {name}"):
            job = _sweep_job(data, name, method, point, seed)
        jobs[job.folder] = job
    return _trained_once(list(jobs.values())) if sweep.train_once else list(jobs.values())


def _trained_once(jobs: list[Job]) -> list[Job]:
    """One training for the jobs of a learner that differ only in their scenarios. It is that of
    the middle one, with the others as its mix and its tests.
    """
    groups: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        learning = job.experiment.model_dump_json(exclude={"scenario"})
        groups[job.folder if job.solver else learning].append(job)
    found = []
    for group in groups.values():
        host = group[len(group) // 2]
        if others := [job for job in group if job is not host]:
            mix = [*host.experiment.mix, *(_scenario_changes(host, job) for job in others)]
            with _within("sweep.train_once"):
                trained = Job.of(host.folder, {**host.typed, "mix": mix}, host.point)
            tests = tuple(_for_mix(job, mix) for job in others)
            host = replace(_for_mix(trained, mix), tests=tests)
        found.append(host)
    return found


def _scenario_changes(host: Job, other: Job) -> dict[str, Any]:
    own, wanted = (flatten(job.experiment.scenario.dump()) for job in (host, other))
    return {key: wanted.get(key) for key in own | wanted if own.get(key) != wanted.get(key)}


def _for_mix(job: Job, mix: list[dict[str, Any]]) -> Job:
    """A policy of another mix is another policy, so its runs have other folders."""
    start, _, digest = job.folder.rpartition("-")
    return replace(job, folder=f"{start}-{_digest(digest, {'mix': mix}, None)}")


def _check_sweep(study: Experiment, sweep: Sweep, learns: bool) -> None:
    keys = [key.strip() for together in sweep.values for key in together.split(",")]
    from_file = {*study.scenario.sizes.values(), "direct_path"}
    with _within("sweep.values"):
        refuse_repeats(keys)
        for key in keys:
            if study.channels and key.removeprefix("scenario.") in from_file:
                raise IrslabError(f"{key}: the channel files decide this, so it cannot be swept")
            if not learns and key.split(".")[0] in LEARNING_KEYS:
                raise IrslabError(f"{key}: has no effect, as no method of the sweep learns")
    if sweep.train_once and not (learns and any(key.startswith("scenario.") for key in keys)):
        raise IrslabError("sweep.train_once: it needs a learner, and values of the scenario")
    if sweep.seeds and study.seed and study.seed not in sweep.seeds:
        raise IrslabError("seed: has no effect beside sweep.seeds; list it there")


def _sweep_job(
    data: Mapping[str, Any], name: str, method: Mapping[str, Any], point: dict[str, Any], seed: int
) -> Job:
    """A solver learns nothing, so all seeds and all settings of learning give it the same job."""
    if "solver" in method:
        point = {key: each for key, each in point.items() if key.split(".")[0] not in LEARNING_KEYS}
        unlearned = {key: each for key, each in data.items() if key not in LEARNING_KEYS}
        job = replace(Job.of("", unlearned, point), solver=SolverChoice.parse(method))
        return replace(job, folder=f"{_slug(job.title)}-{_digest(name, point, None)}")
    job = Job.of("", merge(data, {"seed": seed} | nest(method)), point)
    return replace(job, folder=f"{_slug(job.title)}-{_digest(name, point, job.experiment.seed)}")


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except IrslabError as error:
        raise IrslabError(f"{place}: {error}") from None


def _points(values: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for combination in itertools.product(*values.values()):
        chosen = zip(values, combination, strict=True)
        yield {key.strip(): value for keys, value in chosen for key in keys.split(",")}


def _method(entry: object) -> tuple[str, dict[str, Any]]:
    """What the method is listed as, and its changes to the experiment or its `SolverChoice`."""
    if isinstance(entry, str) and is_algorithm(entry):
        return algorithm_label(entry), {"learner": {"algorithm": entry}}
    if isinstance(entry, str):
        return entry, {"name": entry, "solver": entry}
    if not isinstance(entry, Mapping) or "name" not in entry:
        raise IrslabError(f"sweep.methods: {entry!r:.60} is no name, and has no 'name'")
    return entry["name"], dict(entry)


def _digest(name: object, point: Mapping[str, Any], seed: int | None) -> str:
    # 1 and 1.0 are the same value of a setting.
    values = {key: float(each) if type(each) is int else each for key, each in point.items()}
    text = json.dumps([name, values, seed], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _slug(title: str) -> str:
    """Such as `DDPG_seed=1_num_elements=50`, which suits every file system and store."""
    name, *values = title.split(", ")
    words = "_".join([name, *(each.replace(" ", "=", 1) for each in values)])
    return re.sub(r"[^A-Za-z0-9_=.+-]+", "-", words).strip("-._")[:MAX_FOLDER_NAME] or "run"
