"""`train`: one run, in the calling process."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import torch

from irslab.config.algorithms import ALGORITHMS
from irslab.config.experiment import Experiment, load_experiment
from irslab.config.jobs import Job
from irslab.errors import IrslabError
from irslab.launch.curve import NOTICE, describe_row, is_finished, spent_share
from irslab.launch.dry_run import dry_run
from irslab.launch.inheritance import inherit_settings
from irslab.launch.preflight import describe
from irslab.launch.resources import bundles, wait_for_room
from irslab.launch.session import is_own_ray, ray_session, without_ray
from irslab.launch.storage import output_folder
from irslab.launch.trackers import Trackers
from irslab.launch.training import Plan, train_in
from irslab.progress import log_progress
from irslab.results.manifest import MANIFEST, check_same_code, hold, read_manifest
from irslab.results.replacement import settle
from irslab.storage.directory import Directory, Location

logger = logging.getLogger(__name__)

# Someone is watching, who sees whether the run learns before it stops to search for its rival.
PLAN = Plan(extensible=True, constant_at=0.25)


def train(
    source: Experiment | Mapping[str, Any], out: Location, *, address: str | None = None
) -> Directory:
    """Trains, or resumes, then scores the best policy on the test draws. Returns the folder.

    `source` is an experiment, or the data of one. If `out` holds a run, each setting that
    `source` leaves unset takes that run's value.
    """
    experiment = source if isinstance(source, Experiment) else load_experiment(source)
    folder = output_folder(out, experiment.resources, address)
    # A copy that was changed after parsing has no source, so all its settings count as set.
    if folder.has(MANIFEST) and Experiment.parse(experiment.source) == experiment:
        stored = read_manifest(folder)
        if stored.kind == "training":
            experiment = inherit_settings(experiment, stored)
    if experiment.search or experiment.sweep:
        raise IrslabError("this experiment has a search or a sweep: run it with `irslab tune`")
    if experiment.labels:
        raise IrslabError("labels: they are a study's; give them to `irslab report --labels`")
    task, manifest = describe(job := Job("", experiment))
    dry_run(job, task)
    trackers = Trackers(experiment.callbacks)
    with hold(folder, manifest):
        settle(folder)
        check_same_code(folder, manifest)
        if is_finished(experiment, folder):
            logger.info(
                "Nothing to do: %s is finished; raise --steps or --minutes to train on", folder
            )
            return folder
        logger.info("Training %s; results go to %s", experiment.name, folder)
        with _session(experiment, address), trackers.listening(folder):
            if experiment.resources.gpus and not torch.cuda.is_available():
                raise IrslabError("resources.gpus: `train` learns here, where torch finds no GPU")
            torch.set_num_threads(experiment.resources.cpus)
            with closing(train_in(folder, task, manifest, PLAN)) as rows:
                for row in rows:
                    budget_fraction = spent_share(experiment, row)
                    log_progress(logger, budget_fraction, describe_row(experiment, row))
                    if notice := row.pop(NOTICE, None):
                        logger.info(notice)
                    trackers.row(job, folder, row)
            trackers.end(job, folder)
        logger.info("Finished: %s", describe_row(experiment, row))
    return folder


@contextmanager
def _session(experiment: Experiment, address: str | None) -> Iterator[None]:
    """Ray, with room for the run, unless the run is all our own code in this one process."""
    is_built_in = experiment.learner.algorithm in ALGORITHMS and not experiment.plugins
    is_alone = (needs := bundles(experiment.resources)) == [{"CPU": 1}]
    if is_built_in and is_alone and not experiment.callbacks and is_own_ray(address):
        with without_ray():
            yield
        return
    with ray_session(address):
        # On another's cluster, only the runners need its nodes.
        if needs := needs[0 if is_own_ray() else 1 :]:
            wait_for_room(needs)
        yield
