"""PettingZoo, Gymnasium and batched interfaces to one batched simulator. None of them needs Ray.

Importing this package registers `irslab/PRESET-v0` with Gymnasium, for each preset. The four
constructors share these arguments:

    scenario: A preset's name, a file, a mapping or a `Scenario`.
    channels: A channel file, whose draws and sizes replace the scenario's.
    arrays: The array names and axes of that file.
    experiment: A file, a mapping or an `Experiment`, instead of those three. It supplies the
        scenario, the training draws and the env settings of its learner.
    device: A torch device.
    compile: Whether to compile the step to C++.
    **settings: Fields of `EnvSettings`. They override those of `experiment`.
"""

import warnings
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from irslab.config.env import EnvSettings
from irslab.config.experiment import Experiment, ExperimentSource, load_experiment
from irslab.config.files import ScenarioSource, load_scenario
from irslab.config.scenario import Scenario
from irslab.config.systems import DEFAULT_SCENARIO, PRESETS
from irslab.config.unused import refuse_unused
from irslab.envs.adapter import Adapter
from irslab.envs.batched import IrsBatchedEnv
from irslab.envs.central import IrsEnv
from irslab.envs.parallel import IrsParallelEnv
from irslab.envs.vector import IrsVectorEnv
from irslab.errors import IrslabError, Notice
from irslab.results.channel_files import load_channels
from irslab.results.channel_splits import load_splits


def parallel_env(
    scenario: ScenarioSource | None = None, *, render_mode: str | None = None, **settings: Any
) -> IrsParallelEnv:
    """Return a PettingZoo parallel env, with one agent for each D2D pair or MISO user."""
    return IrsParallelEnv(_build_adapter(scenario, 1, is_central=False, **settings), render_mode)


def gym_env(
    scenario: ScenarioSource | None = None, *, render_mode: str | None = None, **settings: Any
) -> IrsEnv:
    """Return a Gymnasium env in which one agent has all the observations and actions.

    On MISO it has the paper's state and action, unless `irs_action` is 'beams' or `experiment` is
    set.
    """
    return IrsEnv(_build_adapter(scenario, 1, is_central=True, **settings), render_mode)


def vector_env(
    scenario: ScenarioSource | None = None,
    num_envs: int = 64,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **settings: Any,
) -> IrsVectorEnv:
    """Return a Gymnasium vector env that steps `num_envs` instances of `gym_env` as one batch."""
    return IrsVectorEnv(
        _build_adapter(scenario, num_envs, is_central=True, **settings), autoreset_mode
    )


def batched_env(
    scenario: ScenarioSource | None = None, num_envs: int = 64, **settings: Any
) -> IrsBatchedEnv:
    """Return an env that steps `num_envs` instances of `parallel_env` as one batch of arrays."""
    return IrsBatchedEnv(_build_adapter(scenario, num_envs, is_central=False, **settings))


def _build_adapter(
    source: ScenarioSource | None,
    num_envs: int,
    /,
    *,
    is_central: bool,
    experiment: Experiment | ExperimentSource = None,
    channels: str | Path | None = None,
    arrays: Mapping[str, str] | None = None,
    device: str = "cpu",
    compile: bool = False,
    **settings: Any,
) -> Adapter:
    if isinstance(num_envs, bool) or not isinstance(num_envs, Integral) or num_envs < 1:
        raise IrslabError(f"num_envs: must be a positive integer, got {num_envs!r}")
    if experiment is not None:
        for name, value in {"scenario": source, "channels": channels, "arrays": arrays}.items():
            if value is not None:
                raise IrslabError(f"{name}: cannot be combined with experiment; set it there")
        scenario, env_settings, training_channels = _resolve_experiment(experiment, settings)
        return Adapter(scenario, env_settings, num_envs, training_channels, device, compile)
    if channels is None:
        scenario, stored_channels = load_scenario(source or DEFAULT_SCENARIO), None
    else:
        scenario, stored_channels, _ = load_channels(channels, arrays, source)
    if is_central and settings.get("irs_action") != "beams":
        settings = scenario.central_env | settings
    env_settings = EnvSettings.of(scenario, settings)
    return Adapter(scenario, env_settings, num_envs, stored_channels, device, compile)


def _resolve_experiment(
    source: Experiment | ExperimentSource, overrides: Mapping[str, Any]
) -> tuple[Scenario, EnvSettings, Mapping[str, np.ndarray] | None]:
    """Return the scenario, its env settings with `overrides`, and its training draws."""
    experiment, splits = load_splits(
        source if isinstance(source, Experiment) else load_experiment(source)
    )
    if experiment.sweep or experiment.search:
        message = "experiment: the env has its top-level settings; sweep and search are not applied"
        warnings.warn(message, Notice, stacklevel=4)
    settings = experiment.env.replace(**overrides)
    refuse_unused([(overrides, settings)], settings.unused_in(experiment.scenario))
    return experiment.scenario, settings, splits["train"].channels if splits else None


for _preset in PRESETS:
    gymnasium.register(
        f"irslab/{_preset}-v0",
        entry_point=f"{__name__}:gym_env",
        vector_entry_point=f"{__name__}:vector_env",
        kwargs={"scenario": _preset},
    )
