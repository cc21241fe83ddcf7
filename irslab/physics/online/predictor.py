"""The estimator of an online scenario, which every method shares.

From the reports alone it tracks each link's mean gain and the Doppler shift of its line of sight,
predicts the present channel, and states the variance of that prediction. With a custom
`time.movement`, it also reads the displacement of each node.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.physics.estimation import ChannelEstimate
from irslab.physics.link import power_gain
from irslab.physics.link_axes import (
    align_ends,
    average_by_link,
    expand_to_entries,
    get_matrix_shape,
)
from irslab.physics.online.wiener import (
    WINDOW_SLOTS,
    Filters,
    compute_autocorrelation,
    compute_shadowing_variance,
    design_filters,
    list_ages,
)
from irslab.physics.system import Channels

DOPPLER_BINS = 257
DOPPLER_ERROR_SCALE = 3.0  # allows for correlated elements; fitted to the errors' stated variance
INITIAL_SAMPLE_COUNT = 2  # about the independent samples of the gain in the first window
MIN_PROCESS_VARIANCE = 1e-3  # the variance that a slot adds to a log gain, apart from shadowing
MIN_INNOVATION = 1e-6  # below this fraction of the gain, a report's power measures the gain

Tracks = Mapping[str, Complex[Tensor, "S U P+1"]]
"""By role, each node's positions at the times of `list_ages`."""


class LinkHistory(NamedTuple):
    """What the predictor keeps of one channel array, whose links join U and V sites.

    Attributes:
        window: The last P reports, newest first.
        mean_gain: The tracked_gain mean gain, which all blocks share.
        lag_product: The running mean of a report times the conjugate of the one before.
    """

    window: Complex[Tensor, "S *F X Y P"]
    mean_gain: Float[Tensor, "S U V"]
    lag_product: Complex[Tensor, "S U V"]


