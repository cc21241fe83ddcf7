"""95% bootstrap intervals for results in which seeds are crossed with layouts.

Seeds and layouts (with all their draws) are resampled apart, and their errors added. With n units
the plain bootstrap is too narrow twice over: its variance is short by (n - 1) / n, and it takes
that variance as known. So each replicate's error is scaled by sqrt(n / chi2), with chi2 drawn on
n - 1 degrees of freedom, which gives it the tails of Student's t.

Each statistic is resampled through its influence values, so a replicate is one dot product.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from irslab.analysis.sampling import Sample

REPLICATES = 8000
QUANTILES = (0.025, 0.975)

# More layouts than this are dealt into this many piles, which are independent too.
MAX_UNITS = 128


class Interval(NamedTuple):
    """`low` and `high` are NaN if there is only one seed and one independent draw."""

    value: float
    low: float
    high: float

    def clip(self, minimum: float, maximum: float) -> Interval:
        """Intersect the interval with the range of its quantity, which keeps its coverage."""
        low, high = np.clip([self.low, self.high], minimum, maximum)
        return Interval(self.value, float(low), float(high))


def mean(sample: Sample) -> Interval:
    return _interval(sample.values.mean(), *_errors(sample))


def interquartile_mean(sample: Sample) -> Interval:
    """The mean of the middle half of the rows. Its influence values are the winsorised rows."""
    ranked, cut = np.sort(sample.values), len(sample.values) // 4
    middle = ranked[cut : len(ranked) - cut]
    influence = sample.values.clip(middle[0], middle[-1]) * len(ranked) / len(middle)
    return _interval(middle.mean(), *_errors(replace(sample, values=influence)))


STATISTICS: dict[str, Callable[[Sample], Interval]] = {"mean": mean, "iqm": interquartile_mean}


def difference(sample: Sample, reference: Sample) -> Interval:
    """The mean of `sample` less that of `reference`. Both must hold the same draws."""
    base = reference.mean_at(sample.draw)
    return _interval(np.mean(sample.values - base), *_paired_errors(sample, reference, 1.0))


def ratio(sample: Sample, reference: Sample) -> Interval:
    """The mean of `sample` over that of `reference`. Both must hold the same draws."""
    base = reference.mean_at(sample.draw).mean()
    if base <= 0:  # the ratio is undefined, or its order is reversed
        return Interval(np.nan, np.nan, np.nan)
    share = sample.values.mean() / base
    return _interval(share, *(error / base for error in _paired_errors(sample, reference, share)))


def _paired_errors(sample: Sample, reference: Sample, weight: float) -> list[np.ndarray]:
    """Errors of `sample - weight * reference`, whose seeds are unrelated."""
    gaps = replace(sample, values=sample.values - weight * reference.mean_at(sample.draw))
    luck = reference.values - reference.mean_at(reference.draw)
    totals = np.bincount(_units(reference.seed), luck) / len(luck)
    return [*_errors(gaps), *_resample(-weight * totals, stream=2)]


def _errors(sample: Sample) -> list[np.ndarray]:
    """Replicates of the error of the mean: one array for seeds, one for layouts, if they vary."""
    seed, block = _units(sample.seed), _units(sample.block)
    shape = seed.max() + 1, block.max() + 1
    totals, counts = np.zeros(shape), np.zeros(shape)
    np.add.at(totals, (seed, block), (sample.values - sample.values.mean()) / len(seed))
    np.add.at(counts, (seed, block), 1.0)
    by_seed, by_block = totals.sum(1), totals.sum(0)
    if min(shape) > 1 and by_block.any():
        # The noise of single (seed, layout) cells shows in both margins. Leave it to the seeds.
        fitted = counts * ((by_seed / counts.sum(1))[:, None] + by_block / counts.sum(0))
        noise = np.sum((totals - fitted) ** 2) / (shape[0] - 1) * shape[0]
        by_block = by_block * np.sqrt(max(0.0, 1 - noise / np.sum(by_block**2)))
    return [*_resample(by_seed, stream=0), *_resample(by_block, stream=1)]


def _units(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1] % MAX_UNITS


def _resample(totals: np.ndarray, stream: int) -> list[np.ndarray]:
    return [_weights(len(totals), stream) @ totals.astype(np.float32)] if len(totals) > 1 else []


@lru_cache(maxsize=32)
def _weights(units: int, stream: int) -> np.ndarray:
    """How much more often than once each replicate draws each unit, with the scaling above."""
    rng = np.random.default_rng([stream, units])
    counts = rng.multinomial(units, np.full(units, 1 / units), REPLICATES)
    scale = np.sqrt(units / rng.chisquare(units - 1, (REPLICATES, 1)))
    return ((counts - 1) * scale).astype(np.float32)


def _interval(value: float, *errors: np.ndarray) -> Interval:
    low, high = np.quantile(np.sum(errors, axis=0), QUANTILES) if errors else (np.nan, np.nan)
    return Interval(float(value), float(value + low), float(value + high))
