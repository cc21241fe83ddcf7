"""The best constant action: what the environment's controller gives with no learning at all."""

from dataclasses import dataclass
from typing import override

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.scenario import Scenario
from irslab.envs.wrappers import build_wrapper
from irslab.evaluation.agents import Actor, Agents
from irslab.evaluation.draw_set import DrawSet
from irslab.evaluation.episodes import evaluate_method
from irslab.physics.draws import Draws
from irslab.solvers.starts import map_chunks
from irslab.spec import AgentSpec

GENERATIONS = 10
POPULATION = 32
ELITE_SHARE = 0.2
INITIAL_STD, MIN_STD = 0.7, 0.1
SEARCH_DRAWS = 24
SEARCH_BYTES = 2**23  # fewer draws of a large scenario
MIN_EPISODES = 256  # in a generation: with few and small draws, the population is larger
FINALISTS = 4
ONLINE_DRAWS, ONLINE_SLOTS = 6, 25


@dataclass(frozen=True)
class ConstantAction(Agents):
    """A method in which every agent takes the same action in every slot of every draw.

    `entries` lie in [-1, 1]: the agent's own, then those that it gives to each item, such as a
    block. A discrete action takes the nearest levels. A tensor has a row for each draw.
    """

    env: EnvSettings
    entries: tuple[float, ...] | Tensor

    is_constant = True

    @override
    def build_actor(self, spec: AgentSpec, device: torch.device) -> Actor:
        return lambda observation, _: (self._build_action(spec, len(observation), device), None)

    def _build_action(
        self, spec: AgentSpec, draws: int, device: torch.device
    ) -> Float[Tensor, "S A D"]:
        entries = torch.as_tensor(self.entries, dtype=torch.float32, device=device)
        local, item = entries.expand(draws, -1).tensor_split([spec.own_actions], -1)
        action = torch.cat([local, item.repeat(1, spec.num_items)], -1)
        if spec.levels:
            action = ((action + 1) / 2 * (spec.levels - 1)).round()
        return action[:, None].expand(-1, spec.num_agents, -1)


def find_best_constant(settings: EnvSettings, validation: DrawSet) -> tuple[ConstantAction, float]:
    """Return the best action that the cross-entropy method finds, and its validation score.

    The search runs on the first few validation draws, and its finalists are scored on all of them.
    Where an episode has several slots, it is shorter, on the first slots of fewer episodes.
    """
    scenario = validation.scenario
    spec = build_wrapper(scenario, settings).spec
    draw_count = min(validation.count, SEARCH_DRAWS, max(4, SEARCH_BYTES // scenario.draw_bytes))
    generation_count, finalist_count = GENERATIONS, FINALISTS
    episode_count = min(MIN_EPISODES, 16 * SEARCH_BYTES // scenario.draw_bytes)
    if scenario.timing.slot_count + scenario.warmup_slots > 1:
        scenario, draw_count = scenario.shortened(ONLINE_SLOTS), min(draw_count, ONLINE_DRAWS)
        generation_count, finalist_count, episode_count = generation_count // 2, 1, 0
    draws, rng = validation.open_stream().take(draw_count), np.random.default_rng(0)
    population = max(POPULATION, episode_count // draw_count)
    mean = np.zeros(spec.own_actions + spec.item_actions)
    std, winners = np.full_like(mean, INITIAL_STD), []
    for _ in range(generation_count):
        samples = rng.normal(mean, std, (population - 1, len(mean))).clip(-1, 1)
        candidates = np.vstack([mean, samples])
        scores = scenario.score_sign * _score_candidates(candidates, draws, scenario, settings)
        order = np.argsort(-scores, kind="stable")
        winners.append((scores[order[0]], candidates[order[0]]))
        elite = candidates[order[: round(ELITE_SHARE * population)]]
        std = np.sqrt(np.mean((elite - mean) ** 2, axis=0)).clip(MIN_STD)
        mean = elite.mean(0)
    winners.sort(key=lambda winner: -winner[0])
    finalists = [mean, *(entries for _, entries in winners[:finalist_count])]
    actions = (ConstantAction(settings, tuple(entries.tolist())) for entries in finalists)
    results = ((action, validation.compute_mean_score(action)) for action in actions)
    return max(results, key=lambda result: scenario.score_sign * result[1])


def _score_candidates(
    candidates: np.ndarray, draws: Draws, scenario: Scenario, settings: EnvSettings
) -> np.ndarray:
    """Return the mean score over `draws` of each row of `candidates`."""
    entries = torch.as_tensor(candidates, device=draws.true.device)

    def score_chunk(chunk: slice) -> Tensor:
        index, rng = torch.arange(chunk.start, chunk.stop), np.random.default_rng(0)
        action = ConstantAction(settings, entries[index // len(draws)])
        summary = evaluate_method(action, draws[index % len(draws)], scenario, rng)
        return summary.metrics[scenario.score]

    episode_bytes = round(scenario.draw_bytes * scenario.draws_held)
    scores = map_chunks(score_chunk, len(candidates) * len(draws), episode_bytes)
    return scores.view(len(candidates), -1).mean(1).numpy(force=True)
