"""One training run in its folder. That alone says how far it got, so any process resumes it."""

import dataclasses
import math
import statistics
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from irslab.config.algorithms import StockSettings
from irslab.config.experiment import Experiment
from irslab.config.study import Budget
from irslab.evaluation.constant import ConstantAction, find_best_constant
from irslab.evaluation.methods import label_policy
from irslab.evaluation.policy import TrainedPolicy, load_policy
from irslab.evaluation.policy_file import TrainingRecord
from irslab.evaluation.task import Task
from irslab.launch.checkpoint import Progress, load_checkpoint, save_checkpoint
from irslab.launch.curve import (
    CONSTANT,
    MIXED,
    NOTICE,
    SCORE,
    Row,
    means_on_test,
    read_curve,
    spent_share,
)
from irslab.launch.session import without_stderr
from irslab.learners.trainer import Iteration, Limits, Trainer
from irslab.physics.devices import wrap_gpu_memory_errors
from irslab.physics.system import Decision
from irslab.results.events import EventLog
from irslab.results.manifest import (
    CHECKPOINT,
    CURVE,
    DRAWS,
    MANIFEST,
    POLICY,
    Manifest,
    read_manifest,
)
from irslab.results.replacement import replacing
from irslab.results.tables import write_rows
from irslab.results.training_facts import training_facts
from irslab.rllib_configs import algorithm_config, make_trainer
from irslab.storage.directory import Directory

_constants: dict[str, tuple[ConstantAction, float]] = {}  # a study's runs share most of theirs


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a run does beside training.

    With `test`, it then scores the test draws; without `train`, that is all. An `extensible` run
    leaves a checkpoint, from which a longer budget goes on; replay buffers are large, so the many
    runs of a study do not. It is validated at each of the `milestones`, which are shares of the
    budget, as well as by its steps. The best constant action is searched for at the share
    `constant_at`.
    """

    train: bool = True
    test: bool = True
    extensible: bool = False
    milestones: tuple[float, ...] = ()
    constant_at: float = 0.0


def train_in(folder: Directory, task: Task, manifest: Manifest, plan: Plan) -> Generator[Row]:
    """Yields each new row of the learning curve. The caller holds the folder."""
    advice = "lower buffer_size, batch_size or num_envs, or put fewer runs on it"
    with wrap_gpu_memory_errors(advice), replacing(folder) as place:
        training = Training(place, task, manifest, plan)
        yield from training.rows(training.resume(folder))
        if plan.test:
            policy = load_policy(place, task.experiment.plugins)
            store_test(place, task, policy, training.best.decision)
            training.events.add("test", means_on_test(place))
    if not plan.extensible:
        folder.remove(CHECKPOINT)


def score_stored_policy(directory: Directory, task: Task) -> None:
    """Score a run's policy on the test draws, and replace any earlier test results."""
    policy, manifest = load_policy(directory, task.experiment.plugins), read_manifest(directory)
    with replacing(directory) as output_directory:
        content = {key: value for key, value in manifest.content.items() if key != "outdated"}
        dataclasses.replace(manifest, content=content).write(output_directory)
        store_test(output_directory, task, policy)
    EventLog(directory, read_curve(directory)).add("test", means_on_test(directory))


def store_test(
    directory: Directory, task: Task, policy: TrainedPolicy, decision: Decision | None = None
) -> None:
    """Score `policy` on the test draws, or the `decision` of a per-channel search."""
    test = task.build_draw_set("test")
    labelled = label_policy(policy, test)
    if decision is not None:
        labelled = dataclasses.replace(
            labelled,
            decide=lambda channels, *_: decision[torch.zeros(len(channels), dtype=torch.long)],
            labels=labelled.labels | {"protocol": task.experiment.protocol},
            decision_ms=1e3 * read_curve(directory)[-1]["seconds"],
            is_built_in=False,
        )
    for _ in test.store(labelled, directory):
        pass


def _explain_inexact_resume(experiment: Experiment) -> str | None:
    """Return why a resumed run of this experiment differs from an uninterrupted one, if it does."""
    if isinstance(experiment.learner, StockSettings):
        return (
            f"a checkpoint of {experiment.learner.algorithm} has no replay buffer, random "
            "generators or episodes, so the result differs from an uninterrupted run's"
        )
    return "some GPU operations are not deterministic" if experiment.resources.gpus else None


