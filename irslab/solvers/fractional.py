"""Fractional programming by the quadratic transform.

Let a_ij be the amplitude of link j's signal at link i's receiver, with noise of power 1. Up to a
constant, the weighted sum rate is bounded below by

    sum_i 2 Re(conj(y_i) a_ii) - z_i sum_j |a_ij|^2

(Shen and Yu, IEEE Trans. Signal Process., 2018). Each variable in turn maximises that bound in
closed form. These solvers share no optimiser with `joint`, so they are an independent baseline.
"""

from typing import NamedTuple, Self

import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

from irslab.config.scenario import Surface
from irslab.physics.link import compute_power_ratio
from irslab.physics.links import TINY, compute_received_powers
from irslab.physics.network import Network
from irslab.physics.surface import compute_reflection, project_phases
from irslab.solvers.starts import select_best_candidates

ITERATIONS_PER_EFFORT = 100
PHASE_UPDATE_FRACTION = 0.9  # of the iterations; after them the phases are quantised and fixed
TRIAL_OFFSETS_RAD = (0, *(sign * 3.0**-exponent for exponent in range(7) for sign in (1, -1)))
BISECTION_STEPS = 24


class QuadraticBound(NamedTuple):
    """The lower bound that is tight at the current powers, beams and phases.

    Attributes:
        y, z: The auxiliary variables of the quadratic transform.
        linear_term: The bound's linear coefficient in the square root of each link's power.
        is_coupled: Whether link j (column) is link i (row) or interferes with it.
        sum_rate: The current weighted sum rate, in nats.
    """

    y: Complex[Tensor, "S L"]
    z: Float[Tensor, "S L"]
    linear_term: Float[Tensor, "S L"]
    is_coupled: Bool[Tensor, "S L L"]
    sum_rate: Float[Tensor, " S"]

    @classmethod
    def from_amplitudes(
        cls,
        amplitude: Complex[Tensor, "S L L"],
        gain: Float[Tensor, "S L L"],
        power: Float[Tensor, "S L"],
        interference_mask: Bool[Tensor, "S L L"],
        weights: Float[Tensor, "... L"],
    ) -> Self:
        """Return the bound at one operating point.

        Args:
            amplitude: The mean channel from each link's transmitter (column) to each receiver.
            gain: `|amplitude|^2` plus any error variance, which no phases can change.
            power: Each link's power, as a fraction of its limit.
            weights: On the links' rates.
        """
        signal, interference = compute_received_powers(gain, power, interference_mask)
        total, sinr = 1 + signal + interference, compute_power_ratio(signal, interference)
        mse_weights, sum_rate = weights * (1 + sinr), (weights * sinr.log1p()).sum(-1)
        y, linear_term = (
            matrix.diagonal(dim1=1, dim2=2) * power.sqrt() * mse_weights / total
            for matrix in (amplitude, gain)
        )
        identity = torch.eye(gain.shape[-1], dtype=torch.bool, device=gain.device)
        z = mse_weights * signal / total**2
        return cls(y, z, linear_term, interference_mask | identity, sum_rate)

    def optimize_powers(self, gain: Float[Tensor, "S L L"]) -> Float[Tensor, "S L"]:
        """Return the powers that maximise the bound, as fractions of their limits."""
        quadratic_term = (self.z[..., None] * gain * self.is_coupled).sum(1)
        return (self.linear_term / quadratic_term.clamp_min(TINY)).square().clamp_max(1)

    def optimize_phases(
        self,
        network: Network,
        power: Float[Tensor, "S L"],
        phases_rad: Float[Tensor, "S N"],
        surface: Surface,
    ) -> Float[Tensor, "S N"]:
        """Return the phases after one sweep of coordinate ascent on the bound.

        Args:
            network: Between the links. Its `direct` is the whole amplitude at `phases_rad`.
        """
        loads = self.z[..., None] * self.is_coupled * power[:, None]
        gradient = torch.diag_embed(self.y.conj() * power.sqrt()) - loads * network.direct.conj()
        inbound_gain, outbound_gain = (
            network.inbound.abs().square(),
            network.outbound.abs().square(),
        )
        curvature = (loads @ inbound_gain * outbound_gain).sum(1)
        phases_rad, reflection = phases_rad.clone(), compute_reflection(phases_rad, surface)
        for element in range(phases_rad.shape[1]):
            cascades, previous = network.compute_element_cascades(element), reflection[:, element]
            slope = (gradient * cascades).sum((1, 2)) + curvature[:, element] * previous.conj()
            phases_rad[:, element] = _optimize_element_phase(
                phases_rad[:, element], slope, curvature[:, element], surface
            )
            change = compute_reflection(phases_rad[:, element], surface) - previous
            gradient -= loads * (cascades * change[:, None, None]).conj()
        return phases_rad


