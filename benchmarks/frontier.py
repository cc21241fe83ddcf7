"""Quality against time, for the solvers of either system."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from irslab.analysis.styles import method_styles
from irslab.config import Scenario, load_scenario
from irslab.config.evaluation import Evaluation
from irslab.evaluation.draw_set import DrawSet
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score
from irslab.physics.system import Channels, Method


class Outcome(NamedTuple):
    """A draw's mean score, and its share of the batch's CPU time."""

    score: float
    time_ms: float


def run(method: Method, channels: Channels, scenario: Scenario) -> Outcome:
    start_s = time.process_time()
    decision = method(channels, scenario, np.random.default_rng(0))
    spent_s = time.process_time() - start_s
    scores = score(channels, decision, scenario)[scenario.score]
    return Outcome(scores.mean().item(), 1e3 * spent_s / len(channels))


def stored(path: Path, scenario: Scenario | None = None) -> tuple[Any, Any]:
    """A file's channels, and the scenario, or else the default one, at their sizes."""
    test = DrawSet.from_request(Evaluation.of(scenario, channels=path))
    return test.open_stream().take(test.count).true, test.scenario


def drawn(count: int, preset: str, **changes: Any) -> tuple[Any, Any]:
    scenario = load_scenario(preset, **changes)
    return DrawStream(scenario).take(count).true, scenario


def print_row(*cells: object) -> None:
    """A row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_lines(lines: dict[str, Sequence[tuple[str, Outcome]]], reference: Outcome) -> None:
    print_header("Method", "bit/s/Hz", "Of the reference", "ms a draw")
    for name, labelled in lines.items():
        for setting, (mean, time_ms) in labelled:
            label = f"{name}, {setting}" if setting else name
            print_row(label, f"{mean:.2f}", f"{mean / reference.score:.1%}", f"{time_ms:.2f}")


def plot(axes: Axes, lines: dict[str, Sequence[tuple[str, Outcome]]], reference: Outcome) -> None:
    """A line for each method, through its labelled outcomes, as shares of the reference's score."""
    styles = method_styles(lines)
    for name, labelled in lines.items():
        points = [(one.time_ms, 100 * one.score / reference.score) for _, one in labelled]
        axes.plot(*np.transpose(points), label=name, **styles[name])
        for (label, _), point in zip(labelled, points, strict=True):
            axes.annotate(label, point, (-2, 5), textcoords="offset points", ha="right", size=8)
    axes.axhline(100, color="0.6", linewidth=0.6, zorder=0)
    axes.set(xscale="log", xlabel="CPU time a draw (ms)", ylabel="Score (% of the reference)")
    axes.margins(0.1)
    axes.legend(loc="lower right")
