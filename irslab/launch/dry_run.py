"""Runs each piece of a user's code once, before Ray starts, so that a fault shows at once."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from irslab.config.algorithms import ALGORITHMS, StockSettings
from irslab.config.env import EnvSettings
from irslab.config.experiment import Experiment
from irslab.config.jobs import Job
from irslab.config.plugins import wrap_plugin_errors
from irslab.config.scenario import Scenario
from irslab.envs.core import Core
from irslab.envs.wrappers import build_wrapper
from irslab.errors import IrslabError
from irslab.evaluation.constant import ConstantAction
from irslab.evaluation.episodes import evaluate_method
from irslab.evaluation.task import Task
from irslab.launch.preflight import label_job_method
from irslab.launch.session import quiet
from irslab.learners.lookup import SETTING, first_module, first_policy
from irslab.networks.own import OwnNetwork
from irslab.physics.draws import DrawStream
from irslab.rllib_configs import algorithm_config
from irslab.spec import Transition

DRAWS = 3


def dry_run(job: Job, task: Task) -> None:
    experiment = task.experiment
    if job.solver is not None:
        _try_solver(job, task)
    elif experiment.plugins or experiment.learner.algorithm not in ALGORITHMS:
        for scenario in reversed(experiment.training_scenarios):
            stream = DrawStream(scenario, num_envs=DRAWS, stored=task.training_channels)
            core = Core([stream], experiment.env)
            step = core.step(torch.zeros(DRAWS, core.spec.num_agents, core.spec.num_actions))
            core.get_metrics()
        with quiet():
            _try_learner(experiment, core, step)


def _try_solver(job: Job, task: Task) -> None:
    """A user's method on one draw, or on a few slots. In place of ours, the cheapest one acts."""
    scenario, labelled = task.experiment.scenario, label_job_method(job, task)
    if not (labelled.plugins or scenario.plugins):
        return
    scenario = scenario.shortened(2)
    method = labelled.decide if labelled.plugins else _idle(scenario)
    draws = DrawStream(scenario, stored=task.training_channels).take(DRAWS)
    evaluate_method(method, draws, scenario, np.random.default_rng(0))


def _idle(scenario: Scenario) -> ConstantAction:
    settings = EnvSettings.of(scenario, {})
    spec = build_wrapper(scenario, settings).spec
    return ConstantAction(settings, (0.0,) * (spec.own_actions + spec.item_actions))


def _try_learner(experiment: Experiment, core: Core, step: Transition) -> None:
    learner, config = experiment.learner, algorithm_config(experiment)
    with wrap_plugin_errors(SETTING, learner.algorithm):
        config.validate()
        if isinstance(learner, StockSettings):
            action = first_policy(learner, core.spec, 0).act(step.observation)
        else:
            module = first_module(config, core.spec)
            action = module.policy.act(step.observation)
            _try_networks(module.modules(), step)
    if not isinstance(action, Tensor) or action.shape != step.action.shape:
        found = tuple(action.shape) if isinstance(action, Tensor) else type(action).__name__
        raise IrslabError(
            f"{SETTING}: the policy of {learner.algorithm} returned {found}, not a tensor of "
            f"shape {tuple(step.action.shape)}: (draws, agents, entries)"
        )


def _try_networks(modules: Iterable[nn.Module], step: Transition) -> None:
    """A user's network must have weights to learn, and as a critic must read the action."""
    for network in (each for each in modules if isinstance(each, OwnNetwork)):
        weights = [each for each in network.parameters() if each.requires_grad]
        action = torch.rand(step.action.shape, generator=torch.Generator()).requires_grad_()
        outputs = network(step.observation, action if network.reads_actions else None)
        source = f"learner.network: {network.path}"
        if not outputs.isfinite().all():
            raise IrslabError(f"{source} returned NaN or infinity")
        if not list(network.parameters()) or (weights and not outputs.requires_grad):
            raise IrslabError(f"{source} returned outputs that depend on no weights of its own")
        if weights and network.reads_actions:
            (slope,) = torch.autograd.grad(outputs.sum(), action, materialize_grads=True)
            if not slope.any():
                raise IrslabError(f"{source}: as a critic it ignores the action, its last inputs")
