"""Frozen, validated settings."""

from irslab.config.d2d import D2DScenario
from irslab.config.files import load_scenario
from irslab.config.miso import MisoScenario
from irslab.config.scenario import Scenario

__all__ = ["D2DScenario", "MisoScenario", "Scenario", "load_scenario"]
