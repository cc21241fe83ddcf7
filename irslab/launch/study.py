"""`tune`: a search or a sweep, checked whole before Ray starts."""

import logging
from collections.abc import Mapping
from typing import Any

from irslab.config.experiment import Experiment
from irslab.config.jobs import Job
from irslab.evaluation.task import Task
from irslab.launch.dry_run import dry_run
from irslab.launch.inheritance import list_presets
from irslab.launch.preflight import describe
from irslab.launch.resources import bundles, room_for, wait_for_room
from irslab.launch.search import SearchRun
from irslab.launch.session import is_own_ray, ray_session
from irslab.launch.storage import check_shared, output_folder
from irslab.launch.stored_study import StoredStudy
from irslab.launch.sweep import SweepRun
from irslab.launch.trackers import Trackers
from irslab.results.manifest import (
    Manifest,
    check_free,
    check_same_code,
    hold,
)
from irslab.results.ownership import RUNS
from irslab.storage.directory import Directory, Location

logger = logging.getLogger(__name__)


def tune(data: Mapping[str, Any], out: Location, *, address: str | None = None) -> Directory:
    """Runs what `out` lacks of `data`, which `experiment_data` gives. Returns the folder."""
    folder = output_folder(out, Experiment.parse(data).resources, address)
    stored = StoredStudy(data, folder)
    study, jobs = stored.build_study(), stored.build_jobs()
    wanted, is_here = [], is_own_ray(address)
    for job in jobs:
        task, each = describe(job, is_here)
        dry_run(job, task)
        wanted.append(each)
    trackers = Trackers(study.callbacks)
    manifest = _study_manifest(study, jobs[0], wanted)
    check_free(folder, manifest)
    if study.search:
        check_same_code(folder, manifest)
    else:
        for job, each in zip(jobs, wanted, strict=True):
            check_free(folder / RUNS / job.folder, each)
    with hold(folder, manifest):
        logger.info("Running %s; results go to %s", study.name, folder)
        run = (
            SearchRun(stored, study, folder, trackers)
            if study.search
            else SweepRun(list(zip(jobs, wanted, strict=True)), study, folder, trackers)
        )
        if run.missing or (run.has_work_left and not is_here):
            with ray_session(address), trackers.listening(folder):
                needs = [bundles(each) for each in {job.experiment.resources for job in jobs}]
                for need in needs:
                    wait_for_room(need)
                check_shared(folder)
                manifest.write(folder)
                run.run_missing(room_for(needs, study.resources.concurrent_trials))
                run.finish(is_here)
        else:
            manifest.write(folder)
            run.finish(is_here)
    return folder


def _study_manifest(study: Experiment, first: Job, runs: list[Manifest]) -> Manifest:
    files = Task.from_experiment(first.experiment).dump_settings()["channels"]
    scenario = study.scenario.for_file() if files else study.scenario
    settings = study.dump() | {"channels": files, "scenario": scenario.dump()}
    code = {path: digest for run in runs for path, digest in run.content["code"].items()}
    unused = frozenset(each.key for each in study.unused())
    content = {"code": code, "presets": list_presets(study.source, study.scenario)}
    return Manifest("study", settings, content=content, unused=unused)
