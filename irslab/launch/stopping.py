"""Early stopping that outlives the driver."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from irslab.config.experiment import Experiment
from irslab.launch.curve import SCORE, Row, read_curve, spent_share
from irslab.launch.trials import job_of
from irslab.storage.directory import Directory

MILESTONES = (0.25, 0.5)  # the shares of the budget at which trials are judged


class StoredASHA(ASHAScheduler):
    """Stops the weaker half at a quarter of the budget, and again at half of it. It starts out
    knowing the curves in `runs`: those of the trials that have `ended`, and of any that resumes.
    """

    def __init__(self, study: Experiment, runs: Directory, ended: Iterable[str]) -> None:
        super().__init__(
            time_attr="spent",
            metric=SCORE,
            mode="max" if study.scenario.score_sign > 0 else "min",
            max_t=0.99,  # just below 1, where stopping would save nothing
            grace_period=MILESTONES[0],
            reduction_factor=2,
            stop_last_trials=False,
        )
        self.study, self.runs = study, runs
        for name in ended:
            self._add(SimpleNamespace(trial_id=name), read_curve(runs / name))

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        # A row that has another after it was let through. The last has yet to be judged.
        self._add(trial, read_curve(self.runs / job_of(trial).folder)[:-1])

    def on_trial_result(self, tune_controller: Any, trial: Any, result: Row) -> str:
        spent = {"spent": spent_share(self.study, result)}
        return super().on_trial_result(tune_controller, trial, result | spent)

    def _add(self, trial: Any, curve: list[Row]) -> None:
        super().on_trial_add(None, trial)
        for row in curve:
            self.on_trial_result(None, trial, row)
