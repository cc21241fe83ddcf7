"""The jobs of a study that resumes, with the settings that its directory has stored."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from irslab.config.base import flatten, merge
from irslab.config.experiment import Experiment, overlay
from irslab.config.jobs import Job, plan
from irslab.errors import IrslabError
from irslab.evaluation.task import Task
from irslab.launch.inheritance import (
    Values,
    inherit_settings,
    is_inert,
    is_unset,
    select_stored_values,
)
from irslab.results.manifest import MANIFEST, Manifest, read_manifest
from irslab.results.ownership import RUNS
from irslab.storage.directory import Directory

# These select the jobs' directories or settings classes, so they are inherited before planning.
PLANNING_KEYS = ("seed", "protocol", "learner.algorithm", "scenario.system")

# A method's name and algorithm, or None for all methods; a dotted key; its default, as JSON.
OverrideKey = tuple[tuple[str | None, str] | None, str, str]


class StoredStudy:
    """Plans a study in `directory`, which may be empty.

    A stored run keeps its own settings. A new run cannot copy another's, since defaults depend on
    the method and the point. It takes a stored value wherever it has the same default as a stored
    run whose value differs from that default.
    """

    def __init__(self, data: Mapping[str, Any], directory: Directory) -> None:
        self.manifest = read_manifest(directory) if directory.has(MANIFEST) else None
        self.runs: dict[str, Manifest] = {}
        if self.manifest is not None and self.manifest.kind == "study":
            data = overlay(data, self._select_planning_values(data, self.manifest))
            for run in (directory / RUNS).find(MANIFEST):
                if posixpath.dirname(run.path) == (directory / RUNS).path:
                    self.runs[posixpath.basename(run.path)] = read_manifest(run)
        else:
            self.manifest = None  # `check_free` reports a directory of another kind
        self.data = data
        self.planned_study, jobs = plan(data)
        is_search = self.planned_study.search is not None
        self.planned_jobs = jobs if is_search else list(map(self._locate_run, jobs))

    def build_study(self) -> Experiment:
        if self.manifest is None:
            return self.planned_study
        study = inherit_settings(self.planned_study, self.manifest)
        return study.model_copy(update={"name": self.planned_study.name})

    def build_jobs(self) -> list[Job]:
        """Return a sweep's jobs, or the stand-ins with which a search is checked."""
        if self.planned_study.search is not None:
            return [replace(job, experiment=self._override(job)) for job in self.planned_jobs]
        return list(map(self.inherit, self.planned_jobs))

    def inherit(self, job: Job) -> Job:
        stored = self.runs.get(job.folder)
        experiment = inherit_settings(job.experiment, stored) if stored else self._override(job)
        return replace(job, experiment=experiment, tests=tuple(map(self.inherit, job.tests)))

    @staticmethod
    def _select_planning_values(data: Mapping[str, Any], manifest: Manifest) -> Values:
        values = select_stored_values(data, manifest)
        defaults = flatten(Experiment.parse(data).dump())
        if not is_unset("sweep.seeds", data):
            values.pop("seed", None)
        if data.get("channels"):  # the files give the system
            values.pop("scenario.system", None)
        return {k: values[k] for k in PLANNING_KEYS if k in values and values[k] != defaults[k]}

    def _locate_run(self, job: Job) -> Job:
        """A run is found by the digest that ends its directory's name, whatever precedes it."""
        return replace(job, folder=self._names_by_digest.get(_get_digest(job.folder), job.folder))

    @cached_property
    def _names_by_digest(self) -> dict[str, str]:
        return {_get_digest(name): name for name in self.runs}

    def _override(self, job: Job) -> Experiment:
        """Return the experiment of a job that has no stored run."""
        if self.manifest is None:
            return job.experiment
        source, algorithm = job.experiment.source, job.experiment.learner.algorithm
        values = {}
        for key, default in _resolve_defaults(job.experiment).items():
            for scope in (None, (None, algorithm), (job.name, algorithm)):
                if (scope, key, default) in self._overrides and is_unset(key, source):
                    values[key] = self._overrides[scope, key, default]
        if not job.experiment.scenario.has_layout:  # such a scenario rejects any propagation
            values = {k: v for k, v in values.items() if not k.startswith("scenario.propagation.")}
        return Experiment.parse(overlay(source, values))

    @cached_property
    def _overrides(self) -> dict[OverrideKey, Any]:
        overrides: dict[OverrideKey, Any] = {}
        for name, experiment, stored in self._iterate_references():
            defaults = _resolve_defaults(experiment)
            for key, value in select_stored_values(experiment.source, stored).items():
                if key in defaults and json.dumps(value) != defaults[key]:
                    is_method_key = key.partition(".")[0] in ("env", "learner", "mix")
                    scope = (name, experiment.learner.algorithm) if is_method_key else None
                    overrides[scope, key, defaults[key]] = value
        return overrides

    def _iterate_references(self) -> Iterator[tuple[str | None, Experiment, Manifest]]:
        """Yield each stored manifest, with its method's name and the experiment that it has now."""
        assert self.manifest is not None
        yield None, self.planned_study, self.manifest
        jobs_by_name = {job.name: job for job in self.planned_jobs}
        sweep_jobs = [] if self.planned_study.search else self.planned_jobs
        jobs_by_directory = {job.folder: job for host in sweep_jobs for job in (host, *host.tests)}
        for directory_name, stored in self.runs.items():
            name = stored.settings["name"]
            if directory_name in jobs_by_directory:
                yield name, jobs_by_directory[directory_name].experiment, stored
            elif name in jobs_by_name and (moved := _move_to_point(jobs_by_name[name], stored)):
                yield name, moved, stored


def _move_to_point(job: Job, stored: Manifest) -> Experiment | None:
    """Return the experiment of `job` at the point of a stored run, or None if it has none."""
    stored_values = flatten(stored.settings)
    point = {key: stored_values[key] for key in job.point if key in stored_values} | stored.point
    if not (point.keys() >= job.point.keys() and is_inert(point)):
        return None
    try:
        return Experiment.parse(merge(job.typed, point))
    except IrslabError:  # a point of an earlier sweep that no longer applies
        return None


def _resolve_defaults(experiment: Experiment) -> dict[str, str]:
    """Return the dotted settings as JSON, with the sizes of any channel files."""
    values = flatten(Task.from_experiment(experiment).experiment.dump())
    return {key: json.dumps(value) for key, value in values.items()}


def _get_digest(directory_name: str) -> str:
    return directory_name.rpartition("-")[2]
