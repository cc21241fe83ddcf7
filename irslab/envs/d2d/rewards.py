"""The reward functions of the D2D paper. Each returns every pair's part of the team reward."""

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.env import EnvSettings
from irslab.physics.d2d.rates import D2DOutcome, apply_weights
from irslab.units import rate_to_sinr

QOS_VIOLATION_REWARD = -1.0


def compute_shortfall_reward(
    outcome: D2DOutcome, scenario: D2DScenario, settings: EnvSettings
) -> Float[Tensor, "S M"]:
    """Return equation (7): the sum SE, minus a penalty on each SINR's shortfall from its minimum.

    The CUs' shortfall has the weight `cu_penalty`, and the admitted pairs' has `d2d_penalty`.
    """
    cu_shortfall = _compute_sinr_shortfall(outcome.achieved.cu, scenario.cu_min_rate)
    d2d_shortfall = _compute_sinr_shortfall(outcome.achieved.d2d, scenario.d2d_min_rate)
    cu_penalty = settings.cu_penalty * cu_shortfall
    d2d_penalty = settings.d2d_penalty * d2d_shortfall * outcome.occupancy.is_transmitting
    cu_rates, d2d_rates = apply_weights(outcome.achieved, scenario)
    return outcome.occupancy.split_by_pair(cu_rates - cu_penalty, d2d_rates - d2d_penalty)


def _compute_sinr_shortfall(rates: Tensor, min_rate: float) -> Tensor:
    return (rate_to_sinr(min_rate) + 1 - 2**rates).clamp_min(0)


def compute_qos_reward(
    outcome: D2DOutcome, scenario: D2DScenario, settings: EnvSettings
) -> Float[Tensor, "S M"]:
    """Return equation (8): the sum SE if the minimum rates hold, and otherwise -1 for each agent.

    With `reward_scope: team` all minimum rates must hold, and otherwise the pair's and its CU's.
    """
    blocks = outcome.occupancy
    is_satisfied = outcome.d2d_holds & blocks.gather_cu_values(outcome.cu_holds, True)
    is_violated = ~is_satisfied & blocks.is_transmitting
    if settings.reward_scope == "team":
        is_violated = is_violated.any(-1, keepdim=True) | ~outcome.cu_holds.all(-1, keepdim=True)
    rates = blocks.split_by_pair(*apply_weights(outcome.achieved, scenario))
    return torch.where(is_violated, QOS_VIOLATION_REWARD, rates)
