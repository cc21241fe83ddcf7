"""The general D2D problem: its variables, its effective channels and its objective.

L = K + M links, the CUs first. Gains and powers are linear, relative to the noise and the limits.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from jaxtyping import Bool, Complex, Float, Int
from torch import Tensor

from irslab.config.d2d import D2DScenario
from irslab.config.scenario import Surface
from irslab.physics.arrays import persistent_property
from irslab.physics.d2d.occupancy import Occupancy
from irslab.physics.d2d.rates import D2DDecision, Rates, build_d2d_links, compute_served_rates
from irslab.physics.link import compute_power_ratio, compute_rate, is_rate_sufficient, power_gain
from irslab.physics.links import (
    SILENT,
    Links,
    apply_antenna_weights,
    apply_beams,
    compute_interference_mask,
    compute_max_sinr_directions,
    compute_mmse_combiners,
    compute_received_powers,
)
from irslab.physics.network import Network
from irslab.physics.surface import project_phases
from irslab.solvers.annealing import AnnealingState
from irslab.solvers.d2d.margin import compute_relative_variance, compute_success_probability
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.units import rate_to_sinr


@dataclass(frozen=True)
class SolverState(AnnealingState):
    """The variables of a decision, with the phases' `velocity` and the dual variables.

    Attributes:
        block, power, beams: As in `Links`. A silent link has zero power.
        dual_weight: The factor on each link's weight: 1 plus the Lagrange multiplier of its
            minimum rate.
    """

    block: Int[Tensor, "S L"]
    power: Float[Tensor, "S L"]
    beams: Complex[Tensor, "S A K"] | None
    dual_weight: Float[Tensor, "S L"]

    @classmethod
    def from_links(cls, phases_rad: Tensor | None, links: Links) -> SolverState:
        """Return the state of these phases and links, with zero velocity and multipliers."""
        velocity = None if phases_rad is None else torch.zeros_like(phases_rad)
        power = links.power * (links.block != SILENT)
        return cls(phases_rad, velocity, links.block, power, links.beams, torch.ones_like(power))

    def decision(self, scenario: D2DScenario) -> D2DDecision:
        """Return the decision, with the nearest phases that the surface supports."""
        phases_rad = self.project_phases(scenario.surface).phases_rad
        return D2DDecision.from_links(phases_rad, self.build_links(scenario), scenario)

    def project_phases(self, surface: Surface) -> SolverState:
        """Return the state with the nearest phases that `surface` supports."""
        if self.phases_rad is None:
            return self
        return replace(self, phases_rad=project_phases(self.phases_rad, surface))

    def build_links(self, scenario: D2DScenario) -> Links:
        combined = None
        if scenario.link == "uplink" and scenario.num_cus:
            combined = scenario.num_antennas, scenario.num_cus
        return Links(self.block, self.power, self.beams, combined)


@dataclass(frozen=True)
class Problem:
    """The maximisation of the expected served SE, with `weights` on the links' rates."""

    estimate: NetworkEstimate
    scenario: D2DScenario
    weights: Float[Tensor, "S L"]
    surface: Surface

    @classmethod
    def from_estimate(
        cls, estimate: NetworkEstimate, scenario: D2DScenario, weights: Tensor | None = None
    ) -> Problem:
        """Return the problem with `weights`, by default the scenario's, scaled to a mean of 1."""
        like, link_count = estimate.reflected, scenario.num_cus + scenario.num_pairs
        if weights is None:
            weights = like.new_tensor(scenario.weights or (1.0,) * link_count)
        weights = weights.to(like).expand(len(like), link_count)
        # The damping of the steps assumes weights near 1, and a zero weight would be a divisor.
        weights = (weights / weights.mean(-1, keepdim=True).clamp_min(1e-30)).clamp_min(1e-9)
        return cls(estimate, scenario, weights, scenario.surface)

    def __getitem__(self, draws: slice | Tensor) -> Problem:
        return self._with_draws(self.estimate[draws], self.weights[draws])

    def _with_draws(self, estimate: NetworkEstimate, weights: Tensor) -> Problem:
        return Problem(estimate, self.scenario, weights, self.surface)

    def expand_draws(self, count: int) -> Problem:
        """Return `count` copies of a problem with one draw, which share its memory."""
        estimate = self.estimate.map(lambda tensor: tensor.expand(count, *tensor.shape[1:]))
        return self._with_draws(estimate, self.weights.expand(count, -1))

    def relax_phases(self) -> Problem:
        """Return the problem with continuous phases."""
        return replace(self, surface=self.surface.model_copy(update={"phase_bits": None}))

    def fix_phases(self, phases_rad: Tensor | None) -> Problem:
        """Return the problem with no IRS whose direct channels are those at `phases_rad`."""
        channels, variance = self.estimate.compute_moments(phases_rad, self.surface)
        hops = self.estimate.outbound[..., :0], self.estimate.inbound[..., :0]
        fixed = NetworkEstimate(channels, *hops, 0 * self.estimate.reflected, variance, variance)
        return self._with_draws(fixed, self.weights)

    def to_search_precision(self) -> Problem:
        estimate = self.estimate.to_search_precision()
        return self._with_draws(estimate, self.weights.to(estimate.reflected))

    @cached_property
    def min_sinr(self) -> Float[Tensor, " L"]:
        """The SINR of each link's minimum rate."""
        scenario = self.scenario
        rates = [scenario.cu_min_rate] * scenario.num_cus
        rates += [scenario.d2d_min_rate] * scenario.num_pairs
        return self.weights.new_tensor(list(map(rate_to_sinr, rates)))

    @cached_property
    def is_cu(self) -> Bool[Tensor, " L"]:
        return torch.arange(len(self.min_sinr), device=self.min_sinr.device) < self.scenario.num_cus

    def repeat_station(self, values: Tensor, axis: int | None = None) -> Tensor:
        """Return `values` with the entries of a single-antenna station once for each CU's link.

        `axis` defaults to the station's axis in a channel matrix.
        """
        if (cus := self.scenario.num_cus) < 2:
            return values
        axis = axis or (1 if self.scenario.link == "uplink" else 2)
        station = values.narrow(axis, 0, 1)
        return torch.cat(
            [station.expand(*[cus - 1 if n == axis else -1 for n in range(3)]), values], axis
        )

    @persistent_property
    def direct_gain(self) -> Float[Tensor, "S L L"]:
        """Between links. Valid only for a single antenna, as are `reflected` and `hops`."""
        return self.repeat_station(power_gain(self.estimate.direct))

    @persistent_property
    def reflected(self) -> Float[Tensor, "S L L"]:
        return self.repeat_station(self.estimate.reflected)

    @cached_property
    def hops(self) -> tuple[Complex[Tensor, "S L N"], Complex[Tensor, "S L N"]]:
        outbound, inbound = self.estimate.outbound, self.estimate.inbound
        if self.scenario.link == "uplink":
            return self.repeat_station(outbound, 1), inbound
        return outbound, self.repeat_station(inbound, 1)

    def create_state(
        self, phases_rad: Tensor | None, block: Int[Tensor, "S M"] | None = None
    ) -> SolverState:
        """Return a state with full power and matched beams. With no `block`, no pair sends."""
        scenario = self.scenario
        cu_share, d2d_share = torch.ones_like(self.weights).tensor_split([scenario.num_cus], 1)
        block = SILENT * d2d_share.long() if block is None else block
        beams = None
        if scenario.has_beams:
            channels = self.estimate.compute_moments(phases_rad, self.surface)[0]
            bs_cu = channels[:, : scenario.num_cus, : scenario.num_antennas]
            no_loads = bs_cu.real.new_zeros(*bs_cu.shape[:2], bs_cu.shape[1])
            beams = compute_max_sinr_directions(bs_cu, no_loads)
        links = build_d2d_links(block, cu_share, d2d_share, scenario, beams)
        return SolverState.from_links(phases_rad, links)

    def evaluate(self, state: SolverState) -> Float[Tensor, " S"]:
        """Return the objective at `state`, in bit/s/Hz."""
        return self.compute_effective(state).compute_expected_rates(state).sum(-1)

    def compute_effective(self, state: SolverState) -> EffectiveChannel:
        """Return the channels between links at the phases and beams of `state`."""
        moments = self.estimate.compute_moments(state.phases_rad, self.surface)
        return EffectiveChannel(self, state, *moments)


