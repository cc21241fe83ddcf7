"""The `joint` solver: many short gradient ascents of the uplink rate, and the best refined."""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.config.scenario import Surface
from irslab.physics.link import RATE_TOLERANCE
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision, compute_sum_rate, get_user_weights
from irslab.solvers.discrete import search_elementwise
from irslab.solvers.expectation import compute_expected_scores
from irslab.solvers.miso.ascent import draw_start_phases, run_phase_ascent
from irslab.solvers.miso.baselines import solve_no_irs
from irslab.solvers.miso.beamforming import normalise_shares
from irslab.solvers.miso.driver import run_solver
from irslab.solvers.miso.effective import (
    apply_phases,
    compute_effective_by_start,
    normalise_channels,
    normalise_user_hops,
)
from irslab.solvers.miso.uplink import (
    compute_downlink_beams,
    compute_rate_upper_bound,
    compute_uplink_gradient,
    compute_uplink_rate,
    find_wmmse_fixed_point,
    optimize_dual,
)
from irslab.solvers.miso.zero_forcing import USER_SET_COUNT, select_user_sets, solve_fp_zf
from irslab.solvers.starts import check_effort, select_best_candidates, select_best_decision

TOTAL_STEPS = 1500  # of all starts together, in the first stage at effort 1
STEPS_PER_START = 60  # at effort 1
MIN_STEPS = 8  # with fewer, the comparison with `random-phases` costs more than they save
FULL_BUDGET_SIZE = 8 * 8 * 32  # K M N; a larger problem gets fewer, longer starts
STARTS_PER_REFINEMENT = 6
REFINEMENT_STEP_SIZE_RAD = 0.5
REFINEMENT_MOMENTUM = 0.85
REFINEMENT_STEP_FACTOR = 2
MAX_DUAL_LOG_STD = 1.5
UNSELECTED_USER_DUAL = 1e-4  # relative to a selected user's
GRID_SWEEPS = 3


class SearchBudget(NamedTuple):
    """The number of starts for each draw, and of gradient steps for each start."""

    start_count: int
    step_count: int

    @classmethod
    def from_effort(cls, scenario: MisoScenario, effort: float) -> Self:
        """Return the budget of `effort`, which adds mostly starts and partly steps."""
        check_effort(effort)
        size = scenario.num_users * scenario.num_antennas * scenario.num_elements
        size_ratio = max(1, size / FULL_BUDGET_SIZE)
        total_steps = max(MIN_STEPS, TOTAL_STEPS * effort / size_ratio**0.25)
        start_count = max(1, int(total_steps / (STEPS_PER_START * effort**0.25 * size_ratio**0.08)))
        return cls(start_count, math.ceil(total_steps / start_count))


def joint(
    channels: MisoChannels, scenario: MisoScenario, rng: np.random.Generator, *, effort: float = 1.0
) -> MisoDecision:
    """Return phases and a beamformer that are optimised together, by the strongest MISO solver.

    With exact knowledge, no draw scores less than with `random-phases` and the same seed. Otherwise
    the search uses an approximate objective, so each draw gets the decision with the highest
    expected score among that of the search, that of `fp-zf` and that with the surface off.

    Args:
        channels: The known channels.
        rng: Draws the starts, and the samples for the expected scores.
        effort: Scales the number of gradient steps, and so roughly the running time.
    """
    budget = SearchBudget.from_effort(scenario, effort)

    def solve(chunk: MisoChannels, initial_rad: Tensor) -> MisoDecision:
        scaled = normalise_user_hops(chunk, scenario)
        phases_rad, dual = _search_phases(scaled, initial_rad, scenario, rng, budget)
        phases_rad, effective = apply_phases(chunk, phases_rad, scenario)
        decision = MisoDecision(phases_rad, compute_downlink_beams(effective, dual, scenario))
        sum_rate = compute_sum_rate(effective, decision.beamformer, scenario)
        return _replace_below_baseline(decision, sum_rate, chunk, initial_rad, scenario)

    decision = run_solver(solve, channels, scenario, rng, budget.start_count)
    if scenario.is_certain:
        return decision
    baselines = (baseline(channels, scenario, rng) for baseline in (solve_fp_zf, solve_no_irs))
    candidates = [decision, *baselines]
    scores = compute_expected_scores(channels, candidates, scenario, rng)
    return select_best_decision(candidates, scores)


