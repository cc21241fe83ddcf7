"""A sweep: runs the jobs that its folder does not hold yet."""

import logging

from irslab.config.experiment import Experiment
from irslab.config.jobs import Job
from irslab.launch.curve import Row, describe_row
from irslab.launch.resources import Room
from irslab.launch.trackers import Trackers
from irslab.launch.training import Plan
from irslab.launch.trials import Ticket, Watcher, run_trials
from irslab.launch.work import explain_repeat, is_done
from irslab.progress import log_progress
from irslab.results.manifest import Manifest
from irslab.results.ownership import RUNS
from irslab.results.replacement import settle
from irslab.storage.directory import Directory

logger = logging.getLogger(__name__)


class SweepRun:
    has_work_left = False  # beyond its missing runs

    def __init__(
        self,
        jobs: list[tuple[Job, Manifest]],
        study: Experiment,
        folder: Directory,
        trackers: Trackers,
    ) -> None:
        self.study, self.runs = study, folder / RUNS
        self.missing = []
        for job, wanted in jobs:
            settle(run := self.runs / job.folder)
            if not is_done(job, run, wanted):
                self.missing.append(job)
                if line := explain_repeat(job, run, wanted):
                    logger.info(line)
        # Learners first, so that the short runs fill the gaps at the end.
        self.missing.sort(key=lambda job: job.solver is not None)
        self.total, self.done = len(jobs), len(jobs) - len(self.missing)
        self.watcher = Watcher(self._on_row, self._on_end, trackers)
        logger.info("Found %d of %d runs already there", self.done, self.total)

    def run_missing(self, room: Room) -> None:
        tickets = (Ticket(job, self.runs, Plan()) for job in self.missing)
        run_trials(tickets, len(self.missing), self.study.resources, room, self.watcher)

    def finish(self, is_here: bool) -> None:
        logger.info("Finished %d of %d runs", self.done, self.total)
        self.watcher.check()

    def _on_row(self, job: Job, row: Row) -> None:
        self._log_status(job, describe_row(job.experiment, row))

    def _on_end(self, job: Job, row: Row) -> None:
        self.done += 1
        self._log_status(job, "finished")

    def _log_status(self, job: Job, status: str) -> None:
        message = f"{self.done}/{self.total} done; {job.title}: {status}"
        log_progress(logger, self.done / self.total, message)
