"""Decoding of an action's power entries: the first is for the CU, and the last for the pair.

Entries lie in [-1, 1]. The results are the powers of all L links, as fractions of their limits.
"""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.links import sum_received_power
from irslab.solvers.d2d.sharing.problem import EffectiveChannel, SolverState
from irslab.solvers.d2d.sharing.steps import compute_sinr_targets

MIN_SINR_SLACK = 1.01  # covers float32 rounding in a deep null


def decode_power_shares(entries: Float[Tensor, "S M P"], blocks: Occupancy) -> Float[Tensor, "S L"]:
    """Return the power `((a + 1) / 2)^3` for each entry a.

    A CU has the mean over the pairs on its block, or full power if there are none.
    """
    shares = (entries + 1).pow(3) / 8
    return torch.cat(
        [blocks.average_by_cu(shares[..., 0], 1.0), shares[..., -1] * blocks.is_transmitting], 1
    )


def decode_protected_powers(
    entries: Float[Tensor, "S M 2"],
    blocks: Occupancy,
    effective: EffectiveChannel,
    plan: SolverState,
) -> Float[Tensor, "S L"]:
    """Return powers at which each CU has its minimum rate, if it would with no interference.

    A pair requests the power `min(a + 1, 1)^3`, and a block's pairs are scaled down together until
    the CU has its minimum rate at full power. The CU is then lowered to the least power that has
    it, if that raises the block's sum rate by more than its pairs' mean first entry, in bit/s/Hz.

    Args:
        effective: The channels at `plan`. If they are uncertain, the solvers' margin applies.
    """
    num_cus, mask, gain = blocks.scenario.num_cus, blocks.interference_mask, effective.gain
    requested = (entries[..., 1] + 1).clamp_max(1).pow(3) * blocks.is_transmitting
    plan = replace(plan, power=pad(requested, (num_cus, 0), value=1.0))
    cu_gain = gain.diagonal(dim1=1, dim2=2)[:, :num_cus].clamp_min(1e-30)
    target_sinr = MIN_SINR_SLACK * compute_sinr_targets(effective, plan, mask)[:, :num_cus]
    noise_limited_power = target_sinr / cu_gain
    interference = sum_received_power(gain[:, :num_cus] * mask[:, :num_cus], plan.power)
    scale = (1 - noise_limited_power) / (noise_limited_power * interference).clamp_min(1e-20)
    scale = scale.clamp(0, 1)
    d2d_power = requested * blocks.gather_cu_values(scale, 1)

    min_cu_power = (noise_limited_power * (1 + scale * interference)).clamp_max(1)
    rates_at_min, rates_at_max = (
        effective.compute_rates(replace(plan, power=torch.cat([cu_power, d2d_power], 1)), mask)
        for cu_power in (min_cu_power, torch.ones_like(min_cu_power))
    )
    rate_change = effective.problem.weights * (rates_at_min - rates_at_max)
    pair_change = (rate_change[:, num_cus:, None] * blocks.membership).sum(1)[:, :num_cus]
    is_lowered = rate_change[:, :num_cus] + pair_change > blocks.average_by_cu(entries[..., 0], 1.0)
    return torch.cat([min_cu_power.where(is_lowered, 1), d2d_power], 1)
