"""Upper bounds on the served SE of one-to-one reuse, in bit/s/Hz, for any passive surface."""

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.physics.link import compute_rate, power_gain
from irslab.physics.network import Network
from irslab.solvers.d2d.one_to_one.allocation import SnrEstimate, compute_expected_se
from irslab.solvers.d2d.one_to_one.gains import Gains, build_signal_mask
from irslab.solvers.d2d.relaxation import sum_desired_gains

NUM_LEVELS = 256
NUM_MULTIPLIERS = 24


def compute_per_channel_bound(network: Network, scenario: D2DScenario) -> Float[Tensor, " S"]:
    """Return the optimum if each channel had its own surface, to strengthen or to cancel it."""
    direct, reflected = network.direct.abs(), network.compute_max_reflected()
    best_case = torch.where(build_signal_mask(direct), direct + reflected, direct - reflected)
    return compute_expected_se(SnrEstimate(Gains(best_case.clamp_min(0).square())), scenario)


def compute_shared_surface_bound(network: Network, scenario: D2DScenario) -> Float[Tensor, " S"]:
    """Return a Lagrangian bound with no interference, where the desired links share the surface.

    With their cascades scaled to unit norm as the rows of C, the reflected amplitudes
    `x = |C phi|` obey `|x|^2 <= N |C|^2`. Any multiplier on that budget decouples the links and
    gives a bound. Each link's term is bounded on a grid of amplitudes, by pairing each interval's
    highest rate with its lowest cost.
    """
    num_cus, num_elements = scenario.num_cus, scenario.num_elements
    receiver = torch.arange(network.direct.shape[1], device=network.device).expand(len(network), -1)
    cascade = network.gather_cascades(receiver, (receiver + 1 - num_cus).clamp_min(0))
    norm = power_gain(cascade).sum(-1, keepdim=True).sqrt().clamp_min(1e-100)
    rows = cascade / norm
    budget = num_elements * torch.linalg.matrix_norm(rows, 2).square()
    levels = torch.linspace(0, 1, NUM_LEVELS + 1).to(norm) * rows.abs().sum(-1, keepdim=True)
    direct = sum_desired_gains(power_gain(network.direct), scenario).sqrt()[..., None]
    rates = compute_rate((direct + norm * levels[..., 1:]).square())
    costs = levels[..., :-1].square()
    bounds = []
    for multiplier in [0, *(torch.logspace(-3, 2, NUM_MULTIPLIERS) / num_elements).tolist()]:
        terms = (rates - multiplier * costs).amax(-1)
        pair_terms = terms[:, num_cus:].topk(min(num_cus, scenario.num_pairs)).values
        bounds.append(terms[:, :num_cus].sum(-1) + pair_terms.sum(-1) + multiplier * budget)
    return torch.stack(bounds).amin(0)
