"""Resolve an evaluation request into a labelled method and its test draws."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from irslab.config.env import EnvSettings
from irslab.config.evaluation import Evaluation
from irslab.config.plugins import import_paths, is_import_path, require_trust, source_hashes
from irslab.envs.adapter import Adapter
from irslab.errors import IrslabError
from irslab.evaluation.draw_set import DrawSet
from irslab.evaluation.external import is_act
from irslab.evaluation.labelled import LabelledMethod
from irslab.evaluation.leakage import (
    contains_fixed_channel,
    exclude_by_fingerprint,
    exclude_training_draws,
    is_trained_on_files,
)
from irslab.evaluation.methods import (
    is_run_location,
    label_act,
    label_as_trained,
    label_policy,
    label_solver,
    load_custom_method,
)
from irslab.evaluation.policy import TrainedPolicy, load_policy
from irslab.results.channel_files import num_draws
from irslab.results.fingerprints import draw_fingerprints


def prepare_evaluation(method: Any, request: Evaluation) -> tuple[LabelledMethod, DrawSet]:
    """Return the labelled method, and the test draws without any that it was trained on.

    Args:
        method: Any method that `evaluate` accepts.
        request: The scenario, the draws and the method's options.
    """
    scenario_plugins = request.scenario.plugins if request.scenario is not None else ()
    source_hashes(scenario_plugins)  # reimports an edited module
    if is_run_location(method):
        method = load_policy(method, [*request.trust, *scenario_plugins])
    method = str(method) if isinstance(method, Path) else method
    is_plugin = isinstance(method, str) and is_import_path(method)
    if isinstance(method, TrainedPolicy):
        labelled, test_draws = _prepare_policy(method, request)
    elif is_act(load_custom_method(method) if is_plugin else method):
        labelled, test_draws = _prepare_act(method, request)
    else:
        _reject_options(request, ["env"], "only an act(observations) takes this setting")
        test_draws = DrawSet.from_request(request)
        labelled = label_solver(method, test_draws.scenario, request.effort)
    if request.training_seed is not None:
        adapter = _get_adapter(request.env)
        env_scenarios = [] if adapter is None else [adapter.scenario]
        is_per_channel = contains_fixed_channel(test_draws, env_scenarios)
        labelled = label_as_trained(labelled, request.training_seed, request.curve, is_per_channel)
    return dataclasses.replace(labelled, name=request.name or labelled.name), test_draws


def _reject_options(request: Evaluation, option_names: list[str], reason: str) -> None:
    for name in option_names:
        if getattr(request, name) is not None:
            raise IrslabError(f"{name}: {reason}")


def _prepare_act(act: Any, request: Evaluation) -> tuple[LabelledMethod, DrawSet]:
    _reject_options(request, ["effort"], "an act has no such setting")
    request, env_settings = resolve_env(act, request)
    test_draws = DrawSet.from_request(request)
    if (adapter := _get_adapter(request.env)) is not None and adapter.channels is not None:
        fingerprints = draw_fingerprints(adapter.scenario.usual_arrays(adapter.channels))
        test_draws = exclude_by_fingerprint(test_draws, fingerprints, "this env's learner")
    validation_draws = build_validation_draws(test_draws, request)
    return label_act(act, env_settings, test_draws, validation_draws), test_draws


def _get_adapter(env: Any) -> Adapter | None:
    """Return the adapter of an irslab env, which may be wrapped, or None for any other value."""
    return getattr(getattr(env, "unwrapped", env), "adapter", None)


def resolve_env(act: Any, request: Evaluation) -> tuple[Evaluation, EnvSettings]:
    """Return the request and the env settings with which to evaluate `act`.

    The settings come from `request.env`, or else from the policy that `act` belongs to. That env
    or policy also supplies the scenario, if `request` has none.
    """
    owner, adapter = getattr(act, "__self__", act), _get_adapter(request.env)
    if adapter is not None:
        if adapter.channels is not None and request.scenario is None and request.channels is None:
            raise IrslabError(
                "channels: this env draws from a file; set channels to a test file, or set scenario"
            )
        scenario, env_settings = adapter.scenario, adapter.settings
    elif isinstance(owner, TrainedPolicy) and request.env is None:
        _check_stored_scenario(owner, request)
        scenario, env_settings = owner.experiment.scenario, owner.env
    elif isinstance(request.env, Mapping | None):
        return request, EnvSettings.of(DrawSet.from_request(request).scenario, request.env or {})
    else:
        raise IrslabError(
            f"env: must be a mapping of settings or an irslab env, got {type(request.env).__name__}"
        )
    return request.model_copy(update={"scenario": request.scenario or scenario}), env_settings


def build_validation_draws(test_draws: DrawSet, request: Evaluation) -> DrawSet:
    """Return the draws on which to select checkpoints and the best constant action.

    If `request.env` trains on a channel file, they are that file's. Otherwise they are simulated,
    or are the first of the test file, which can bias only the constant action's score upwards.
    """
    count = test_draws.scenario.timing.validation_draws
    adapter = _get_adapter(request.env)
    if adapter is not None and adapter.channels is not None:
        count, seed = min(count, num_draws(adapter.channels)), test_draws.seed
        return DrawSet(
            adapter.scenario, count, seed, "validation", adapter.channels, test_draws.device
        )
    if test_draws.stored is not None:
        return dataclasses.replace(test_draws, count=min(count, test_draws.count))
    return dataclasses.replace(test_draws, count=count, purpose="validation")


def _prepare_policy(policy: TrainedPolicy, request: Evaluation) -> tuple[LabelledMethod, DrawSet]:
    _reject_options(
        request, ["effort", "training_seed", "env"], "a trained policy has no such setting"
    )
    _check_stored_scenario(policy, request)
    scenario = request.scenario or policy.experiment.scenario
    test_draws = DrawSet.from_request(request.model_copy(update={"scenario": scenario}))
    policy.check_fits(test_draws.scenario)
    test_draws = exclude_training_draws(policy, test_draws)
    return label_policy(policy, test_draws), test_draws


def _check_stored_scenario(policy: TrainedPolicy, request: Evaluation) -> None:
    """Raise if `request` has no scenario, and the policy's lacks its files or is not trusted."""
    if request.scenario is not None:
        return
    if is_trained_on_files(policy) and request.channels is None:
        raise IrslabError(
            "channels: this run trained on channel files, which it does not store; set channels "
            "to a test file, or set scenario to score it on simulated channels"
        )
    scenario = policy.experiment.scenario
    # A file's channels include their path loss, so with a file the model is never imported.
    paths = import_paths([scenario.objective, [] if request.channels else scenario.world_plugins])
    require_trust(paths, [*request.trust, *policy.trust], "scenario: this run's")
