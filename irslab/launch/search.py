"""A search: Optuna proposes trials, ASHA stops weak ones, and validation draws rank them."""

import json
import logging
import math
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import torch

from irslab.config.base import flatten, nest
from irslab.config.experiment import Experiment, overlay
from irslab.config.files import yaml_bytes
from irslab.config.jobs import Job, trial_job
from irslab.config.study import Search
from irslab.errors import IrslabError
from irslab.evaluation.policy import load_policy
from irslab.evaluation.task import Task
from irslab.launch.curve import (
    CONSTANT,
    SCORE,
    Row,
    describe_learning,
    describe_row,
)
from irslab.launch.inheritance import ANNEAL_STEPS, is_unset
from irslab.launch.proposals import propose
from irslab.launch.resources import Room
from irslab.launch.stopping import MILESTONES, StoredASHA
from irslab.launch.stored_study import StoredStudy
from irslab.launch.trackers import Trackers
from irslab.launch.training import Plan
from irslab.launch.trials import Ticket, Watcher, run_trials
from irslab.progress import log_progress
from irslab.results.manifest import (
    BEST,
    CHECKPOINT,
    DECISIONS,
    DRAWS,
    EPISODE,
    MANIFEST,
    POLICY,
    TRIALS,
    read_manifest,
)
from irslab.results.ownership import RUNS, TRIAL_PATTERN
from irslab.results.replacement import write_for_editing
from irslab.results.tables import read_table, write_rows
from irslab.storage.directory import Directory

logger = logging.getLogger(__name__)


