"""Phase optimisation at fixed blocks, on only the channels that those blocks use."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Bool, Complex, Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.scenario import Surface
from irslab.physics.arrays import Arrays
from irslab.physics.link import compute_rate, power_gain
from irslab.physics.links import Links
from irslab.physics.surface import compute_reflection, compute_reflection_slope
from irslab.solvers.d2d.one_to_one.gains import compute_full_power_rate
from irslab.solvers.d2d.one_to_one.powers import (
    compute_optimal_powers,
    compute_pair_first_powers,
    compute_unshared_rate,
)
from irslab.solvers.d2d.sharing.steps import Marginals
from irslab.solvers.discrete import search_elementwise
from irslab.solvers.jacobian import PhaseJacobian
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.steering import CURVATURE_DAMPING, MOMENTUM, compute_damped_step

type Objective = Callable[[Float[Tensor, "S Q L"]], Float[Tensor, "S Q"]]
"""Maps Q trial values of the active links' SNRs to bit/s/Hz."""
type Gradient = Callable[[Float[Tensor, "S L"]], Float[Tensor, "S L"]]
"""Maps the active links' SNRs to an objective's gradient, in nats for each unit of SNR."""


class StepParameters(NamedTuple):
    """The parameters of one phase step.

    Attributes:
        smoothing: Each SNR is raised as if by phase errors of this variance, in rad^2, which keeps
            a null from locking the phases too early.
        momentum: Nesterov momentum.
        damping: See `compute_damped_step`.
    """

    smoothing: float
    momentum: float = MOMENTUM
    damping: float = CURVATURE_DAMPING


