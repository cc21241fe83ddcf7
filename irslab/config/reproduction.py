"""The papers' figures and our own, each a stored experiment."""

from pathlib import Path
from typing import Any

from irslab.config.base import choose
from irslab.config.experiment import experiment_data, overlay
from irslab.config.systems import scenario_class

FIGURES = {path.stem: path for path in sorted(Path(__file__).with_name("figures").glob("*.yaml"))}


def figure_experiment(figure: str, full: bool = False, preset: str | None = None) -> dict[str, Any]:
    data = experiment_data(choose("figure", figure, FIGURES), full)
    if preset is None:
        return data
    choose("preset", preset, scenario_class(data["scenario"]).presets)
    return overlay(data, {"scenario": {"preset": preset}})
