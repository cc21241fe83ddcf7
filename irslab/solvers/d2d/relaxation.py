"""The interference-free relaxation, which bounds the served SE of any D2D scenario."""

from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.link import compute_rate
from irslab.physics.links import apply_beams
from irslab.solvers.d2d.sharing.problem import Problem


def compute_interference_free_bound(problem: Problem) -> Float[Tensor, " S"]:
    """Return the objective if each link had the whole surface, all antennas and no interference."""
    scenario, estimate = problem.scenario, problem.estimate
    gain = (estimate.direct.abs() + estimate.compute_max_reflected()).square()
    gain = gain if estimate.variance is None else gain + estimate.variance
    rates = compute_rate(sum_desired_gains(gain, scenario)) * problem.weights
    cu_rates, pair_rates = rates.tensor_split([scenario.num_cus], 1)
    capacity = min(scenario.num_pairs, scenario.blocks * scenario.block_limit)
    return cu_rates.sum(-1) + pair_rates.topk(capacity).values.sum(-1)


def sum_desired_gains(gain: Float[Tensor, "S R T"], scenario: D2DScenario) -> Float[Tensor, "S L"]:
    """Return each link's desired power gain, summed over the station's antennas."""
    ones = gain.new_ones(1, scenario.num_antennas, scenario.num_cus) if scenario.num_cus else None
    sides = (ones, None) if scenario.link == "downlink" else (None, ones)
    return apply_beams(gain, *sides).diagonal(dim1=1, dim2=2)