class EffectiveChannel:
    """The channels between links, through a state's beams or its MMSE combiners.

    A single-antenna station has neither, so the problem's cached matrices then serve.

    Args:
        problem: The problem.
        state: Gives the beams, and the blocks and powers for the combiners.
        channels: The mean channels between antennas at the state's phases, of shape (S, R, T).
        variance: Their error variances, or None.
    """

    def __init__(
        self, problem: Problem, state: SolverState, channels: Tensor, variance: Tensor | None
    ) -> None:
        self.problem, self.channels, self.channel_variance = problem, channels, variance
        self.beams, self.combiners, scenario = state.beams, None, problem.scenario
        self.is_single_antenna = scenario.num_antennas == 1 or not scenario.num_cus
        self.is_direct = channels is problem.estimate.direct
        if self.is_single_antenna:
            return
        if (links := state.build_links(scenario)).combined is not None:
            antennas, cus = links.combined
            noise = None
            if variance is not None:
                power = (state.block[:, :cus, None] == state.block[:, None]) * state.power[:, None]
                noise = 1 + (power * variance[:, :antennas].mean(1, keepdim=True)).sum(-1)
            self.combiners = compute_mmse_combiners(channels, links, noise)

    def with_state(self, state: SolverState) -> EffectiveChannel:
        """Return the channels for a `state` with the same phases, and other beams or powers."""
        return EffectiveChannel(self.problem, state, self.channels, self.channel_variance)

    def combine_channels(self, channels: Complex[Tensor, "S R T"]) -> Complex[Tensor, "S L L"]:
        """Return channels between antennas as channels between links."""
        if self.is_single_antenna:
            return self.problem.repeat_station(channels)
        return apply_beams(channels, self.beams, self.combiners)

    def combine_powers(self, powers: Float[Tensor, "S R T"]) -> Float[Tensor, "S L L"]:
        """Return powers of independent channels between antennas as powers between links."""
        if self.is_single_antenna:
            return self.problem.repeat_station(powers)
        sides = self.beams, self.combiners
        return apply_beams(powers, *(None if side is None else power_gain(side) for side in sides))

    @cached_property
    def amplitude(self) -> Complex[Tensor, "S L L"]:
        return self.combine_channels(self.channels)

    @cached_property
    def variance(self) -> Float[Tensor, "S L L"] | None:
        return None if self.channel_variance is None else self.combine_powers(self.channel_variance)

    @cached_property
    def gain(self) -> Float[Tensor, "S L L"]:
        """The expected power gain, which includes `variance`."""
        if self.is_direct:
            gain = self.direct_gain
        elif self.is_single_antenna:
            gain = self.combine_powers(power_gain(self.channels))
        else:
            gain = power_gain(self.amplitude)
        return gain if self.variance is None else gain + self.variance

    @cached_property
    def direct_gain(self) -> Float[Tensor, "S L L"]:
        if self.is_single_antenna:
            return self.problem.direct_gain
        return power_gain(self.combine_channels(self.problem.estimate.direct))

    @cached_property
    def reflected(self) -> Float[Tensor, "S L L"]:
        """The mean reflected power gain at random phases."""
        if self.is_single_antenna:
            return self.problem.reflected
        return self.combine_powers(self.problem.estimate.reflected)

    def build_network(self) -> Network:
        """Return the network between links, with `amplitude` as its direct part."""
        if self.is_single_antenna:
            return Network(self.amplitude, *self.problem.hops)
        return Network(
            self.amplitude,
            apply_antenna_weights(self.problem.estimate.outbound, self.combiners),
            apply_antenna_weights(self.problem.estimate.inbound, self.beams),
        )

    def compute_sinr_variance(
        self, state: SolverState, interference_mask: Tensor
    ) -> Float[Tensor, "S L"] | None:
        """Return the relative variance of each link's SINR, or None with exact channels."""
        if self.variance is None:
            return None
        moments = self.gain, self.variance
        signal, signal_variance = (matrix.diagonal(dim1=1, dim2=2) for matrix in moments)
        interference = (
            compute_received_powers(matrix, state.power, interference_mask)[1] for matrix in moments
        )
        return compute_relative_variance(signal, signal_variance, *interference)

    def compute_sinr(self, state: SolverState, interference_mask: Tensor) -> Float[Tensor, "S L"]:
        """Return each link's SINR at the expected gains."""
        powers = compute_received_powers(self.gain, state.power, interference_mask)
        return compute_power_ratio(*powers)

    def compute_rates(self, state: SolverState, interference_mask: Tensor) -> Float[Tensor, "S L"]:
        """Return each link's rate at the expected gains, in bit/s/Hz."""
        return compute_rate(self.compute_sinr(state, interference_mask))

    def compute_expected_rates(self, state: SolverState) -> Float[Tensor, "S L"]:
        """Return each link's expected served rate times its weight, in bit/s/Hz."""
        scenario, mask = self.problem.scenario, compute_interference_mask(state.block)
        sinrs = self.compute_sinr(state, mask).tensor_split([scenario.num_cus], 1)
        rates = Rates(*map(compute_rate, sinrs))
        min_rates = scenario.cu_min_rate, scenario.d2d_min_rate
        if (variance := self.compute_sinr_variance(state, mask)) is None:
            cu_success, d2d_success = map(is_rate_sufficient, rates, min_rates, strict=True)
        else:
            variances = variance.tensor_split([scenario.num_cus], 1)
            cu_success, d2d_success = map(
                compute_success_probability, sinrs, min_rates, variances, strict=True
            )
        occupancy = Occupancy(state.block, scenario)
        served = compute_served_rates(rates, cu_success, d2d_success, occupancy)
        return torch.cat(served, 1) * self.problem.weights