class LinkPredictor:
    """The predictor of the channel array `name`."""

    @torch.inference_mode(False)
    def __init__(self, name: str, scenario: Scenario, device: torch.device) -> None:
        self.name, self.scenario, time = name, scenario, scenario.time
        self.shape, self.matrix_shape = scenario.shapes[name], get_matrix_shape(name, scenario)
        end_count = scenario.count_moving_ends(name)
        self.scattered_share = scenario.scattered_share(name)
        self.has_los_doppler = (
            time.fading_model == "jakes" and end_count > 0 and self.scattered_share < 1
        )

        # Elements, antennas and blocks each count as an independent sample of the link's gain.
        entries = torch.empty(1, *self.matrix_shape)
        self.samples_per_slot = entries.numel() / average_by_link(name, entries, scenario).numel()

        # The scattered part disturbs the lag product: at the window's ends, and by its Doppler.
        doppler_rad = 2 * math.pi * end_count * time.step_m / scenario.wavelength_m
        self.max_doppler_rad = min(math.pi, doppler_rad)
        disturbance = WINDOW_SLOTS**-2 + self.scattered_share * self.max_doppler_rad**2 / 6
        disturbance *= DOPPLER_ERROR_SCALE * self.scattered_share / self.samples_per_slot
        self.doppler_variance = disturbance if self.has_los_doppler else 0.0

        # The filters for nodes at the scenario's speed, on a grid of Doppler shifts.
        grid = torch.linspace(
            -1, 1, DOPPLER_BINS if self.has_los_doppler else 1, dtype=torch.float64
        )
        tracks_m = [time.step_m * list_ages(scenario)] * end_count
        grid = grid * self.max_doppler_rad * self.has_los_doppler
        autocorrelation = compute_autocorrelation(
            name, scenario, tracks_m, grid, self.doppler_variance
        )
        filters = design_filters(autocorrelation, scenario.knowledge.error_ratio)
        self.nominal_filters = Filters(*(part.to(device) for part in filters))

        # The steady-state Kalman gain for a log gain that takes a random walk.
        decay = -math.expm1(-end_count * time.step_m / time.shadowing_distance_m)
        process_variance = (
            8 * compute_shadowing_variance(name, scenario) * decay + MIN_PROCESS_VARIANCE
        )
        self.gain_step = 2 / (1 + math.sqrt(1 + 4 / (process_variance * self.samples_per_slot)))

    def start_history(self, reports: list[Tensor]) -> LinkHistory:
        """Return the history after `WINDOW_SLOTS` reports, which are given newest first."""
        window = torch.stack(reports, -1).view(-1, *self.matrix_shape, WINDOW_SLOTS)
        power = self._average(power_gain(window).mean(-1))
        lag_product = self._average((window[..., :-1] * window[..., 1:].conj()).mean(-1))
        return LinkHistory(window, power / (1 + self.scenario.knowledge.error_ratio), lag_product)

    def add_report(self, history: LinkHistory, report: Tensor) -> LinkHistory:
        """Return the history with `report`, in the array's shape, as its newest entry."""
        newest, lag_product = report.reshape(history.window.shape[:-1]), history.lag_product
        if self.has_los_doppler:
            product = self._average(newest * history.window[..., 0].conj())
            lag_product = lag_product + (product - lag_product) / WINDOW_SLOTS
        window = torch.cat([newest[..., None], history.window[..., :-1]], -1)
        return LinkHistory(window, history.mean_gain, lag_product)

    def predict(
        self, history: LinkHistory, slot: int, tracks_m: Tracks | None
    ) -> tuple[LinkHistory, Tensor, Tensor, Tensor]:
        """Return the history with its gain updated, and the parts of a `ChannelEstimate`."""
        weights, variance = self._select_filters(history, tracks_m)
        weights = expand_to_entries(self.name, weights, self.scenario)
        mean, innovation = torch.einsum("...p,...pk->k...", history.window, weights)

        # Innovations are independent from slot to slot, which reports are not.
        power = power_gain(innovation) + MIN_INNOVATION * power_gain(history.window[..., 0])
        sample = self._average(power) / (variance[..., 1] + MIN_INNOVATION)
        step = max(self.gain_step, 1 / (slot + 1 + INITIAL_SAMPLE_COUNT))
        tracked_gain = history.mean_gain.lerp(sample, step)
        # The posterior mean of a gain exceeds the mean of its few samples.
        mean_gain = tracked_gain * (1 + step / self.samples_per_slot)

        powers = (
            expand_to_entries(self.name, by_link, self.scenario).expand_as(mean)
            for by_link in (mean_gain * variance[..., 0], mean_gain)
        )
        mean, variance, mean_gain = (part.reshape(-1, *self.shape) for part in (mean, *powers))
        return history._replace(mean_gain=tracked_gain), mean, variance, mean_gain

    def _average(self, entries: Tensor) -> Tensor:
        return average_by_link(self.name, entries, self.scenario)

    def _select_filters(self, history: LinkHistory, tracks_m: Tracks | None) -> Filters:
        """Return filters whose first axes broadcast as (S, U, V)."""
        doppler_rad = history.mean_gain.new_zeros(1, 1, 1)
        if self.has_los_doppler:  # the scattered part adds a real term to the lag product
            fading = self.scenario.compute_fading_correlation(self.name, 1)
            doppler_rad = (
                history.lag_product - self.scattered_share * fading * history.mean_gain
            ).angle()
        if tracks_m is not None:
            ends_m = align_ends(self.name, tracks_m, self.scenario)
            autocorrelation = compute_autocorrelation(
                self.name, self.scenario, ends_m, doppler_rad.double(), self.doppler_variance
            )
            return design_filters(autocorrelation, self.scenario.knowledge.error_ratio)
        position = (doppler_rad / self.max_doppler_rad).clamp(-1, 1) + 1
        index = (
            (position * (self.has_los_doppler * (DOPPLER_BINS - 1) / 2)).nan_to_num().round().long()
        )
        return Filters(*(part[index] for part in self.nominal_filters))


PredictorState = dict[str, LinkHistory]
_predictors: dict[tuple[str, torch.device], dict[str, LinkPredictor]] = {}


def _get_predictors(scenario: Scenario, device: torch.device) -> dict[str, LinkPredictor]:
    if (key := (scenario.model_dump_json(), device)) not in _predictors:
        _predictors[key] = {name: LinkPredictor(name, scenario, device) for name in scenario.shapes}
    return _predictors[key]


def start_predictor(reports: list[Channels], scenario: Scenario) -> PredictorState:
    """Return the state after `WINDOW_SLOTS` reports, which are given newest first."""
    return {
        name: predictor.start_history([getattr(report, name) for report in reports])
        for name, predictor in _get_predictors(scenario, reports[0].device).items()
    }


def predict_channels(
    state: PredictorState, report: Channels, slot: int, tracks_m: Tracks | None, scenario: Scenario
) -> tuple[PredictorState, ChannelEstimate]:
    """Return the state after the `report` that arrives in `slot`, and that slot's estimate.

    Args:
        tracks_m: The nodes' recent positions under a custom movement. With None, the filters
            assume straight motion at `time.speed_m_per_s`.
    """
    results = {
        name: predictor.predict(
            predictor.add_report(state[name], getattr(report, name)), slot, tracks_m
        )
        for name, predictor in _get_predictors(scenario, report.device).items()
    }
    state, *parts = (
        dict(zip(results, part, strict=True)) for part in zip(*results.values(), strict=True)
    )
    return state, ChannelEstimate(*(type(report)(**part) for part in parts))
