"""Tune's callbacks, such as those of experiment trackers, told of each run as of a trial."""

import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from ray.tune import Callback
from ray.tune.experiment import Trial

from irslab.config.jobs import Job
from irslab.config.plugins import load_plugin, wrap_plugin_errors
from irslab.config.trackers import Tracker
from irslab.errors import IrslabError
from irslab.launch.curve import Row, means_on_test
from irslab.results.manifest import DRAWS
from irslab.storage.directory import Directory

LOGS = "logs"  # the subfolder of a run in which callbacks write


class RunTrial(Trial):
    """Its config is the run's settings. Tune's own trials hold a ticket instead, lie in a folder
    that is deleted, and do not exist under `train`.
    """

    def __init__(self, job: Job, folder: Directory, study: str, scratch: Path) -> None:
        settings = job.experiment.model_dump(mode="json", exclude={"search", "sweep", "figures"})
        if job.solver is not None:
            settings = job.solver.dump() | {"scenario": settings["scenario"]}
        super().__init__(
            job.name,
            config=settings,
            trial_id=secrets.token_hex(4),
            evaluated_params=dict(job.point),
            trial_name_creator=lambda _: job.title,
            stub=True,
        )
        self.folder, self.study = folder, study
        self.logs = Path(folder.file(LOGS)) if folder.is_local else scratch / self.trial_id

    @property
    def experiment_dir_name(self) -> str:
        return self.study

    @property
    def local_path(self) -> str:
        return str(self.logs)

    @property
    def path(self) -> str:
        return self.folder.path

    def init_local_path(self) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)


class Trackers:
    """Building it builds the callbacks, and needs no Ray. They hear of runs within `listening`."""

    def __init__(self, named: Sequence[Tracker]) -> None:
        self.callbacks = [(each.type, _built(each)) for each in named]
        self.trials: dict[str, RunTrial] = {}
        self.calls = 0
        self._call("setup")

    @contextmanager
    def listening(self, study: Directory) -> Iterator[None]:
        self.study = PurePosixPath(study.path).name
        with tempfile.TemporaryDirectory(prefix="irslab-") as scratch:
            self.scratch = Path(scratch)
            try:
                yield
            finally:
                for trial in self.trials.values():
                    if trial.status == Trial.RUNNING:
                        self._end(trial, failed=True)
                self._call("on_experiment_end", trials=list(self.trials.values()))
                for trial in (each for each in self.trials.values() if not each.folder.is_local):
                    for file in filter(Path.is_file, trial.logs.rglob("*")):
                        name = f"{LOGS}/{file.relative_to(trial.logs).as_posix()}"
                        trial.folder.write(name, file.read_bytes())

    def row(self, job: Job, folder: Directory, row: Row) -> None:
        """A row of the learning curve. It gains Tune's names for iteration, steps and time."""
        if self.callbacks:
            standard = {"training_iteration": row["iteration"], "timesteps_total": row["steps"]}
            self._result(
                self._trial(job, folder), row | standard | {"time_total_s": row["seconds"]}
            )

    def end(self, job: Job, folder: Directory, failed: bool = False) -> None:
        """A run that was scored reports its means last, as `test/served_se` and the like."""
        if not self.callbacks:
            return
        trial = self._trial(job, folder)
        if not failed and folder.has(DRAWS):
            last = {"training_iteration": 0} | trial.run_metadata.last_result
            self._result(trial, last | {"test": means_on_test(folder), "done": True})
        self._end(trial, failed)

    def _trial(self, job: Job, folder: Directory) -> RunTrial:
        if job.folder not in self.trials:
            trial = self.trials[job.folder] = RunTrial(job, folder, self.study, self.scratch)
            trial.init_local_path()
            trial.set_status(Trial.RUNNING)
            self._tell("on_trial_start", trial)
        return self.trials[job.folder]

    def _result(self, trial: RunTrial, result: Row) -> None:
        trial.run_metadata.last_result = result
        self._tell("on_trial_result", trial, result=dict(result))

    def _end(self, trial: RunTrial, failed: bool) -> None:
        trial.set_status(Trial.ERROR if failed else Trial.TERMINATED)
        self._tell("on_trial_error" if failed else "on_trial_complete", trial)

    def _tell(self, hook: str, trial: RunTrial, **more: Any) -> None:
        self.calls += 1
        self._call(
            hook, iteration=self.calls, trials=list(self.trials.values()), trial=trial, **more
        )

    def _call(self, hook: str, **arguments: Any) -> None:
        for name, callback in self.callbacks:
            with wrap_plugin_errors("callbacks", name):
                getattr(callback, hook)(**arguments)


def _built(named: Tracker) -> Callback:
    with wrap_plugin_errors("callbacks", named.type):
        kind = load_plugin(named.import_path)
        if not (isinstance(kind, type) and issubclass(kind, Callback)):
            raise IrslabError(
                f"callbacks: {named.type} is no subclass of ray.tune.Callback; RLlib's callbacks "
                "go under learner.callbacks"
            )
        return kind(**(named.model_extra or {}))
