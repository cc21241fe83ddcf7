"""What the known channels say about the true ones: a mean and an error variance for each entry.

These functions read only the known channels, their mean gains and the scenario's settings.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from irslab.config.scenario import IRS, STATION, Scenario
from irslab.physics.arrays import Arrays
from irslab.physics.link import power_gain
from irslab.physics.link_axes import (
    average_by_link,
    average_over_blocks,
    expand_to_entries,
    get_matrix_shape,
    insert_block_axis,
)
from irslab.physics.normals import draw_complex_normals

MIN_CORRELATION = 1e-3  # an estimate of exactly zero would give no beam, and so no rate


def infer_mean_gain(name: str, channel: Tensor, scenario: Scenario) -> Tensor:
    """Return a link's power gain in one draw, averaged over a surface's elements or antennas."""
    array = scenario.arrays[name]
    gain = insert_block_axis(array, average_over_blocks(array, power_gain(channel)))
    last_axis = array.axes[channel.ndim - 2]
    role = array.roles[array.link_axes.index(last_axis)]
    if role not in (STATION, IRS) or not gain.shape[-1]:
        return gain
    sites = gain.split(scenario.elements_per_surface, -1) if role == IRS else [gain]
    return torch.cat([site.mean(-1, keepdim=True).expand_as(site) for site in sites], -1)


class ChannelEstimate[Channels: Arrays](NamedTuple):
    """What the known channels say about each entry of the true ones. All have the same shapes.

    Attributes:
        mean: The expected amplitude.
        variance: The expected squared error of `mean`.
        mean_gain: The link's power gain, averaged over the fading.
    """

    mean: Channels
    variance: Channels
    mean_gain: Channels

    def map(self, function: Callable[[Tensor], Tensor]) -> ChannelEstimate[Channels]:
        """Apply a function that selects, copies or converts entries to all three parts."""
        return ChannelEstimate(*(part.map(function) for part in self))

    def rescale_mean(self) -> Channels:
        """Return `mean`, scaled to the mean gain of the true channels."""

        def scale_mean(mean: Tensor, variance: Tensor, mean_gain: Tensor) -> Tensor:
            explained = 1 - variance / mean_gain.clamp_min(torch.finfo(mean_gain.dtype).tiny)
            return mean * explained.clamp_min(MIN_CORRELATION**2).rsqrt()

        return self.mean.map(scale_mean, self.variance, self.mean_gain)

    def add_errors(self, normals: Channels) -> Channels:
        """Return channels that could be the true ones, from a unit complex Gaussian per entry."""
        return self.mean.map(
            lambda mean, variance, normal: mean + variance.sqrt() * normal, self.variance, normals
        )

    def sample(self, rng: np.random.Generator) -> Channels:
        return self.add_errors(self.mean.map(lambda mean: draw_complex_normals(mean, rng)))


def estimate_channels[Channels: Arrays](
    known: Channels, scenario: Scenario, mean_gains: Mapping[str, Tensor] | None = None
) -> ChannelEstimate[Channels]:
    """Return the linear minimum mean square error estimate from one measurement.

    With the error ratio e, the mean gain g, and the correlation c between a link when measured and
    when used, the mean is `known * c / (1 + e)` and the variance `g * (1 - c^2 / (1 + e))`.

    Args:
        mean_gains: By array. With None, as for a channel file, they are inferred from `known`.
    """
    mean, variance, mean_gain = {}, {}, {}
    inflation = 1 + scenario.knowledge.error_ratio
    for name, channel in known.get_tensors().items():
        if mean_gains is None:
            entries = power_gain(channel).reshape(len(channel), *get_matrix_shape(name, scenario))
            by_link = expand_to_entries(name, average_by_link(name, entries, scenario), scenario)
            gain = by_link.expand_as(entries).reshape(channel.shape) / inflation
        else:
            gain = mean_gains[name]
        correlation = scenario.compute_report_correlation(name)
        mean[name] = channel * (max(correlation, MIN_CORRELATION) / inflation)
        variance[name] = (gain * (1 - max(correlation, 0) ** 2 / inflation)).expand_as(channel)
        mean_gain[name] = gain.expand_as(channel)
    return ChannelEstimate(*(type(known)(**part) for part in (mean, variance, mean_gain)))


def get_estimate[Channels: Arrays](
    known: Channels, scenario: Scenario
) -> ChannelEstimate[Channels]:
    """Return the estimate that the simulator attached, or else one from `known` alone."""
    if known.estimate is None or scenario.knows_channels:
        return estimate_channels(known, scenario)
    return known.estimate
