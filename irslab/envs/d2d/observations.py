"""The observations of the D2D agents.

Gains are SNRs at full power, on the scale of `log_scale`, and rates are in units of 10 bit/s/Hz.
`progress` runs from 0 to 1 over an episode. Each constant in capitals maps the names of an
observation's parts to their sizes.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from irslab.config.d2d import D2DScenario
from irslab.envs.controller import declare_scalars, fill_like, flatten_state, log_scale
from irslab.envs.d2d.state import D2DControllerState
from irslab.physics.link import compute_power_ratio, compute_rate, power_gain
from irslab.physics.links import compute_block_membership, compute_received_powers
from irslab.solvers.d2d.sharing.steps import Marginals
from irslab.spec import INDEX_UNIT

ZERO_GAIN_FEATURE = log_scale(torch.zeros(())).item()
NEIGHBOUR_COUNT = 3  # the number of interferers that a pair observes, and of victims
LOCAL_PARTS = dict.fromkeys(
    ("direct_gain", "reflected_gain", "gain", "gain_change"), 4
) | declare_scalars("has_block cu_rate rate cu_power power progress load")
LOCAL_BLOCK_PARTS = declare_scalars(
    "block_cu_gain block_leak block_reflected_leak block_held block_fullness"
)
INTERFERENCE_PARTS = declare_scalars(
    "gain interference rate power balance cu_gain cu_interference cu_rate cu_power cu_balance "
    "power_entry has_block weight reflected_share progress load"
) | {
    f"{role}_{part}": NEIGHBOUR_COUNT
    for role in ("interferer", "victim")
    for part in ("strength", "nullable", "rate")
}
INTERFERENCE_BLOCK_PARTS = declare_scalars(
    "block_interference block_harm block_lasting_harm block_held block_fullness"
)
COARSE_PARTS = {"leak": 2, "leak_over_reflected": 2}
HISTORY_PARTS = declare_scalars(
    "measured_rate expected_gain expected_interference expected_rate expected_balance "
    "measured_cu_rate"
)
STATE_ARRAYS = ("bs_irs", "irs_cu", "bs_cu", "tx_irs", "irs_rx", "tx_rx")  # equation (5)


def observe_local(state: D2DControllerState, progress: float) -> list[Float[Tensor, "S M O"]]:
    """Return each pair's `LOCAL_PARTS` parts, as tensors to concatenate on the last axis.

    They are the gains of its `Neighbours`, its block's rates and powers, the progress and the load.
    """
    num_cus, blocks, power, rates = state.num_cus, state.blocks, state.plan.power, state.rates / 10
    direct, reflected, current, previous = _gather_neighbour_gains(state)
    scalars = [
        blocks.is_transmitting.float(),
        blocks.gather_cu_values(rates),
        rates[:, num_cus:],
        blocks.gather_cu_values(power),
        power[:, num_cus:],
        *_observe_progress_and_load(state, progress),
    ]
    return [direct, reflected, current, current - previous, torch.stack(scalars, -1)]


def _gather_neighbour_gains(state: D2DControllerState) -> list[Float[Tensor, "S M 4"]]:
    """Return the direct, mean reflected, current and previous gains of each pair's four channels.

    A channel that the pair lacks has 0. With no IRS, three of the gains are the same tensor, which
    is gathered only once.
    """
    effective, neighbours = state.view, state.neighbours
    gains = effective.direct_gain, effective.reflected, effective.gain, state.last_gain
    distinct = {id(gain): gain for gain in gains}
    scaled = log_scale(torch.stack([neighbours.gather(gain) for gain in distinct.values()]))
    features_by_id = dict(zip(distinct, scaled * neighbours.exists, strict=True))
    return [features_by_id[id(gain)] for gain in gains]


def _observe_progress_and_load(state: D2DControllerState, progress: float) -> list[Tensor]:
    """Return the progress, and the log of the number of pairs that can send per element."""
    scenario, like = state.expected.scenario, state.blocks.membership[..., 0]
    capacity = min(scenario.blocks * scenario.block_limit, scenario.num_pairs)
    load = capacity / (scenario.num_elements or math.inf)
    return [fill_like(like, 2 * progress - 1), fill_like(like, math.log(4 * load or 1))]


def observe_local_blocks(state: D2DControllerState) -> Float[Tensor, "S M B5"]:
    """Return each pair's `LOCAL_BLOCK_PARTS` parts, block by block.

    They are the gain of the block's CU, the pair's current and mean reflected gain to that CU, and
    the block's occupancy.
    """
    scenario, num_cus, effective = state.expected.scenario, state.num_cus, state.view
    cu_gain = effective.gain.diagonal(dim1=1, dim2=2)[:, :num_cus, None]
    leakage = [gain[:, :num_cus, num_cus:] for gain in (effective.gain, effective.reflected)]
    scaled = log_scale(torch.cat([cu_gain, *leakage], -1)).mT
    cu_gain, *leakage = scaled.split([1, scenario.num_pairs, scenario.num_pairs], 1)
    gains = [cu_gain.expand_as(leakage[0]), *leakage]
    if padding := scenario.blocks - num_cus:
        gains = [pad(gain, (0, padding), value=ZERO_GAIN_FEATURE) for gain in gains]
    return _group_by_block([*gains, *_observe_occupancy(state)])


def _group_by_block(parts: list[Float[Tensor, "S M B"]]) -> Float[Tensor, "S M BX"]:
    """Return the parts interleaved by block. Stacking on the last axis takes twice as long."""
    return torch.stack(parts, 1).permute(0, 2, 3, 1).flatten(2)


def _observe_occupancy(state: D2DControllerState) -> tuple[Tensor, Tensor]:
    """Return whether a pair is on each block, and the other pairs there over an even load."""
    scenario, membership = state.expected.scenario, state.blocks.membership
    even_load = min(scenario.block_limit, math.ceil(scenario.num_pairs / scenario.blocks))
    return membership, (state.blocks.load[:, None] - membership) / even_load


def observe_coarse(state: D2DControllerState) -> Float[Tensor, "S M 4"]:
    """Return each pair's `COARSE_PARTS` parts, scaled so that the integer part is a bin index.

    They are the gains of its two interfering channels in bins of 15 dB, and their ratios to their
    mean reflected gains in bins of 10 dB.
    """
    gains = state.view.reflected, state.view.gain
    reflected, leakage = (log_scale(state.neighbours.gather(gain)[..., 2:]) for gain in gains)
    return torch.cat([1 + leakage * (20 / 15), 2 + (leakage - reflected) * 2], -1)


def observe_interference(
    state: D2DControllerState, progress: float
) -> tuple[Float[Tensor, "S M O"], Float[Tensor, "S M E"]]:
    """Return each pair's `INTERFERENCE_PARTS` parts, and the edges to its interferers and victims.

    A receiver can measure all of them, or get them from its neighbours. Victims are ranked by the
    rate that they lose per unit of the pair's power.
    """
    effective, power, mask = state.view, state.plan.power, state.blocks.interference_mask
    marginals, interference, balance = _compute_link_marginals(state, effective.gain)
    scalars = _observe_link_and_cu(state, interference, balance)
    scalars += _observe_progress_and_load(state, progress)
    nullable = log_scale(effective.gain / (effective.reflected + 1e-12)).clamp_max(2)
    incoming = effective.gain * mask * power[:, None] / (1 + interference[..., None])
    outgoing = marginals.price[..., None] * effective.gain * mask
    interferers, interferer_edges = _observe_strongest(state, incoming, nullable)
    victims, victim_edges = _observe_strongest(state, outgoing.mT, nullable.mT)
    features = torch.cat([torch.stack(scalars, -1), *interferers, *victims], -1)
    return features, torch.cat([interferer_edges, victim_edges], -1)


def _observe_link_and_cu(
    state: D2DControllerState, interference: Float[Tensor, "S L"], balance: Float[Tensor, "S L"]
) -> list[Float[Tensor, "S M"]]:
    """Return the `INTERFERENCE_PARTS` parts from `gain` to `reflected_share`."""
    num_cus, effective, power = state.num_cus, state.view, state.plan.power
    gain = effective.gain.diagonal(dim1=1, dim2=2)
    log_gains = log_scale(gain) / 2, log_scale(interference) / 2
    by_link = [*log_gains, state.rates / 10, log_scale(power), balance]
    return [
        *(feature[:, num_cus:] for feature in by_link),
        *(state.blocks.gather_cu_values(feature) for feature in by_link),
        2 * (power[:, num_cus:] + 1e-9) ** (1 / 3) - 1,
        state.blocks.is_transmitting.float(),
        effective.problem.weights[:, num_cus:].log().clamp_min(-4),
        log_scale(effective.reflected.diagonal(dim1=1, dim2=2) / (gain + 1e-12))[:, num_cus:],
    ]


def _observe_strongest(
    state: D2DControllerState, strength: Float[Tensor, "S L L"], nullable: Float[Tensor, "S L L"]
) -> tuple[list[Tensor], Tensor]:
    """Return the features of each pair's `NEIGHBOUR_COUNT` strongest links, and the edges to them.

    An edge is a pair's index in `INDEX_UNIT` and its fraction of the total strength. A CU has 0.

    Args:
        strength: How strongly each link (row) is coupled to each other link.
        nullable: The log of each channel's gain over its mean reflected gain.
    """
    num_cus = state.num_cus
    top_strength, link = pad(strength[:, num_cus:], (0, NEIGHBOUR_COUNT)).topk(NEIGHBOUR_COUNT)
    link, exists = link.clamp_max(strength.shape[1] - 1), top_strength > 0
    rates = state.rates.gather(1, link.flatten(1)).view_as(top_strength) / 10
    top_nullable = nullable[:, num_cus:].gather(2, link)
    features = [log_scale(top_strength), top_nullable * exists, rates * exists]
    total_strength = strength[:, num_cus:].sum(-1, keepdim=True) + 1e-12
    fraction = top_strength / total_strength * (link >= num_cus)
    pair_index = (link - num_cus).clamp_min(0) * exists * INDEX_UNIT
    return features, torch.stack([pair_index, fraction], -1).flatten(2)


def _compute_link_marginals(
    state: D2DControllerState, gain: Float[Tensor, "S L L"]
) -> tuple[Marginals, Float[Tensor, "S L"], Float[Tensor, "S L"]]:
    """Return each link's marginals, interference power and balance at `gain`.

    The balance is the log of the rate that a link gains per unit of its power, over the rate that
    the other links lose.
    """
    power, mask = state.plan.power, state.blocks.interference_mask
    signal, interference = compute_received_powers(gain, power, mask)
    marginals = Marginals.from_powers(signal, interference, state.view.problem.weights)
    benefit, cost = (
        marginals.utility * gain.diagonal(dim1=1, dim2=2),
        marginals.compute_cost(gain * mask),
    )
    balance = (torch.log10(benefit + 1e-20) - torch.log10(cost + 1e-20)).clamp(-4, 4) / 2
    return marginals, interference, balance


def observe_history(
    state: D2DControllerState, measured_rates: Float[Tensor, "S L"]
) -> Float[Tensor, "S M O"]:
    """Return each pair's `HISTORY_PARTS` parts.

    They are the measured rates of the pair and its CU, and the pair's gain, interference, rate and
    balance on the gains that the estimator predicts for this slot.

    Args:
        measured_rates: The rates that the links achieved, in bit/s/Hz.
    """
    gain = state.expected.compute_effective(state.plan).gain
    _, interference, balance = _compute_link_marginals(state, gain)
    desired_gain = gain.diagonal(dim1=1, dim2=2)
    rates = compute_rate(compute_power_ratio(desired_gain * state.plan.power, interference)) / 10
    log_gains = log_scale(desired_gain) / 2, log_scale(interference) / 2
    by_link = measured_rates / 10, *log_gains, rates, balance
    cu_rate = state.blocks.gather_cu_values(measured_rates) / 10
    return torch.stack([*(feature[:, state.num_cus :] for feature in by_link), cu_rate], -1)


def observe_interference_blocks(state: D2DControllerState) -> Float[Tensor, "S M B5"]:
    """Return each pair's `INTERFERENCE_BLOCK_PARTS` parts, block by block.

    They are the interference that the pair would receive there; the rate that the block's links
    would lose to its full power, without and with the nulls that the surface forms easily; and the
    block's occupancy.
    """
    num_cus, effective, power = state.num_cus, state.view, state.plan.power
    num_blocks, mask = state.expected.scenario.blocks, state.blocks.interference_mask
    membership = compute_block_membership(state.plan.block, num_blocks, torch.float32)
    cross_gain = effective.gain.diagonal_scatter(0 * power, dim1=1, dim2=2)
    marginals = Marginals.from_gains(effective.gain, power, mask, effective.problem.weights)
    nulled_gain = cross_gain * effective.direct_gain / (effective.reflected + 1e-12)
    sums = [
        (cross_gain * power[:, None])[:, num_cus:] @ membership,
        *(
            (gain * marginals.price[..., None]).mT[:, num_cus:] @ membership
            for gain in (cross_gain, cross_gain.minimum(nulled_gain))
        ),
    ]
    return _group_by_block([*(log_scale(total) / 2 for total in sums), *_observe_occupancy(state)])


def observe_global(state: D2DControllerState) -> Float[Tensor, "S O"]:
    """Return the D2D paper's state, equation (5): the channels' log gains and phases, and rates."""
    channels = [getattr(state.known, name) for name in _list_state_arrays(state.expected.scenario)]
    gains = [torch.log10(power_gain(channel) + 1e-30) / 5 + 2 for channel in channels]
    angles = [channel.angle() / math.pi for channel in channels]
    return flatten_state([*gains, *angles, state.rates / 10])


def list_global_parts(scenario: D2DScenario) -> dict[str, int]:
    """Return the name and the size of each part of `observe_global`."""
    sizes = {name: math.prod(scenario.shapes[name]) for name in _list_state_arrays(scenario)}
    parts = {f"{name}_{kind}": sizes[name] for kind in ("gain", "phase") for name in sizes}
    return parts | {"rates": scenario.num_cus + scenario.num_pairs}


def _list_state_arrays(scenario: D2DScenario) -> list[str]:
    """Return the scenario's arrays that are in equation (5), or that the paper's model lacks."""
    arrays = scenario.needed_arrays
    return [name for name, array in arrays.items() if name in STATE_ARRAYS or array.optional]
