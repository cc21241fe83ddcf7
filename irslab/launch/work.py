"""Doing one job of a study, in this process."""

from collections.abc import Generator

import torch

from irslab.config.jobs import Job
from irslab.evaluation.draw_set import DrawSet
from irslab.evaluation.labelled import LabelledMethod
from irslab.evaluation.methods import label_policy
from irslab.evaluation.policy import TrainedPolicy, load_policy
from irslab.evaluation.run import build_evaluation_manifest
from irslab.evaluation.task import Task
from irslab.launch.curve import Row, is_finished, means_on_test
from irslab.launch.preflight import describe, label_job_method
from irslab.launch.training import Plan, score_stored_policy, train_in
from irslab.results.events import EventLog
from irslab.results.manifest import CURVE, DRAWS, Manifest, hold, read_manifest
from irslab.results.replacement import replacing, settle
from irslab.storage.directory import NEXT, Directory


def explain_repeat(job: Job, directory: Directory, expected: Manifest) -> str | None:
    """Return a line that says why the finished run in `directory` is repeated, if it is."""
    if not directory.has(DRAWS):
        return None
    for path in expected.edited_plugins(read_manifest(directory)):
        return f"Running {job.folder} again: {path} has been edited"
    if _needs_rescoring(directory):
        return f"Scoring {job.folder} again: its stored scores cannot be compared with new ones"
    return None


def is_done(job: Job, folder: Directory, wanted: Manifest) -> bool:
    has_ended = _has_ended(job, folder, wanted)
    return has_ended and not _needs_rescoring(folder) and not _missing_tests(job, folder)


def _has_ended(job: Job, folder: Directory, wanted: Manifest) -> bool:
    has_ended = folder.has(DRAWS) if job.solver else is_finished(job.experiment, folder)
    return has_ended and not wanted.edited_plugins(read_manifest(folder))


def _needs_rescoring(directory: Directory) -> bool:
    """Return whether the run is outdated, and can be scored again without losing any training.

    A per-channel search's result is not its policy's, and an unfinished longer run occupies `NEXT`.
    """
    manifest = read_manifest(directory)
    is_search = manifest.settings.get("protocol") == "per-channel search"
    is_outdated = bool(manifest.content.get("outdated"))
    return is_outdated and not is_search and not (directory / NEXT).has(CURVE)


def _missing_tests(job: Job, folder: Directory) -> list[tuple[TrainedPolicy, Job, Directory]]:
    """The policy now in `folder`, with each test that has not scored it and that test's folder."""
    if not job.tests:
        return []
    policy = load_policy(folder, job.experiment.plugins)
    places = ((test, folder.parent / test.folder) for test in job.tests)
    return [
        (policy, test, place)
        for test, place in places
        if not (place.has(DRAWS) and read_manifest(place).settings["policy"] == policy.digest)
        or _needs_rescoring(place)
    ]


def work(job: Job, folder: Directory, plan: Plan, wait_s: float) -> Generator[Row]:
    """Yields the rows of the learning curve, if there is one. Holds the folder until closed."""
    task, manifest = describe(job)
    torch.set_num_threads(job.experiment.resources.cpus)
    with hold(folder, manifest, wait_s):
        settle(folder)
        has_ended = _has_ended(job, folder, manifest)
        if has_ended and not _needs_rescoring(folder):
            pass  # an attempt may have died before it could say so
        elif job.solver is not None:
            _store(label_job_method(job, task), task.build_draw_set("test"), job, folder)
        elif has_ended or not plan.train:
            score_stored_policy(folder, task)
        else:
            yield from train_in(folder, task, manifest, plan)
        for policy, test, place in _missing_tests(job, folder):
            draws = Task.from_experiment(test.experiment).build_draw_set("test")
            _store(label_policy(policy, draws), draws, test, place)


def _store(labelled: LabelledMethod, draws: DrawSet, job: Job, folder: Directory) -> None:
    with replacing(folder) as place:
        build_evaluation_manifest(labelled, draws, job.point).write(place)
        for _ in draws.store(labelled, place):
            pass
        EventLog(place).add("test", means_on_test(place))
