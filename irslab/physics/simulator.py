"""The simulator. Training, evaluation and every env interface step through these functions."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.errors import IrslabError
from irslab.physics.arrays import map_tensors
from irslab.physics.draws import Draws
from irslab.physics.dynamics import Dynamics, OnlineDynamics, SimulatorState, StaticDynamics
from irslab.physics.estimators import build_tracking_estimator
from irslab.physics.link import compute_rate
from irslab.physics.report import OnlineMethod
from irslab.physics.sinr import compute_sinr
from irslab.physics.system import Channels, Decision, Outcome, System, build_system


@dataclass(frozen=True)
class Model:
    """All that stays fixed during an episode.

    Attributes:
        slot_count: The slots that are scored, which follow the scenario's warm-up.
        is_double: Whether decisions are evaluated in float64, and not float32.
    """

    system: System
    dynamics: Dynamics
    slot_count: int
    is_double: bool


def build_model(scenario: Scenario, is_training: bool = False) -> Model:
    """Return the model of `scenario`. A static draw is an episode of one slot.

    A power that sits exactly on a minimum rate needs float64. Online that happens only with exact
    knowledge. Static training evaluates float32 drafts, whose final decision is scored in float64.
    """
    system = build_system(scenario)
    if not scenario.is_online:
        return Model(system, StaticDynamics(), 1, not is_training)
    dynamics = OnlineDynamics(system, build_tracking_estimator(scenario))
    return Model(system, dynamics, scenario.timing.slot_count, scenario.is_certain)


def evaluate_decision(
    system: System,
    channels: Channels,
    decision: Decision,
    phase_error_rad: Float[Tensor, "S N"] | None = None,
) -> tuple[Outcome, Float[Tensor, "S L"]]:
    """Return the outcome of a feasible `decision` on `channels`, and each link's linear SINR.

    The channels and the decision must have the same precision.
    """
    links = system.links(decision)
    response = system.surface_model.compute_response(decision, phase_error_rad)
    sinr = compute_sinr(system.network(channels), response, links)
    return system.outcome(compute_rate(sinr), links), sinr


def step(
    model: Model, state: SimulatorState, decision: Decision
) -> tuple[SimulatorState, Decision, Outcome]:
    """Apply a feasible `decision` for one slot. It is a pure function, and differentiable.

    Returns:
        The next state, whose `report` a method reads next; the decision as it was executed, with
        the transmitters of empty queues silent; and its outcome.
    """
    if state.queues is not None:
        decision = model.system.mask_idle_links(decision, ~state.queues.is_waiting)
    inputs = (
        (state.true.double(), decision.double())
        if model.is_double
        else (state.true, decision.to_single())
    )
    outcome, sinr = evaluate_decision(model.system, *inputs, state.phase_error_rad)
    state, outcome = model.dynamics.advance(state, outcome, sinr)
    return state, decision, outcome


class StepRecord(NamedTuple):
    """One slot of S episodes.

    Attributes:
        slot_index: The slot, counted from the end of the warm-up; negative during it.
        decision_s: The time that the method took for all S episodes, in seconds.
    """

    slot_index: int
    before: SimulatorState
    after: SimulatorState
    decision: Decision
    outcome: Outcome
    decision_s: float


def run_episode(
    model: Model, method: OnlineMethod, draws: Draws, rng: np.random.Generator
) -> Iterator[StepRecord]:
    """Yield each slot of an episode for each of the `draws`, the warm-up included.

    The method gets a copy of each report, so it cannot change its score by writing to one. An
    infeasible decision raises an error that names the constraint.
    """
    scenario, state, memory = model.system.scenario, model.dynamics.start(draws), None
    for slot_index in range(-scenario.warmup_slots, model.slot_count):
        state = state if slot_index else state.reset_totals()
        report = map_tensors(torch.clone, state.report)
        start_s = time.perf_counter()
        result = method(report, memory, scenario, rng)
        if report.channels.device.type == "cuda":
            torch.cuda.synchronize(report.channels.device)
        decision_s = time.perf_counter() - start_s
        if not (isinstance(result, tuple) and len(result) == 2):
            raise IrslabError("a method with a memory must return its decision and its memory")
        decision, memory = result
        model.system.validate_decision(decision, len(draws))
        with torch.no_grad():
            record = StepRecord(slot_index, state, *step(model, state, decision), decision_s)
        yield record
        state = record.after
