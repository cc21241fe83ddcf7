"""Resolve and label methods: built-in solvers, trained policies and user-defined functions."""

import json
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from irslab.config.algorithms import ALGORITHMS
from irslab.config.base import flatten, suggestion
from irslab.config.env import EnvSettings
from irslab.config.plugins import (
    RLLIB,
    is_import_path,
    load_plugin,
    parameters_of,
    source_hashes,
    wrap_plugin_errors,
)
from irslab.config.scenario import Scenario
from irslab.config.systems import SYSTEMS
from irslab.errors import IrslabError
from irslab.evaluation.constant import ConstantAction, find_best_constant
from irslab.evaluation.draw_set import DrawSet
from irslab.evaluation.episodes import has_memory
from irslab.evaluation.external import ExternalAgents
from irslab.evaluation.labelled import LabelledMethod
from irslab.evaluation.leakage import (
    is_per_channel_policy,
    is_trained_on_files,
    list_training_scenarios,
)
from irslab.evaluation.policy import TrainedPolicy
from irslab.evaluation.policy_file import list_inference_plugins
from irslab.evaluation.task import Task
from irslab.physics.system import Method, System, build_system
from irslab.results.curve_files import read_curve
from irslab.results.manifest import KNOWS_MORE, THIS_SCENARIO
from irslab.storage.directory import Directory

# Values of the column `protocol`.
CUSTOM_METHOD = "own method"
PER_CHANNEL_POLICY = "per-channel policy"


def _get_built_in_methods(system: System) -> dict[str, Callable[..., Any]]:
    return {**system.solvers, **system.schedulers}


_DEFAULT_SYSTEMS = {
    name: build_system(scenario_type.parse({})) for name, scenario_type in SYSTEMS.items()
}
SOLVERS = {name: system.solvers for name, system in _DEFAULT_SYSTEMS.items()}
BUILT_IN = {name: _get_built_in_methods(system) for name, system in _DEFAULT_SYSTEMS.items()}


def is_run_location(method: object) -> bool:
    """Return whether `method` is a path or URI. A solver's name wins over an equal path."""
    if isinstance(method, Directory):
        return True
    if not isinstance(method, str | Path) or any(method in names for names in BUILT_IN.values()):
        return False
    return "/" in str(method) or Path(method).exists()


def label_policy(policy: TrainedPolicy, test_draws: DrawSet) -> LabelledMethod:
    """Label a policy. Its baselines are its initial weights and the best constant action."""
    experiment, record = policy.experiment, policy.record
    settings = {
        "method": experiment.learner.algorithm,
        "env": experiment.env.dump(),
        "learner": experiment.learner.dump(),
        "training_seed": experiment.seed,
        "policy": policy.digest,
        "trained": record.facts,
    }
    labels = policy.get_labels(experiment.scenario)
    labels["trained_on"] = _describe_training_data(policy, test_draws.scenario)
    if is_per_channel_policy(policy, test_draws):
        labels["protocol"] = PER_CHANNEL_POLICY
    if record.best_step is not None:
        labels["best_step"] = record.best_step
    baselines: dict[str, Method] = {"untrained_score": policy.build_untrained()}
    if (constant_action := _resolve_constant_action(policy, test_draws)) is not None:
        baselines["constant_score"] = constant_action
    plugins = tuple(list_inference_plugins(experiment.dump()))
    return LabelledMethod(
        experiment.name, policy, labels, baselines, settings, plugins, is_built_in=True
    )


def _describe_training_data(policy: TrainedPolicy, test_scenario: Scenario) -> str:
    """Return the label `trained_on`, such as `num_cus 5, 10, 25`.

    It lists the training values of each setting that varied or that differs from `test_scenario`.
    """
    if is_trained_on_files(policy):
        return "channel files"
    training_settings = [flatten(scenario.dump()) for scenario in list_training_scenarios(policy)]
    phrases = []
    for key, test_value in flatten(test_scenario.dump()).items():
        all_values = (settings.get(key) for settings in training_settings)
        values: list[Any] = list({json.dumps(value): value for value in all_values}.values())
        if values != [test_value]:
            phrases.append(f"{key.rpartition('.')[2]} {_format_values(values)}")
    return "; ".join(phrases) or THIS_SCENARIO


def _format_values(values: list[Any]) -> str:
    if all(isinstance(value, int | float) for value in values):
        return ", ".join(f"{value:g}" for value in sorted(values))
    return ", ".join(map(json.dumps, values))


def _resolve_constant_action(policy: TrainedPolicy, test_draws: DrawSet) -> ConstantAction | None:
    """Return the policy's stored best constant action, or else search for it.

    The result is None if none is stored and no validation draws can be simulated.
    """
    experiment = policy.experiment
    if policy.record.constant is not None:
        return ConstantAction(experiment.env, tuple(policy.record.constant))
    if is_trained_on_files(policy) or experiment.scenario.plugins:
        if test_draws.stored is not None:
            return None
        experiment = experiment.model_copy(update={"scenario": test_draws.scenario})
    return find_best_constant(experiment.env, Task(experiment, {}).build_draw_set("validation"))[0]


