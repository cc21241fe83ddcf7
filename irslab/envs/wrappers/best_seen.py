"""The env wrapper of a per-channel search, whose result is the best decision that it tried."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.envs.core import Core
from irslab.physics.system import Decision, build_system
from irslab.solvers.expectation import compute_expected_scores
from irslab.spec import Transition


@dataclass
class BestDecision:
    """The best decision so far, and its score. All the environments of a search share one."""

    score: float = -math.inf
    decision: Decision | None = None

    def get_state(self) -> dict[str, Any]:
        tensors = None if self.decision is None else self.decision.get_tensors()
        return {"best_score": self.score, "best": tensors}

    def set_state(self, state: dict[str, Any], scenario: Scenario, device: Any) -> None:
        self.score, self.decision = state["best_score"], None
        if state["best"] is not None:
            tensors = {"phases_rad": None} | state["best"]
            self.decision = build_system(scenario).decision_type(**tensors).to(device)


class BestSeen:
    """A `Core` that updates `best` in each step. Uncertain scores rank by their expectation."""

    def __init__(self, core: Core, best: BestDecision) -> None:
        self.core, self.best = core, best

    def __getattr__(self, name: str) -> Any:
        return getattr(self.core, name)

    def step(self, action: Tensor) -> Transition:
        transition = self.core.step(action)
        core, scenario = self.core, self.core.stream.scenario
        score, env_index = core.get_metrics()[scenario.score].detach().max(0, keepdim=True)
        if scenario.is_certain and score <= self.best.score:
            return transition
        decision = core.get_decision()[env_index].map(Tensor.detach)
        if not scenario.is_certain:
            known, rng = core.draws.known[env_index], np.random.default_rng(0)
            score = compute_expected_scores(known, [decision], scenario, rng, scenario.score)
        if score > self.best.score:
            self.best.score, self.best.decision = score.item(), decision
        return transition

    def get_state(self) -> dict[str, Any]:
        return self.core.get_state() | self.best.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self.core.set_state(state)
        self.best.set_state(state, self.core.stream.scenario, self.core.stream.device)
