"""Estimators own what a method knows: they measure the true channels, and estimate them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, override

import torch
from jaxtyping import Complex
from torch import Tensor

from irslab.config.scenario import Knowledge, Scenario
from irslab.physics.estimation import estimate_channels
from irslab.physics.normals import mix_innovation
from irslab.physics.online.predictor import PredictorState, predict_channels, start_predictor
from irslab.physics.online.wiener import WINDOW_SLOTS
from irslab.physics.propagation import ChannelStatistics
from irslab.physics.system import Channels

NoiseSource = Callable[[str], Mapping[str, Tensor]]
"""From "ageing" or "error" to a unit complex Gaussian for each entry of each channel array."""


class Measurement(NamedTuple):
    """The measured channels of one slot, and the side information that an estimator may read.

    Attributes:
        statistics: By channel array. None if they would reveal the true channels.
        displacements_m: By role, each node's offset from its start. None unless nodes follow a
            user's movement, whose speed the estimator cannot know otherwise.
    """

    channels: Channels
    statistics: Mapping[str, ChannelStatistics] | None = None
    slot: int = 0
    displacements_m: Mapping[str, Complex[Tensor, "S U"]] | None = None


@dataclass(frozen=True)
class Estimator:
    """Perfect channel knowledge, and the base of the other estimators."""

    scenario: Scenario

    @property
    def history_slots(self) -> int:
        """The number of measurements before slot 0 that `start` needs."""
        return 0

    def measure(
        self, true: Channels, statistics: Mapping[str, ChannelStatistics], draw_noise: NoiseSource
    ) -> Channels:
        """Return a measurement of the `true` channels."""
        return true

    def start(self, history: Sequence[Measurement]) -> Any:
        """Return the state before slot 0, as a pytree, from `history`, which is newest first."""
        return None

    def estimate(self, measurement: Measurement, state: Any) -> tuple[Channels, Any]:
        """Return the known channels, with any `ChannelEstimate` attached, and the next state."""
        return measurement.channels, state


class GaussianErrorEstimator(Estimator):
    """One measurement with the ageing and error of `scenario.knowledge`, and its LMMSE estimate.

    The measurement is `mean + rho (true - mean) + sqrt(1 - rho^2) std w + sqrt(e gain) v`, with the
    ageing correlation rho, the error ratio e, and unit complex Gaussians w and v.
    """

    @override
    def measure(
        self, true: Channels, statistics: Mapping[str, ChannelStatistics], draw_noise: NoiseSource
    ) -> Channels:
        measured, knowledge = true.get_tensors(), self.scenario.knowledge
        if (rho := knowledge.ageing_correlation) < 1:
            noise = draw_noise("ageing")
            measured = {
                name: mean + mix_innovation(measured[name] - mean, std * noise[name], rho)
                for name, (mean, std) in statistics.items()
            }
        if error_ratio := knowledge.error_ratio:
            noise = draw_noise("error")
            measured = {
                name: measured[name] + (error_ratio * link.mean_gain).sqrt() * noise[name]
                for name, link in statistics.items()
            }
        return type(true)(**measured)

    @override
    def estimate(self, measurement: Measurement, state: Any) -> tuple[Channels, Any]:
        known, statistics = measurement.channels, measurement.statistics
        if statistics is None:
            return known, state
        mean_gains = {name: link.mean_gain for name, link in statistics.items()}
        return known.with_estimate(estimate_channels(known, self.scenario, mean_gains)), state


class PredictionState(NamedTuple):
    """The state of a `PredictingEstimator`.

    Attributes:
        in_transit: The measurements that have not arrived yet, oldest first.
        tracks_m: By role, each node's recent displacements, newest first.
    """

    in_transit: tuple[Channels, ...]
    predictor: PredictorState
    tracks_m: dict[str, Complex[Tensor, "S U T"]] | None


class PredictingEstimator(GaussianErrorEstimator):
    """Measurements that arrive `time.report_delay_slots` late, and a prediction from a window."""

    @property
    @override
    def history_slots(self) -> int:
        return self.scenario.time.report_delay_slots + WINDOW_SLOTS

    @override
    def start(self, history: Sequence[Measurement]) -> PredictionState:
        delay = self.scenario.time.report_delay_slots
        channels = [measurement.channels for measurement in history]
        tracks = [m.displacements_m for m in history if m.displacements_m]
        return PredictionState(
            tuple(reversed(channels[:delay])),
            start_predictor(channels[delay:], self.scenario),
            {role: torch.stack([by_role[role] for by_role in tracks], -1) for role in tracks[0]}
            if tracks
            else None,
        )

    @override
    def estimate(
        self, measurement: Measurement, state: PredictionState
    ) -> tuple[Channels, PredictionState]:
        arrived, *in_transit = *state.in_transit, measurement.channels
        tracks_m = window_m = None
        if state.tracks_m and measurement.displacements_m:
            tracks_m, window_m = {}, {}
            for role, track in state.tracks_m.items():
                present_m = measurement.displacements_m[role][..., None]
                tracks_m[role] = torch.cat([present_m, track[..., :-1]], -1)
                window_m[role] = torch.cat([present_m, tracks_m[role][..., -WINDOW_SLOTS:]], -1)
        predictor, estimate = predict_channels(
            state.predictor, arrived, measurement.slot, window_m, self.scenario
        )
        next_state = PredictionState(tuple(in_transit), predictor, tracks_m)
        return arrived.with_estimate(estimate), next_state


def build_snapshot_estimator(scenario: Scenario) -> Estimator:
    """Return the estimator that reads a single measurement."""
    is_perfect = scenario.knowledge == Knowledge()
    return Estimator(scenario) if is_perfect else GaussianErrorEstimator(scenario)


def build_tracking_estimator(scenario: Scenario) -> Estimator:
    """Return the estimator that reads a measurement in each slot."""
    return Estimator(scenario) if scenario.knows_channels else PredictingEstimator(scenario)
