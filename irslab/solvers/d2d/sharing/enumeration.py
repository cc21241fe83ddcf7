"""Enumeration of all assignments with shared blocks, with powers from a grid and then refined."""

from dataclasses import replace
from itertools import product

import torch
from jaxtyping import Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.links import SILENT, compute_block_membership
from irslab.solvers.d2d.sharing.problem import Problem, SolverState
from irslab.solvers.d2d.sharing.search import SharedBlockKernel
from irslab.solvers.multistart import Incumbent
from irslab.solvers.starts import map_chunks

POWER_LEVELS_DB = (0, -5, -10, -17, -25, -35, -45, -60)
REFINEMENT_COUNT = 4
CHANNEL_BYTES = 256  # of working memory, for each of a trial's L x L channels


def count_trials(scenario: D2DScenario) -> int:
    """Return the trials for one phase setting. Blocks are independent, so their counts add up."""
    level_count, num_pairs = len(POWER_LEVELS_DB), scenario.num_pairs
    power_count = level_count ** (scenario.num_cus > 0) * (level_count + 1) ** num_pairs
    return scenario.blocks * power_count + 100 * (scenario.blocks + 1) ** num_pairs


def enumerate_states(problem: Problem, settings_rad: Float[Tensor, "Q N"]) -> SolverState:
    """Return the best state of a problem with one draw, over all assignments and `settings_rad`."""
    scenario = problem.scenario
    assignments = product(range(SILENT, scenario.blocks), repeat=scenario.num_pairs)
    block = torch.tensor(list(assignments), device=settings_rad.device)
    load = compute_block_membership(block, scenario.blocks).sum(1)
    block = block[(load <= scenario.block_limit).all(-1)]
    results = [_search_assignments(problem.fix_phases(row[None]), block) for row in settings_rad]
    best = max(range(len(results)), key=lambda setting: results[setting][1])
    return replace(results[best][0], phases_rad=settings_rad[best : best + 1])


def _search_assignments(problem: Problem, block: Int[Tensor, "C M"]) -> tuple[SolverState, float]:
    """Refine each of C assignments from its best grid powers. Return the best, and its value."""
    scenario, copies = problem.scenario, problem.expand_draws(len(block))
    member = compute_block_membership(block, scenario.blocks)
    subsets = (member * 2 ** torch.arange(scenario.num_pairs, device=block.device)[:, None]).sum(1)
    powers = [
        _search_power_grid(problem, index)[subsets[:, index]] for index in range(scenario.blocks)
    ]
    state = replace(copies.create_state(None, block), power=torch.stack(powers).sum(0))
    kernel = SharedBlockKernel(copies)
    best = Incumbent(kernel, state)
    for _ in range(REFINEMENT_COUNT):
        state = kernel.finalize(state)
        best.update(state)
    value, assignment = best.value.max(0, keepdim=True)
    return best.state[assignment], value.item()


def _search_power_grid(problem: Problem, block: int) -> Float[Tensor, "2^M L"]:
    """Return, for each subset of pairs on `block`, the best grid powers of them and its CU."""
    scenario, like = problem.scenario, problem.weights
    levels = [10 ** (level_db / 10) for level_db in POWER_LEVELS_DB]
    axes = [levels if cu == block else [0.0] for cu in range(scenario.num_cus)]
    axes += [[0.0, *levels]] * scenario.num_pairs
    power = torch.cartesian_prod(*map(like.new_tensor, axes))
    power = power.view(len(power), -1)
    is_sending = power[:, scenario.num_cus :] > 0

    def evaluate_trials(trials: slice) -> Tensor:
        copies = problem.expand_draws(trials.stop - trials.start)
        state = copies.create_state(None, torch.where(is_sending[trials], block, SILENT))
        return copies.evaluate(replace(state, power=power[trials]))

    value = map_chunks(evaluate_trials, len(power), CHANNEL_BYTES * power.shape[1] ** 2)
    subset = (is_sending * 2 ** torch.arange(scenario.num_pairs, device=like.device)).sum(-1)
    indices = range(2**scenario.num_pairs)
    return torch.stack([power[value.where(subset == index, -1).argmax()] for index in indices])