class Training:
    def __init__(self, folder: Directory, task: Task, manifest: Manifest, plan: Plan) -> None:
        self.folder, self.experiment, self.plan = folder, task.experiment, plan
        self.validation = task.build_draw_set("validation")
        self.fingerprints = task.compute_training_fingerprints()
        mixed = task.experiment.training_scenarios[1:]
        self.mixed = [dataclasses.replace(self.validation, scenario=each) for each in mixed]
        self.manifest = manifest
        self.constant: ConstantAction | None = None
        self.constant_score: float | None = None
        self.config = algorithm_config(task.experiment, task.training_channels)
        self.best = self.config.env_config["task"].best
        self.progress = Progress()
        self.notices: list[str] = []
        self.previous_best: tuple[Mapping[str, Tensor], int] | None = None  # weights and step

    def _find_constant(self) -> None:
        manifest = self.manifest
        settings = ("scenario", "channels", "env", "test_seed", "validation_draws")
        key = repr([*map(manifest.settings.get, settings), manifest.content["code"]])
        if key not in _constants:
            _constants[key] = find_best_constant(self.experiment.env, self.validation)
        self.constant, self.constant_score = _constants[key]
        found = {"action": self.constant.entries, "validation_score": self.constant_score}
        self.manifest = dataclasses.replace(
            manifest, content=manifest.content | {"constant": found}
        )
        self.manifest.write(self.folder)

    def resume(self, finished: Directory) -> dict[str, Any] | None:
        """The trainer's snapshot in this run's own checkpoint, or else in that of the `finished`
        run that it extends.

        A checkpoint of plug-ins that have been edited since is of no use.
        """
        snapshot = None
        for folder in (self.folder, finished):
            if not (folder.has(CHECKPOINT) and folder.has(MANIFEST)):
                continue
            if self.manifest.edited_plugins(stored := read_manifest(folder)):
                self.folder.remove(CHECKPOINT)
                continue
            self.progress, snapshot = load_checkpoint(folder)
            self.best.set_state(snapshot, self.experiment.scenario, self.validation.device)
            last, settings = self.progress.curve[-1], self.manifest.settings
            if MIXED not in last:  # the run goes on choosing its weights as it has so far
                self.mixed = []
            if self.progress.selection_score is None:
                self._rescore_best_weights()
            if stored.settings["budget"] != settings["budget"] and self._spent(last) > 1:
                settings = settings | {"budget": Budget(steps=last["steps"]).dump()}
                self.manifest = dataclasses.replace(self.manifest, settings=settings)
            break
        if self.plan.extensible and finished.has(DRAWS) and self._diverges_from(finished):
            policy = load_policy(finished, self.experiment.plugins)
            step = policy.record.best_step
            self.previous_best = (
                policy.weights,
                step if step is not None else read_curve(finished)[-1]["steps"],
            )
        if snapshot is None and finished.has(DRAWS):
            self.notices.append(
                "There is no checkpoint to resume, so training starts at step 0; the stored "
                "results stay until it has finished"
            )
        elif snapshot is not None and (reason := _explain_inexact_resume(self.experiment)):
            self.notices.append(f"Resuming is not bit-exact: {reason}")
        self.manifest.write(self.folder)
        return snapshot

    def _diverges_from(self, finished: Directory) -> bool:
        """Return whether this run may not repeat the training that gave the `finished` policy.

        That policy may be later than any checkpoint, so it then competes with the new weights.
        """
        stored = read_manifest(finished)
        schedules = {
            manifest.settings["learner"].get("anneal_steps") for manifest in (stored, self.manifest)
        }
        has_iterated = (
            read_curve(finished)[-1]["steps"] >= self.experiment.learner.steps_per_iteration
        )
        has_lost_checkpoint = has_iterated and not finished.has(CHECKPOINT)
        return len(schedules) > 1 or has_lost_checkpoint or "outdated_validation" in stored.content

    def _rescore_best_weights(self) -> None:
        progress, stored_score = self.progress, self.progress.best_score
        progress.best_score, progress.selection_score = self._validate(progress.best_weights)
        if not math.isclose(progress.best_score, stored_score, rel_tol=1e-3):
            score_text = self.experiment.scenario.score_text(progress.best_score)
            self.notices.append(
                f"The validation scores up to step {progress.curve[-1]['steps']:,} are outdated; "
                f"the best weights now score {score_text}"
            )

    def _select_weights(self, weights: Mapping[str, Tensor], step: int) -> tuple[float, float]:
        """Validate `weights`, keep them if they are the best so far, and return their scores."""
        progress, sign = self.progress, self.experiment.scenario.score_sign
        score, selection_score = self._validate(weights)
        best = progress.selection_score
        if best is None or sign * selection_score > sign * best:
            progress.best_score, progress.best_weights = score, dict(weights)
            progress.best_step, progress.selection_score = step, selection_score
        return score, selection_score

    def _validate(self, weights: Mapping[str, Tensor]) -> tuple[float, float]:
        """Return the validation score, and the mean over the mix, by which weights are chosen."""
        policy = TrainedPolicy(self.experiment, weights)
        scores = [draws.compute_mean_score(policy) for draws in (self.validation, *self.mixed)]
        return scores[0], statistics.fmean(scores)

    def rows(self, snapshot: dict[str, Any] | None) -> Iterator[Row]:
        # Ray warns that a remote runner's arguments may be lost, although RLlib holds on to them.
        with without_stderr() if self.config.num_env_runners else nullcontext():
            trainer = make_trainer(self.config, snapshot)
        del snapshot  # it may hold a whole replay buffer
        try:
            yield from self._rows(trainer)
        finally:
            trainer.stop()

    def _rows(self, trainer: Trainer) -> Iterator[Row]:
        experiment, curve = self.experiment, self.progress.curve
        self.events = EventLog(self.folder, curve)
        if curve:
            self._store(with_policy=True)
        else:
            self._record(Iteration(), trainer.weights(), time.monotonic())
        yield self._news() | ({NOTICE: ". ".join(self.notices)} if self.notices else {})
        saved = time.monotonic()
        while (spent := self._spent(curve[-1])) < 1:
            limits = self._limits(min(at for at in (*self.plan.milestones, 1) if at > spent))
            self._record(trainer.iterate(limits), trainer.weights(), limits.origin)
            is_due = time.monotonic() - saved >= experiment.resources.checkpoint_seconds
            is_last = self._spent(curve[-1]) >= 1 or self._cuts_next(curve[-1])
            if (is_due or (is_last and self.plan.extensible)) and not self._cuts_next(curve[-2]):
                save_checkpoint(
                    self.folder, self.progress, trainer.snapshot() | self.best.get_state()
                )
                saved = time.monotonic()
            yield self._news()

    def _spent(self, row: Row) -> float:
        return spent_share(self.experiment, row)

    def _limits(self, share: float) -> Limits:
        """Those that end the next iteration by this share of the budget."""
        steps, seconds = self.experiment.step_limit, self.experiment.time_limit_s
        origin = time.monotonic() - self.progress.curve[-1]["seconds"]
        return Limits(share * steps, origin + share * seconds, origin, seconds)

    def _news(self) -> Row:
        progress = self.progress
        best = {SCORE: progress.best_score, "best_step": progress.best_step}
        return progress.curve[-1] | best | {CONSTANT: self.constant_score}

    def _cuts_next(self, row: Row) -> bool:
        """An iteration that the budget cuts short is not saved. A longer budget then runs it in
        full, and so, on the same schedule, gives the curve and the policy of a straight run.
        """
        experiment = self.experiment
        return row["steps"] + experiment.learner.steps_per_iteration > experiment.step_limit

    def _record(self, done: Iteration, weights: dict[str, Tensor], origin: float) -> None:
        progress = self.progress
        score, selection_score = self._select_weights(weights, done.steps)
        progress.curve.append(
            {
                "iteration": len(progress.curve),
                "steps": done.steps,
                "updates": done.updates,
                "seconds": time.monotonic() - origin if progress.curve else 0.0,
                "reward": done.reward,
                "validation_score": score,
                SCORE: progress.best_score,
                "loss": done.loss,
            }
            | ({MIXED: selection_score} if self.mixed else {})
        )
        row = progress.curve[-1]
        is_last = self._spent(row) >= 1
        if is_last and self.previous_best is not None:
            self._select_weights(*self.previous_best)
            row[SCORE] = progress.best_score
        self.events.add("train", row)
        self._store(with_policy=is_last or progress.best_step == done.steps)

    def _store(self, with_policy: bool) -> None:
        curve, manifest = self.progress.curve, self.manifest
        if self.constant is None and self._spent(curve[-1]) >= self.plan.constant_at:
            self._find_constant()
            with_policy = True
        if with_policy:
            # Until the budget is spent, these weights are the best of the steps up to their own.
            best_step = self.progress.best_step
            so_far = best_step if self._spent(curve[-1]) < 1 else None
            facts = training_facts(manifest.settings, manifest.content["code"], so_far)
            entries = None if self.constant is None else tuple(self.constant.entries)
            record = TrainingRecord(facts, best_step, entries, self.fingerprints)
            policy = TrainedPolicy(self.experiment, self.progress.best_weights, record)
            self.folder.write(POLICY, policy.to_bytes())
        write_rows(self.folder, CURVE, curve)