def _optimize_element_phase(
    current_rad: Tensor, slope: Tensor, curvature: Tensor, surface: Surface
) -> Tensor:
    """Return the phase whose reflection r maximises `2 Re(slope r) - curvature |r|^2`.

    Where the amplitude depends on the phase, only `current_rad + TRIAL_OFFSETS_RAD` are tried.
    """
    if surface.min_amplitude == 1:
        return -slope.angle()
    trials_rad = current_rad[:, None] + current_rad.new_tensor(TRIAL_OFFSETS_RAD)
    trials = compute_reflection(trials_rad, surface)
    values = 2 * (slope[:, None] * trials).real - curvature[:, None] * trials.abs().square()
    return select_best_candidates(trials_rad, values)[:, 0]


class PhaseOptimizer:
    """Phase updates with Nesterov's extrapolation, restarted in a draw whose rate decreases.

    At a high SNR the bound's steps are so small that quantisation would undo them, so the phases
    are continuous until the last update.

    Attributes:
        phases_rad: The current phases, (S, N).
        continuous_surface: The surface without phase quantisation.
    """

    def __init__(
        self, initial_rad: Float[Tensor, "S N"], surface: Surface, iteration_count: int
    ) -> None:
        self.phases_rad = self._previous_rad = initial_rad
        self._surface = surface
        self.continuous_surface = surface.model_copy(update={"phase_bits": None})
        self._steps_since_restart = initial_rad.new_zeros(len(initial_rad))
        self._previous_sum_rate = initial_rad.new_zeros(len(initial_rad))
        self._remaining_steps = max(1, int(PHASE_UPDATE_FRACTION * iteration_count))

    def step(self, bound: QuadraticBound, network: Network, power: Float[Tensor, "S L"]) -> None:
        """Update `phases_rad`, unless `PHASE_UPDATE_FRACTION` of the iterations have passed.

        Args:
            bound, network: Those at `phases_rad` on `continuous_surface`.
        """
        if not self._remaining_steps:
            return
        best_rad = bound.optimize_phases(network, power, self.phases_rad, self.continuous_surface)
        change_rad = (best_rad - self._previous_rad + torch.pi).remainder(2 * torch.pi) - torch.pi
        step_count = self._steps_since_restart * (bound.sum_rate >= self._previous_sum_rate)
        self.phases_rad = best_rad + (step_count / (step_count + 3))[:, None] * change_rad
        self._steps_since_restart, self._previous_sum_rate = step_count + 1, bound.sum_rate
        self._previous_rad = best_rad
        self._remaining_steps -= 1
        if not self._remaining_steps:
            self.phases_rad = project_phases(best_rad, self._surface)


def solve_power_limited_beams(
    channels: Complex[Tensor, "S G L A"],
    loads: Float[Tensor, "S G L"],
    targets: Complex[Tensor, "S G A K"],
) -> Complex[Tensor, "S G A K"]:
    """Return `(mu I + sum_l loads_l conj(h_l) h_l^T)^-1 targets` for each of G groups of beams.

    Bisection finds the smallest multiplier mu at which a group's K beams have a power of at most 1.

    Args:
        channels: The channel h_l from A antennas to each link's receiver.
        loads: The bound's quadratic coefficient at each receiver.
        targets: The bound's linear coefficient of each beam.
    """
    eigenvalues, eigenvectors = torch.linalg.eigh(channels.mH @ (loads[..., None] * channels))
    projections = eigenvectors.mH @ targets
    energy, eigenvalues = projections.abs().square().sum(-1), eigenvalues.clamp_min(0)
    upper = energy.sum(-1, keepdim=True).sqrt() + 1e-100
    lower = upper * 1e-14
    for _ in range(BISECTION_STEPS):
        middle = (lower * upper).sqrt()
        exceeds_limit = (energy / (eigenvalues + middle).square()).sum(-1, keepdim=True) > 1
        lower, upper = middle.where(exceeds_limit, lower), upper.where(exceeds_limit, middle)
    return eigenvectors @ (projections / (eigenvalues + upper)[..., None])
