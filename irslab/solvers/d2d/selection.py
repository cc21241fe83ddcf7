"""The choice between one-to-one reuse and shared blocks, for solvers and environments."""

from irslab.config.d2d import D2DScenario
from irslab.solvers.d2d.one_to_one.strategy import OneToOneStrategy
from irslab.solvers.d2d.sharing.strategy import SharedBlockStrategy
from irslab.solvers.d2d.strategy import ReuseStrategy


def select_strategy(scenario: D2DScenario) -> ReuseStrategy:
    """Return the exact one-to-one algorithms where they apply, and otherwise the general ones."""
    if scenario.one_to_one_violation is None:
        return OneToOneStrategy(scenario)
    return SharedBlockStrategy(scenario)
