"""Checks of a job that need torch but not Ray, so that they fail before it starts."""

import dataclasses
import math
from typing import Any

from irslab.config.algorithms import StockSettings
from irslab.config.experiment import Experiment
from irslab.config.jobs import Job
from irslab.config.learner import (
    ArraySettings,
    NetworkLearner,
    PPOSettings,
    ReplayLearner,
)
from irslab.config.plugins import source_hashes
from irslab.envs.wrappers import build_wrapper
from irslab.errors import IrslabError
from irslab.evaluation.labelled import LabelledMethod
from irslab.evaluation.methods import label_solver
from irslab.evaluation.run import build_evaluation_manifest
from irslab.evaluation.task import Task
from irslab.launch.inheritance import list_presets
from irslab.learners.stock.memory import estimate_stock_memory_bytes
from irslab.memory import require_memory
from irslab.results.manifest import Manifest
from irslab.spec import AgentSpec


def describe(job: Job, runs_here: bool = True) -> tuple[Task, Manifest]:
    """The job's draws, and what its folder will say. Raises if the job could not run.

    Its memory is checked only on the machine that runs it.
    """
    task = Task.from_experiment(job.experiment)
    experiment = task.experiment
    if job.solver is not None:
        return task, build_evaluation_manifest(
            label_job_method(job, task), task.build_draw_set("test"), job.point
        )
    _check_sizes(experiment, runs_here)
    unused = frozenset(each.key for each in job.experiment.unused())
    content = {
        "code": source_hashes(experiment.plugins),
        "draws": experiment.scenario.draw_facts(),
        "presets": list_presets(job.experiment.source, experiment.scenario),
    }
    return task, Manifest("training", task.dump_settings(), job.point, content, unused=unused)


def label_job_method(job: Job, task: Task) -> LabelledMethod:
    assert job.solver is not None
    labelled = label_solver(job.solver.solver, task.experiment.scenario, job.solver.effort)
    return dataclasses.replace(labelled, name=job.solver.name)


def _check_sizes(experiment: Experiment, runs_here: bool) -> None:
    scenarios = experiment.training_scenarios
    spec, *others = (build_wrapper(each, experiment.env).spec for each in scenarios)
    if any(other != spec for other in others) and not runs_at_any_size(experiment, spec, others):
        raise IrslabError(
            "mix: it changes the number of agents or the size of their observations, which only a "
            "shared set or graph policy of ours can train on, with beams or rates and no whitening"
        )
    require_memory(
        memory_bytes(experiment, spec) if runs_here else 0,
        "learner: training",
        "lower buffer_size, batch_size, num_envs, or the widths of the layers",
    )


def runs_at_any_size(experiment: Experiment, spec: AgentSpec, others: list[AgentSpec]) -> bool:
    """Whether one network serves these agents, which differ at most in their numbers and items."""
    learner = experiment.learner
    if not isinstance(learner, ArraySettings) or learner.policies != "shared" or spec.one_view:
        return False
    sizes: dict[str, Any] = {"num_agents": spec.num_agents, "num_items": spec.num_items}
    if getattr(learner, "critic", None) == "central" or any(
        dataclasses.replace(other, **sizes) != spec for other in others
    ):
        return False
    pools_items = getattr(learner, "network", None) in ("set", "graph") and spec.item_inputs
    has_same_items = all(other.num_items == spec.num_items for other in others)
    return has_same_items or bool(pools_items and not getattr(learner, "whiten", False))


def memory_bytes(experiment: Experiment, spec: AgentSpec) -> float:
    """For the environments, the replay buffer, the weights and one update's activations."""
    learner, scenario = experiment.learner, experiment.scenario
    if isinstance(learner, StockSettings):
        num_envs = learner.passed_through.get("num_envs_per_env_runner", 1)
        env_bytes = scenario.draw_bytes * scenario.draws_held
        return estimate_stock_memory_bytes(learner, spec) + num_envs * env_bytes
    assert isinstance(learner, ArraySettings)
    row = 4 * (2 * spec.num_views * spec.num_inputs + spec.num_agents * spec.num_actions)
    total: float = learner.num_envs * (
        scenario.draw_bytes * scenario.draws_held + learner.rollout_slots * row
    )
    if not isinstance(learner, NetworkLearner):
        return total
    is_whole_episode = scenario.timing.has_refinement_slots
    rows = learner.num_envs * (experiment.env.slots if is_whole_episode else learner.rollout_slots)
    if isinstance(learner, ReplayLearner):
        rows = learner.batch_size
        total += row * (rows + min(learner.buffer_size, experiment.step_limit))
    elif isinstance(learner, PPOSettings):
        rows = learner.num_envs * learner.rollout_slots
    else:  # gradients through the simulator keep every slot's arrays
        total += rows * scenario.draw_bytes
    copies = 1 if learner.policies == "shared" else spec.num_agents
    for hidden in learner.layers:
        widths = (spec.num_inputs, *hidden, spec.num_actions * (spec.levels or 1))
        weights = math.sumprod(widths[:-1], widths[1:]) * (1 + (learner.network == "graph"))
        units = sum(widths) + 2 * spec.num_items * learner.item_width
        # A weight has a target, a gradient and Adam's two moments, and a checkpoint copies them.
        total += 32 * copies * weights + 12 * rows * spec.num_agents * units
    return total
