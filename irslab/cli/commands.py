"""The commands. Their docstrings are the help."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from irslab.cli.console import print_line
from irslab.cli.output import show_report, show_summary
from irslab.errors import IrslabError

if TYPE_CHECKING:
    from irslab.storage.directory import Directory


def train(
    experiment: str | None = None,
    /,
    *,
    out: str,
    seed: int | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    address: str | None = None,
) -> None:
    """Train one policy, and score it on unseen draws. Run again, it resumes.

    Args:
        experiment: An experiment file. With none, shared DDPG on the d2d preset.
        out: The run's folder, or a URI.
        seed: The training seed.
        minutes: Train for this long, instead of the file's budget.
        steps: Train for this many steps, instead of the file's budget.
        address: A Ray cluster. With none, and no RAY_ADDRESS, Ray starts on loopback.
    """
    from irslab.config.experiment import experiment_data, load_experiment, overlay

    data = overlay(experiment_data(experiment), _changes(seed, minutes, steps))
    load_experiment(data)  # a fault shows before the slow imports
    with _slow_imports():
        from irslab.launch import single

    show_summary(single.train(data, out, address=address))


def tune(
    experiment: str,
    /,
    *,
    out: str,
    seed: int | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    trials: int | None = None,
    full: bool = False,
    address: str | None = None,
) -> None:
    """Run a search, or a sweep over settings, methods and seeds. Run again, it adds the rest.

    Args:
        experiment: An experiment file with a search or a sweep.
        out: The study's folder, or a URI.
        seed: The training seed, instead of the file's seed or seeds.
        minutes: Train each run for this long, instead of the file's budget.
        steps: Train each run for this many steps, instead of the file's budget.
        trials: The number of trials of a search.
        full: Apply the file's 'full' section.
        address: A Ray cluster. With none, and no RAY_ADDRESS, Ray starts on loopback.
    """
    from irslab.config.experiment import experiment_data, overlay

    data, changes = experiment_data(experiment, full), _changes(seed, minutes, steps)
    if seed is not None and isinstance(sweep := data.get("sweep"), dict) and sweep.get("seeds"):
        changes["sweep"] = {"seeds": [changes.pop("seed")]}
    if trials is not None:
        if not data.get("search"):
            raise IrslabError("trials: this experiment has no search")
        changes["search"] = {"trials": trials}
    folder = _run_study(overlay(data, changes), out, address)
    print_line(f"Plot it with: irslab report {folder}")


def evaluate(
    *,
    method: str,
    out: str,
    scenario: str | None = None,
    channels: str | None = None,
    arrays: tuple[str, ...] = (),
    draws: int | None = None,
    seed: int = 0,
    training_seed: int | None = None,
    curve: str | None = None,
    env: tuple[str, ...] = (),
    trust: tuple[str, ...] = (),
    effort: float | None = None,
    name: str | None = None,
    device: str = "cpu",
) -> None:
    """Score a solver, a trained run or your own method.

    Args:
        method: A solver's name, a run's folder, a policy file, or module:function.
        out: The folder for draws.parquet and decisions.npz.
        scenario: A preset or a scenario file: by default d2d, or a run's own.
        channels: An .npz or .mat file, or a folder of array files, whose sizes and draws are used.
        arrays: The file's names and axes, as in bs_irs=H:N,M,S 'irs_user=conj(h):N,K,S'.
        draws: How many draws to score: by default 200, or all of the file's.
        seed: Seeds the draws and the method.
        training_seed: For your own learned method: its seed. Seeds of one --name are pooled.
        curve: Its learning curve: a CSV or Parquet file of steps, and validation_score or reward.
        env: For an act(observations): its env's settings, as in allocation=solver.
        trust: Your modules that a stored run may import, such as its network or objective.
        effort: For joint and fp: about how many times its default time to spend.
        name: The method's name in tables and figures.
        device: A torch device, such as cuda.
    """
    from irslab.config.evaluation import Evaluation

    request = Evaluation.of(
        scenario,
        channels=channels,
        arrays=_array_map(arrays),
        draws=draws,
        seed=seed,
        training_seed=training_seed,
        curve=curve,
        env=_mapping("env", env, "SETTING=VALUE") or None,
        trust=trust,
        effort=effort,
        name=name,
        device=device,
    )
    with _slow_imports():
        from irslab.evaluation.preparation import prepare_evaluation
        from irslab.evaluation.run import store_evaluation

    labelled_method, test_draws = prepare_evaluation(method, request)
    store_evaluation(labelled_method, test_draws, out)
    show_summary(out)


def check(
    *,
    scenario: str | None = None,
    channels: str | None = None,
    arrays: tuple[str, ...] = (),
    seed: int = 0,
) -> None:
    """Say what a scenario leaves to gain: outage, admissible pairs, and what the IRS can add.

    Args:
        scenario: A preset or a scenario file.
        channels: An .npz or .mat file, or a folder of array files, whose sizes and draws are used.
        arrays: The file's names and axes, as in bs_irs=H:N,M,S 'irs_user=conj(h):N,K,S'.
        seed: Seeds the draws.
    """
    from irslab.config.evaluation import Evaluation

    request = Evaluation.of(scenario, channels=channels, arrays=_array_map(arrays), seed=seed)
    with _slow_imports():
        from irslab.evaluation.check import check_scenario

    print_line("\n".join(check_scenario(request)))


def report(
    folders: tuple[str, ...],
    /,
    *,
    out: str | None = None,
    by: tuple[str, ...] = (),
    labels: tuple[str, ...] = (),
) -> None:
    """Write figures, tables and one HTML page for the runs in some folders, finished or not.

    Args:
        folders: Folders or URIs, with runs in or below them.
        out: Where the report goes: by default, 'report' in the first folder.
        by: Settings to group by, where the runs' scenarios differ.
        labels: Your words for methods, settings or measures, as in joint=Proposed.
    """
    if not folders:
        raise IrslabError("report: name at least one folder")
    from irslab.storage.directory import Directory

    words = _mapping("labels", labels, "NAME=WORDS")
    show_report(list(folders), out or Directory(folders[0]) / "report", by, words)


def reproduce(
    figure: str,
    /,
    *,
    out: str,
    full: bool = False,
    preset: str | None = None,
    address: str | None = None,
) -> None:
    """Run and draw a figure of either paper, or that of lost packets.

    Args:
        figure: d2d-4 to d2d-9, miso-4 to miso-12, or lost-packets.
        out: The study's folder. It gets the figure, and experiment.yaml to copy and change.
        full: The full budget (hours), instead of the quick one (minutes).
        preset: Another preset of the figure's system, such as d2d-paper.
        address: A Ray cluster. With none, and no RAY_ADDRESS, Ray starts on loopback.
    """
    from irslab.config.files import yaml_bytes
    from irslab.config.reproduction import figure_experiment

    data = figure_experiment(figure, full, preset)
    folder = _run_study(data, out, address)
    from irslab.results.replacement import write_for_editing

    if note := write_for_editing(folder, "experiment.yaml", yaml_bytes(data)):
        print_line(note)
    show_report([folder], folder / "report")


def export(file: str, /, *, scenario: str = "d2d", draws: int = 200, seed: int = 0) -> None:
    """Write a scenario's test draws to a channel file.

    Args:
        file: A new .npz or .mat file.
        scenario: A preset or a scenario file.
        draws: How many draws.
        seed: The same seed gives the draws that evaluate scores.
    """
    from irslab.config.evaluation import Evaluation

    request = Evaluation.of(scenario, draws=draws, seed=seed)
    with _slow_imports():
        from irslab.evaluation.export import export_channels

    export_channels(file, request)
    print_line(f"Wrote {draws:,} draws to {file}")


def head(*, port: int = 6379, dashboard_port: int = 8265, cpus: int | None = None) -> None:
    """Run a Ray head on loopback, for `ray job submit`, until Ctrl-C.

    Args:
        port: The port that drivers join.
        dashboard_port: The port that jobs are submitted to.
        cpus: How many CPUs to offer: by default, all.
    """
    from irslab.launch.head import run_head

    run_head(port, dashboard_port, cpus)


def _changes(seed: int | None, minutes: float | None, steps: int | None) -> dict[str, Any]:
    changes: dict[str, Any] = {} if seed is None else {"seed": seed}
    if (minutes, steps) != (None, None):
        changes["budget"] = {"minutes": minutes, "steps": steps}
    return changes


def _array_map(entries: tuple[str, ...]) -> dict[str, str]:
    return _mapping("arrays", entries, "OUR_NAME=THEIR_NAME:AXES")


def _mapping(flag: str, entries: tuple[str, ...], form: str) -> dict[str, str]:
    if bad := [entry for entry in entries if "=" not in entry]:
        raise IrslabError(f"{flag}: write {bad[0]!r} as {form}")
    return dict(entry.split("=", 1) for entry in entries)


def _run_study(data: dict[str, Any], out: str, address: str | None) -> Directory:
    from irslab.config.jobs import plan

    plan(data)  # a fault shows before the slow imports
    with _slow_imports():
        from irslab.launch import study

    return study.tune(data, out, address=address)


@contextmanager
def _slow_imports() -> Iterator[None]:
    """Looking for garbage would take a fifth of the time that torch and Ray need to load."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
