"""Runs jobs as Tune trials. Tune places, stops and retries them; their folders hold the results."""

import logging
import os
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.exceptions import RayError
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import Searcher

from irslab.config.experiment import Resources
from irslab.config.jobs import Job
from irslab.errors import IrslabError
from irslab.launch.curve import NOTICE, SCORE, Row
from irslab.launch.resources import LOG_INTERVAL_S, Room, bundles, describe_needs
from irslab.launch.session import quiet
from irslab.launch.storage import require_seen
from irslab.launch.trackers import Trackers
from irslab.launch.training import Plan
from irslab.launch.work import work
from irslab.storage.directory import Directory

logger = logging.getLogger(__name__)

LOCK_WAIT_S = 120  # for the lock of a trial's lost node, which NFS keeps for 90 s
DIED = "its process died on every attempt"
PASSING_FAULTS = (RayError, OSError, MemoryError)

TUNE_VARIABLES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # Tune's own tables lose rows when a trial dies
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # nothing resumes from Tune's snapshots
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispenser sets the limit
    "RAY_AIR_NEW_OUTPUT": "0",
}


class Ticket:
    """A job on its way to a trial. Tune would take a mapping or a dataclass apart."""

    def __init__(self, job: Job, runs: Directory, plan: Plan) -> None:
        self.job, self.folder, self.plan = job, runs / job.folder, plan
        self.needs, self.lock_timeout_s = bundles(job.experiment.resources), LOCK_WAIT_S

    def __repr__(self) -> str:
        return self.job.folder

    def __deepcopy__(self, memo: Any) -> Ticket:
        return self

    def work(self) -> Generator[Row]:
        require_seen(self.folder.parent.parent)
        yield from work(self.job, self.folder, self.plan, self.lock_timeout_s)


def job_of(trial: Any) -> Job:
    return trial.config["ticket"].job


class JobTrainable(tune.Trainable):
    """It keeps no Tune checkpoint: a trial that starts again resumes from its folder."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["ticket"].needs)

    def setup(self, config: dict[str, Any]) -> None:
        self.last: Row = {}
        self.rows = config["ticket"].work()

    def step(self) -> Row:
        try:
            with quiet():
                self.last = next(self.rows)
        except StopIteration:
            return self.last | {"done": True}
        except PASSING_FAULTS:
            raise
        except Exception as error:  # trying again would fail again
            return {"done": True, "failure": _explain(error)}
        notice = self.last.pop(NOTICE, None)
        return self.last | {"row": dict(self.last), NOTICE: notice}  # Tune adds to the result

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self.rows.close()


def _explain(error: Exception) -> str:
    if isinstance(error, IrslabError):
        return str(error)
    origin = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {Path(origin.filename).name}, line {origin.lineno}"


class Dispenser(Searcher):
    """Draws a ticket only when there is `room` for its trial, so that it may depend on those that
    have ended.
    """

    def __init__(self, tickets: Iterable[Ticket] = (), room: Room = lambda: 1) -> None:
        super().__init__()
        self.tickets, self.room, self.live = iter(tickets), room, set[str]()
        self.lock_error: IrslabError | None = None

    def suggest(self, trial_id: str) -> dict[str, Ticket] | str | None:
        if len(self.live) >= self.room():
            return None
        handle = next(self.tickets)
        try:
            handle.folder.confirm_lock()
        except IrslabError as error:  # the study's directory now belongs to another command
            self.lock_error = error
            return Searcher.FINISHED
        self.live.add(trial_id)
        return {"ticket": handle}

    def on_trial_complete(self, trial_id: str, *args: Any, **kwargs: Any) -> None:
        self.live.discard(trial_id)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Dispenser, ()  # Tune pickles its arguments, and we never restore from those


class Watcher(tune.Callback):
    """Tells `on_end` of each trial that ends well, and keeps the others' reasons."""

    def __init__(
        self,
        on_row: Callable[[Job, Row], None],
        on_end: Callable[[Job, Row], None],
        trackers: Trackers,
    ) -> None:
        self.on_row, self.on_end, self.trackers = on_row, on_end, trackers
        self.successes = 0
        self.callback_fault: IrslabError | None = None
        self.failures: list[str] = []
        self.last_busy = time.monotonic()

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        waiting = [trial for trial in trials if trial.status == trial.PENDING]
        if not waiting or any(trial.status == trial.RUNNING for trial in trials):
            self.last_busy = time.monotonic()
        elif time.monotonic() - self.last_busy > LOG_INTERVAL_S:
            logger.info("Waiting for room: %s", describe_needs(waiting[0].config["ticket"].needs))
            self.last_busy = time.monotonic()

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Row, **_: Any
    ) -> None:
        if SCORE in result:
            self.on_row(job_of(trial), result)
        if result.get(NOTICE):
            logger.info("%s: %s", job_of(trial).title, result[NOTICE])
        if "row" in result:
            self._track(self.trackers.row, trial, result["row"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        if "failure" in trial.last_result:
            return self._fail(trial, trial.last_result["failure"])
        try:
            self.on_end(job_of(trial), trial.last_result)
        except IrslabError as error:  # Tune would run the trial again
            return self._fail(trial, str(error))
        self.successes += 1
        self._track(self.trackers.end, trial)

    def _track(self, tell: Callable[..., None], trial: Any, *news: Any) -> None:
        """A callback's fault ends no run, and fails the command once the runs are stored."""
        try:
            tell(job_of(trial), trial.config["ticket"].folder, *news)
        except IrslabError as error:
            if self.callback_fault is None:
                logger.error("Failed: %s", error)
            self.callback_fault = self.callback_fault or error

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        logger.warning("Lost %s; it starts again from its last checkpoint", job_of(trial).title)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        cause = getattr(trial.get_pickled_error(), "cause", None)
        reason = repr(cause) if isinstance(cause, OSError | MemoryError) else DIED
        self._fail(trial, str(cause) if isinstance(cause, IrslabError) else reason)

    def check(self) -> None:
        if self.failures:
            raise IrslabError(f"{len(self.failures)} of the runs failed; {min(self.failures)}")
        if self.callback_fault is not None:
            raise self.callback_fault

    def _fail(self, trial: Any, reason: str) -> None:
        self.failures.append(f"{job_of(trial).folder}: {reason}")
        logger.error("Failed: %s", self.failures[-1])
        self._track(self.trackers.end, trial, True)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # as for the dispenser


def run_trials(
    tickets: Iterable[Ticket],
    count: int,
    resources: Resources,
    room: Room,
    watcher: Watcher,
    scheduler: TrialScheduler | None = None,
) -> None:
    """Returns when each of the `count` trials has ended or failed; `watcher` knows which."""
    if not count:
        return
    searcher = Dispenser(tickets, room)
    with (
        tempfile.TemporaryDirectory(prefix="irslab-") as scratch,
        patch.dict(os.environ, TUNE_VARIABLES),
        _restoring_interrupt(),
    ):
        tune.Tuner(
            JobTrainable,
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=count,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[watcher],
                failure_config=tune.FailureConfig(max_failures=resources.max_failures),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if searcher.lock_error is not None:
        raise searcher.lock_error
    if watcher.successes + len(watcher.failures) < count:
        raise KeyboardInterrupt  # Tune caught it, stopped its trials, and returned as if done


@contextmanager
def _restoring_interrupt() -> Iterator[None]:
    """Tune leaves its own handler in place, which would swallow the next Ctrl-C."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