def label_act(
    method: Any, env: EnvSettings, test_draws: DrawSet, validation_draws: DrawSet
) -> LabelledMethod:
    """Label a user's `act`. Its baseline is the best constant action on `validation_draws`."""
    (name, import_path), agents = _get_name_and_import_path(method), wrap_act(method, env)
    labels = agents.get_labels(test_draws.scenario) | {"protocol": CUSTOM_METHOD}
    baselines: dict[str, Method] = {"constant_score": find_best_constant(env, validation_draws)[0]}
    settings = {"method": name, "env": env.dump()}
    return LabelledMethod(name, agents, labels, baselines, settings, (import_path, *env.plugins))


def wrap_act(method: Any, env: EnvSettings) -> ExternalAgents:
    """Return agents for an `act`, an object that has one, or the import path of either."""
    target = load_custom_method(method) if isinstance(method, str) else method
    act = getattr(target, "act", target)
    reset = getattr(getattr(act, "__self__", target), "reset", None)
    act = wrap_plugin_errors("method", method)(act) if isinstance(method, str) else act
    return ExternalAgents(_get_name_and_import_path(method)[0], act, env, reset)


def label_as_trained(
    labelled: LabelledMethod, seed: int, curve: Any, is_per_channel: bool
) -> LabelledMethod:
    """Relabel a user-defined method as one training seed of a learner.

    Each seed may be a separate function, so seeds are grouped only by the method's name and by the
    last step of their curves, to two significant digits.

    Args:
        labelled: The user-defined method.
        seed: Its training seed.
        curve: Its learning curve as a table or a file, or None.
        is_per_channel: Whether it was trained on the fixed channel that it is tested on.
    """
    if labelled.labels["protocol"] != CUSTOM_METHOD:
        raise IrslabError(f"training_seed: {labelled.name} is a solver, and is not trained")
    settings = labelled.settings | {"method": None, "policy": labelled.name, "training_seed": seed}
    if curve is not None:
        curve = read_curve(curve)
        settings["trained"] = {"steps": int(float(f"{curve['steps'][-1]:.2g}"))}
    labels = labelled.labels | {"protocol": PER_CHANNEL_POLICY if is_per_channel else "policy"}
    return replace(labelled, labels=labels, settings=settings, plugins=(), curve=curve)


def _get_name_and_import_path(method: Any) -> tuple[str, str]:
    if isinstance(method, str):
        return method, method
    name = getattr(method, "__name__", type(method).__name__)
    return name, f"{getattr(method, '__module__', None)}:{name}"


def label_solver(method: str | Method, scenario: Scenario, effort: float | None) -> LabelledMethod:
    """Label a built-in solver or a user-defined method.

    Args:
        method: A solver's name, an import path or a function.
        scenario: The scenario that it must support.
        effort: The value of its keyword argument `effort`, or None for the default.
    """
    system = build_system(scenario)
    built_in = _get_built_in_methods(system)
    name, import_path = _get_name_and_import_path(method)
    if callable(method):
        decide = method
    elif method in built_in or is_import_path(method):
        decide = built_in.get(method) or wrap_plugin_errors("method", method)(
            load_custom_method(method)
        )
    else:
        reason = _describe_unknown_method(method, scenario.system, built_in)
        raise IrslabError(f"method: {method!r} {reason}")
    is_solver = getattr(decide, "func", decide) in built_in.values()
    if isinstance(method, str) and method in built_in:
        system.check_solver(method)  # so that a sweep fails before it starts
    if has_memory(decide) and not scenario.is_online:
        raise IrslabError(f"method: {name} has a memory, and needs a scenario with time.slots")
    if effort is not None:
        if "effort" not in parameters_of(decide):
            raise IrslabError(f"effort: {name} has no such setting")
        decide = partial(decide, effort=effort)  # type: ignore[call-arg]
    settings: dict[str, Any] = {"method": name, "effort": effort}
    labels = {"protocol": "solver" if is_solver else CUSTOM_METHOD}
    if getattr(decide, "knows_more", False):
        labels["protocol"] = KNOWS_MORE
    plugins = () if is_solver else (import_path,)
    return LabelledMethod(name, decide, labels, {}, settings, plugins, is_built_in=is_solver)


def _describe_unknown_method(method: str, system_name: str, solver_names: Collection[str]) -> str:
    if method in ALGORITHMS or method.startswith(RLLIB):
        return "is a learner; run `irslab train`, then pass the run's directory"
    for other_system_name, names in BUILT_IN.items():
        if method in names:
            return f"is a {other_system_name} solver, but the scenario's system is {system_name}"
    hint = suggestion(method, solver_names)
    return f"is not a {system_name} solver, a run directory or an import path{hint}"


def load_custom_method(import_path: str) -> Any:
    """Import `module:name`, and reimport the module if its source has changed."""
    source_hashes([import_path])
    with wrap_plugin_errors("method", import_path):
        return load_plugin(import_path)