def _replace_below_baseline(
    decision: MisoDecision,
    sum_rate: Float[Tensor, " S"],
    channels: MisoChannels,
    initial_rad: Float[Tensor, "S N"],
    scenario: MisoScenario,
) -> MisoDecision:
    """Return `decision`, with that of `random-phases` in the draws where it exceeds `sum_rate`."""
    phases_rad, effective = apply_phases(channels, initial_rad, scenario)
    weights = get_user_weights(scenario, effective)
    upper_bound = compute_rate_upper_bound(normalise_channels(effective, scenario), weights)
    # Converging WMMSE would dominate the time of a low effort, so it runs only where it could win.
    is_below_bound = sum_rate < upper_bound + RATE_TOLERANCE
    if not is_below_bound.any():
        return decision
    beams = torch.zeros_like(decision.beamformer)
    beams[is_below_bound] = find_wmmse_fixed_point(effective[is_below_bound], scenario)
    is_worse = compute_sum_rate(effective, beams, scenario) > sum_rate
    assert decision.phases_rad is not None
    return MisoDecision(
        phases_rad.where(is_worse[:, None], decision.phases_rad),
        beams.where(is_worse[:, None, None], decision.beamformer),
    )


def _search_phases(
    channels: MisoChannels,
    initial_rad: Float[Tensor, "S N"],
    scenario: MisoScenario,
    rng: np.random.Generator,
    budget: SearchBudget,
) -> tuple[Float[Tensor, "S N"], Float[Tensor, "S K"]]:
    """Return the best phases of a multi-start search on normalised `channels`, and their dual."""
    surface, weights = scenario.surface, get_user_weights(scenario, initial_rad)
    compute_gradient = partial(compute_uplink_gradient, weights=weights)

    def select_best(phases_rad: Tensor, dual: Tensor, count: int) -> tuple[Tensor, Tensor]:
        normalised = compute_effective_by_start(channels, phases_rad, surface)
        dual = optimize_dual(normalised, dual, weights, 1 + budget.step_count // 20)
        sum_rates = compute_uplink_rate(normalised, dual, weights)
        best_rad = select_best_candidates(phases_rad, sum_rates, count)
        return best_rad, select_best_candidates(dual, sum_rates, count)

    phases_rad = draw_start_phases(initial_rad, budget.start_count, rng)
    dual = _draw_start_duals(channels, phases_rad, scenario, rng)
    phases_rad, dual = run_phase_ascent(
        channels, phases_rad, dual, compute_gradient, surface, budget.step_count
    )
    refinement_count = math.ceil(budget.start_count / STARTS_PER_REFINEMENT)
    if budget.start_count > 1:
        phases_rad, dual = select_best(phases_rad, dual, refinement_count)
        refined_rad, refined_dual = run_phase_ascent(
            channels,
            phases_rad,
            dual,
            compute_gradient,
            surface,
            REFINEMENT_STEP_FACTOR * budget.step_count,
            REFINEMENT_STEP_SIZE_RAD,
            REFINEMENT_MOMENTUM,
        )
        phases_rad = torch.cat([phases_rad, refined_rad], 1)
        dual = torch.cat([dual, refined_dual], 1)
    if surface.phase_bits is not None:
        phases_rad, dual = select_best(phases_rad, dual, refinement_count)
        phases_rad = _refine_on_grid(channels, phases_rad, dual, weights, surface)
    phases_rad, dual = select_best(phases_rad, dual, 1)
    return phases_rad[:, 0], dual[:, 0]


def _draw_start_duals(
    channels: MisoChannels,
    phases_rad: Float[Tensor, "S R N"],
    scenario: MisoScenario,
    rng: np.random.Generator,
) -> Float[Tensor, "S R K"]:
    """Return duals that prioritise different users in each start.

    They are log-normal, from nearly uniform to highly skewed. Every second start instead has a
    greedy selection of users, which matters where only a few of many can be served.
    """
    (num_draws, start_count), weights = phases_rad.shape[:2], get_user_weights(scenario, phases_rad)
    log_std = MAX_DUAL_LOG_STD * np.linspace(0.1, 1, start_count)[:, None]
    priority = weights.new_tensor(rng.lognormal(0, log_std, (num_draws, start_count, len(weights))))
    if start_count > 1:
        normalised = compute_effective_by_start(channels, phases_rad[:, 1::2], scenario.surface)
        is_selected = select_user_sets(normalised.flatten(0, 1), weights)[:, USER_SET_COUNT // 2]
        priority[:, 1::2] = is_selected.unflatten(0, normalised.shape[:2]) + UNSELECTED_USER_DUAL
    return normalise_shares(weights * priority)


def _refine_on_grid(
    channels: MisoChannels,
    phases_rad: Float[Tensor, "S R N"],
    dual: Float[Tensor, "S R K"],
    weights: Float[Tensor, " K"],
    surface: Surface,
) -> Float[Tensor, "S R N"]:
    """Return quantised phases after coordinate ascent on the uplink rate, at a fixed dual."""

    def compute_cascades(element: int) -> Tensor:
        cascades = channels.build_network().compute_element_cascades(element)
        return cascades.repeat_interleave(phases_rad.shape[1], 0)

    return search_elementwise(
        phases_rad.flatten(0, 1),
        compute_effective_by_start(channels, phases_rad, surface).flatten(0, 1),
        compute_cascades,
        lambda trials: compute_uplink_rate(trials, dual.flatten(0, 1)[:, None], weights),
        surface,
        GRID_SWEEPS,
    ).view_as(phases_rad)
