"""Wrappers fit a controller to the simulator's slots, and add to what it observes."""

from irslab.config.env import EnvSettings
from irslab.config.plugins import is_import_path
from irslab.config.scenario import Scenario
from irslab.envs.custom_observation import CustomObservation
from irslab.envs.wrappers.base import Wrapper
from irslab.envs.wrappers.history import History
from irslab.envs.wrappers.refinement import Refinement
from irslab.envs.wrappers.tracking import Tracking
from irslab.physics.system import build_system


def build_wrapper(scenario: Scenario, settings: EnvSettings) -> Wrapper:
    """Return the system's controller within the wrappers that `scenario` and `settings` need."""
    scenario.check_env(settings)
    system, is_custom = build_system(scenario), is_import_path(settings.observation)
    controller = CustomObservation(system, settings) if is_custom else system.controller(settings)
    if not scenario.is_online:
        return Refinement(controller)
    wrapper = Tracking(controller)
    return wrapper if settings.history == 1 else History(wrapper, settings.history)