class SearchRun:
    """A trial has begun once it has a manifest, and ended once `trials.parquet` lists it."""

    def __init__(
        self,
        stored: StoredStudy,
        study: Experiment,
        folder: Directory,
        trackers: Trackers,
    ) -> None:
        assert study.search is not None
        self.stored, self.study, self.search = stored, study, study.search
        self.folder, self.runs = folder, folder / RUNS
        self.jobs = {index: self._build_job(index, point) for index, point in self._read_points()}
        self.ended: list[Row] = read_table(folder, TRIALS).to_pylist() if folder.has(TRIALS) else []
        self.sign, self.text = study.scenario.score_sign, study.scenario.score_text
        self.missing = sorted(set(range(self.search.trials)) - {row["trial"] for row in self.ended})
        self.comparable_names = [self.jobs[row["trial"]].folder for row in self.ended]
        if self.missing:
            self._rescore_outdated_trials()
        self.best = max((self.sign * row[SCORE] for row in self.ended), default=-math.inf)
        self.total = len(self.ended) + len(self.missing)
        self.watcher = Watcher(self._on_row, self._on_end, trackers)
        logger.info("Found %d of %d trials already there", len(self.ended), self.total)

    def _read_points(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield the index and point of each stored trial.

        A point becomes settings, which may name code, so it must lie in the user's search space.
        """
        space = Search.parse(self.search.dump()).space  # as JSON, like the stored points
        for run in self.runs.find(MANIFEST):
            if match := TRIAL_PATTERN.fullmatch(posixpath.relpath(run.path, self.runs.path)):
                point = read_manifest(run).point
                is_in_space = point.keys() == space.keys() and all(
                    space[key].contains(value) for key, value in point.items()
                )
                if not is_in_space:
                    raise IrslabError(
                        f"{run} is not a trial of this search: its settings are outside "
                        "search.space; move it, or choose another output directory"
                    )
                yield int(match[1]), point

    def _build_job(self, index: int, point: dict[str, Any], **changes: Any) -> Job:
        return self.stored.inherit(trial_job(overlay(self.stored.data, changes), index, point))

    def _rescore_outdated_trials(self) -> None:
        """New trials compete with the stored policies' current scores, not with their curves."""
        for row in self.ended:
            job = self.jobs[row["trial"]]
            if read_manifest(run := self.runs / job.folder).content.get("outdated_validation"):
                logger.info("Validating %s again: its stored scores are outdated", job.folder)
                validation = replace(
                    Task.from_experiment(job.experiment).build_draw_set("validation"), device="cpu"
                )
                row[SCORE] = validation.compute_mean_score(load_policy(run, job.experiment.plugins))
                self.comparable_names.remove(job.folder)

    def run_missing(self, room: Room) -> None:
        names = self.comparable_names
        stopping = StoredASHA(self.study, self.runs, names) if self.search.early_stopping else None
        tickets = map(self._ticket, self.missing)
        run_trials(tickets, len(self.missing), self.study.resources, room, self.watcher, stopping)

    @property
    def winner(self) -> Row:
        return max(self.ended, key=lambda row: self.sign * row[SCORE])

    @property
    def has_work_left(self) -> bool:
        """Whether the winner so far has yet to meet the test draws."""
        job = self.jobs[self.winner["trial"]] if self.ended else None
        return job is not None and not (self.runs / job.folder).has(DRAWS)

    def finish(self, is_here: bool) -> None:
        """Trials that failed fail the search, but the others still have a winner."""
        if self.ended:
            winner = self.winner
            job = self.jobs[winner["trial"]]
            if self.has_work_left:
                self._score(job, is_here)
            self._crown(job)
            score_text = self.text(winner[SCORE]) + describe_learning(self.study, winner)
            logger.info(
                "Best on validation, at %s: %s, %s", score_text, job.folder, json.dumps(job.point)
            )
        self.watcher.check()

    def _ticket(self, number: int) -> Ticket:
        if number not in self.jobs:
            scored = ((self.jobs[row["trial"]].point, self.sign * row[SCORE]) for row in self.ended)
            point = propose(self.search.space, scored, self.study.seed, number)
            self.jobs[number] = self._build_job(number, point)
        plan = Plan(test=False, milestones=MILESTONES if self.search.early_stopping else ())
        return Ticket(self.jobs[number], self.runs, plan)

    def _on_row(self, job: Job, row: Row) -> None:
        self.best = max(self.best, self.sign * row[SCORE])
        message = (
            f"{len(self.ended)}/{self.total} done, best {self.text(self.sign * self.best, False)}; "
            f"{job.title}: {describe_row(job.experiment, row)}"
        )
        log_progress(logger, len(self.ended) / self.total, message)

    def _on_end(self, job: Job, row: Row) -> None:
        (self.runs / job.folder).remove(CHECKPOINT)
        entry = {"trial": _number(job.folder)}
        entry |= {key: row[key] for key in ("steps", SCORE, "best_step", CONSTANT)}
        ended = sorted([*self.ended, entry], key=lambda each: each["trial"])
        write_rows(self.folder, TRIALS, self._with_settings(ended))
        self.ended = ended

    def _with_settings(self, rows: list[Row]) -> list[Row]:
        """Each searched setting by its dotted name. Choices of several types become JSON text."""
        columns = {}
        for key in self.search.space:
            values = [self.jobs[row["trial"]].point[key] for row in rows]
            try:
                pa.array(choices := self.search.space[key].corners)
                is_plain = not any(isinstance(each, Mapping) for each in choices)
            except pa.ArrowException:
                is_plain = False
            columns[key] = values if is_plain else list(map(json.dumps, values))
        return [row | {key: columns[key][n] for key in columns} for n, row in enumerate(rows)]

    def _score(self, job: Job, is_here: bool) -> None:
        """Only the winner meets the test draws: on a cluster, on a node that could train it."""
        if is_here and not torch.cuda.is_available():  # the search may have run elsewhere
            job = self._build_job(_number(job.folder), job.point, resources={"gpus": 0})
        ticket = Ticket(job, self.runs, Plan(train=False))
        if is_here:
            list(ticket.work())
            return
        watcher = Watcher(self._on_row, lambda *_: None, Trackers(()))
        run_trials([ticket], 1, self.study.resources, lambda: 1, watcher)
        watcher.check()

    def _crown(self, job: Job) -> None:
        """The winner's policy and settings go to the top folder."""
        run = self.runs / job.folder
        self.folder.write(POLICY, run.read(POLICY))
        if note := write_for_editing(self.folder, BEST, yaml_bytes(_as_file(job))):
            logger.info(note)
        trial_paths = {(self.runs / trial.folder).path for trial in self.jobs.values()}
        for other in self.runs.find(DECISIONS):
            if other.path in trial_paths - {run.path}:  # the winner of a shorter search
                for name in (DRAWS, DECISIONS, EPISODE):
                    other.remove(name)


def _as_file(job: Job) -> dict[str, Any]:
    """Every setting that has an effect. A schedule that followed the budget is left to do so."""
    experiment = job.experiment
    left_out = {"search", "sweep", *(each.key for each in experiment.unused())}
    flat, default_values = flatten(experiment.dump()), flatten(Experiment.parse(job.typed).dump())
    default_steps = (flat["budget.steps"], default_values.get(ANNEAL_STEPS))
    if is_unset(ANNEAL_STEPS, job.typed) and flat.get(ANNEAL_STEPS) in default_steps:
        left_out.add(ANNEAL_STEPS)
    return nest({key: value for key, value in flat.items() if key not in left_out})


def _number(path: str) -> int:
    return int(path.rpartition("-")[2])