@dataclass(frozen=True)
class ActiveLinks(Arrays):
    """The L = K + 3 P channels that an assignment with P = min(K, M) matches uses.

    They are `bs_cu` of each CU, matched CUs first, and then the matches' `tx_rx`, `tx_cu` and
    `bs_rx`. Those three are zero in a match with no pair. The first K + P are the desired links.

    Attributes:
        direct, cascade, variance, reflected: As in `NetworkEstimate`.
        cu, pair: The indices of the CUs and the pairs, in that order of the channels.
    """

    direct: Complex[Tensor, "S L"]
    cascade: Complex[Tensor, "S L N"]
    variance: Float[Tensor, "S L"]
    reflected: Float[Tensor, "S L"]
    cu: Int[Tensor, "S K"]
    pair: Int[Tensor, "S P"]

    @classmethod
    def from_estimate(cls, estimate: NetworkEstimate, block: Int[Tensor, "S M"]) -> ActiveLinks:
        num_draws, num_pairs = block.shape
        num_cus = estimate.direct.shape[1] - num_pairs
        draws = torch.arange(num_draws, device=block.device)[:, None]
        pair_of_cu = block.new_full((num_draws, num_cus + 1), -1)
        pair_of_cu[draws, block] = torch.arange(num_pairs, device=block.device).expand_as(block)
        pair_of_cu, cu = pair_of_cu[:, :-1].sort(descending=True, stable=True)
        has_pair = pair_of_cu[:, :num_pairs] >= 0
        pair = pair_of_cu[:, :num_pairs].clamp_min(0)
        receiver = torch.cat([cu, num_cus + pair, cu[:, :num_pairs], num_cus + pair], 1)
        sender = torch.cat([0 * cu, 1 + pair, 1 + pair, 0 * pair], 1)
        exists = torch.cat([cu >= 0, has_pair, has_pair, has_pair], 1)
        index = receiver * estimate.direct.shape[2] + sender
        direct, variance, reflected = (
            0.0 * exists if matrix is None else matrix.flatten(1).gather(1, index) * exists
            for matrix in (estimate.direct, estimate.variance, estimate.reflected)
        )
        cascade = estimate.gather_cascades(receiver, sender) * exists[..., None]
        return cls(direct, cascade, variance, reflected, cu, pair)

    def apply_powers(self, links: Links) -> ActiveLinks:
        """Return the channels scaled from full power to the powers of `links`."""
        share = self.gather_sender_powers(links.power)
        scaled = self.direct * share.sqrt(), self.cascade * share.sqrt()[..., None]
        return ActiveLinks(
            *scaled, self.variance * share, self.reflected * share, self.cu, self.pair
        )

    def apply_reflection(self, coefficients: Complex[Tensor, "S N"]) -> Complex[Tensor, "S L"]:
        """Return the effective channels at these reflection coefficients."""
        return self.direct + coefficients[:, None].bmm(self.cascade.mT)[:, 0]

    def gather_desired(self, values: Float[Tensor, "S KM"]) -> Float[Tensor, "S KP"]:
        """Return the desired links' entries of `values`, which has one for each CU and pair."""
        return values.gather(1, torch.cat([self.cu, self.cu.shape[1] + self.pair], 1))

    def gather_sender_powers(self, power: Float[Tensor, "S KM"]) -> Float[Tensor, "S L"]:
        """Return the entry of `power` of each channel's sender."""
        cu, d2d = self.gather_desired(power).tensor_split([self.cu.shape[1]], 1)
        return torch.cat([cu, d2d, d2d, cu[:, : d2d.shape[1]]], 1)

    def _split_by_role(self, snr: Float[Tensor, "S Q L"]) -> tuple[Tensor, ...]:
        """Return `bs_cu` of the unmatched CUs, and then the four links of the matches."""
        count = self.pair.shape[1]
        sizes = [count, self.cu.shape[1] - count, count, count, count]
        bs_cu, unmatched, tx_rx, tx_cu, bs_rx = snr.split(sizes, -1)
        return unmatched, bs_cu, tx_rx, tx_cu, bs_rx

    def compute_sum_se(self, snr: Float[Tensor, "S Q L"]) -> Float[Tensor, "S Q"]:
        """Return the sum SE at full power, ignoring the minimum rates."""
        unmatched, *matches = self._split_by_role(snr)
        return compute_full_power_rate(*matches).sum(-1) + compute_rate(unmatched).sum(-1)

    def compute_sum_se_gradient(
        self, snr: Float[Tensor, "S L"], share: Tensor | float = 1.0, weights: Tensor | float = 1.0
    ) -> Float[Tensor, "S L"]:
        """Return the `Gradient` of `compute_sum_se`, in closed form.

        Args:
            snr: The SNRs at full power.
            share: The power of each channel's sender, as a fraction of its limit.
            weights: The weights on the desired links' rates.
        """
        cus, matches = self.cu.shape[1], self.pair.shape[1]
        signal, tx_cu, bs_rx = (share * snr).split([cus + matches, matches, matches], 1)
        interference = torch.cat([tx_cu, 0 * signal[:, matches:cus], bs_rx], 1)
        utility, price = Marginals.from_powers(signal, interference, weights)
        return share * torch.cat([utility, -price[:, :matches], -price[:, cus:]], 1)

    def compute_served_se(
        self, snr: Float[Tensor, "S Q L"], scenario: D2DScenario
    ) -> Float[Tensor, "S Q"]:
        """Return the served SE at the optimal powers, with a pair silent where that is better."""
        unmatched, bs_cu, tx_rx, tx_cu, bs_rx = self._split_by_role(snr)
        shared = compute_optimal_powers(bs_cu, tx_rx, tx_cu, bs_rx, scenario).sum_rate
        matched = torch.maximum(shared, compute_unshared_rate(bs_cu, scenario))
        return matched.sum(-1) + compute_unshared_rate(unmatched, scenario).sum(-1)

    def compute_pair_se(
        self, snr: Float[Tensor, "S Q L"], scenario: D2DScenario
    ) -> Float[Tensor, "S Q"]:
        """Return the sum of the pairs' rates, with each CU at exactly its minimum rate."""
        _, bs_cu, tx_rx, tx_cu, bs_rx = self._split_by_role(snr)
        return compute_pair_first_powers(bs_cu, tx_rx, tx_cu, bs_rx, scenario).sum_rate.sum(-1)

    def optimize_phases(
        self,
        phases_rad: Float[Tensor, "S N"],
        velocity: Float[Tensor, "S N"],
        gradient: Gradient,
        surface: Surface,
        steps: Iterable[StepParameters],
        is_free: Bool[Tensor, "S N"] | None = None,
    ) -> tuple[Float[Tensor, "S N"], Float[Tensor, "S N"]]:
        """Return the phases and their velocity after `compute_step` with momentum for each step."""
        for parameters in steps:
            velocity = parameters.momentum * velocity
            lookahead_rad = phases_rad + velocity
            step = self.compute_step(lookahead_rad, gradient, surface, parameters, is_free)
            phases_rad, velocity = lookahead_rad + step, velocity + step
        return phases_rad, velocity

    def compute_step(
        self,
        phases_rad: Float[Tensor, "S N"],
        gradient: Gradient,
        surface: Surface,
        parameters: StepParameters,
        is_free: Bool[Tensor, "S N"] | None = None,
    ) -> Float[Tensor, "S N"]:
        """Return a reweighted Gauss-Newton ascent step of the phases in `is_free`, in radians.

        `gradient` gives each channel's weight. The interfering channels form the least-squares
        problem of `compute_damped_step`, and the desired ones its linear term.
        """
        coefficients = compute_reflection(phases_rad, surface)
        channels = self.apply_reflection(coefficients)
        slope = compute_reflection_slope(phases_rad, coefficients, surface)
        snr = power_gain(channels) + self.variance + parameters.smoothing * self.reflected
        weight, split = gradient(snr), self.cu.shape[1] + self.pair.shape[1]
        vector = (weight * channels.conj())[:, None]
        linear = PhaseJacobian(self.cascade[:, :split], slope).compute_vjp(vector[..., :split])
        jacobian = PhaseJacobian(self.cascade[:, split:], slope)
        total = linear + jacobian.compute_vjp(vector[..., split:])
        interfering = weight[:, split:], channels[:, split:], jacobian
        return compute_damped_step(*interfering, linear, total, is_free, parameters.damping)

    def search_grid(
        self, phases_rad: Float[Tensor, "S N"], objective: Objective, surface: Surface, sweeps: int
    ) -> Float[Tensor, "S N"]:
        """Return the phases after rounding to the surface's grid and `search_elementwise`."""
        return search_elementwise(
            phases_rad,
            self.apply_reflection(compute_reflection(phases_rad, surface)),
            lambda element: self.cascade[..., element],
            lambda trials: objective(power_gain(trials) + self.variance[:, None]),
            surface,
            sweeps,
        )


def build_gradient_function(objective: Objective) -> Gradient:
    """Return the gradient of `objective` by autograd. It also works in inference mode."""

    def compute_gradient(snr: Float[Tensor, "S L"]) -> Float[Tensor, "S L"]:
        with torch.inference_mode(False), torch.enable_grad():
            snr = snr.detach().clone().requires_grad_()
            (gradient,) = torch.autograd.grad(objective(snr[:, None]).sum(), snr)
        return gradient.nan_to_num(0, 0, 0) * math.log(2)

    return compute_gradient
