import numpy as np
import pytest
from scipy import stats

from irslab.analysis import bootstrap
from irslab.analysis.sampling import Sample

TRIALS = 400


def nested(rng, seeds, layouts, seed_sd, layout_sd):
    """Mean zero. Every seed sees the same layouts, and the same four draws in each."""
    shape = seeds, layouts, 4
    values = rng.normal(0, seed_sd, (seeds, 1, 1)) + rng.normal(0, layout_sd, (layouts, 1))
    values = values + rng.normal(0, 1, shape[1:]) + rng.normal(0, 0.5, shape)
    seed, layout, draw = np.indices(shape).reshape(3, -1)
    return Sample(values.ravel(), seed, layout, 4 * layout + draw)


def coverage(intervals):
    return np.mean([low <= 0 <= high for _, low, high in intervals])


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
@pytest.mark.parametrize(
    ("seeds", "layouts", "seed_sd", "layout_sd"),
    [(3, 30, 3, 1), (3, 30, 0.6, 3), (3, 30, 0, 3), (10, 200, 1, 3), (1, 12, 0, 3)],
)
def test_intervals_cover_a_known_mean(statistic, seeds, layouts, seed_sd, layout_sd):
    rng = np.random.default_rng(0)
    samples = (nested(rng, seeds, layouts, seed_sd, layout_sd) for _ in range(TRIALS))
    assert 0.92 <= coverage(map(bootstrap.STATISTICS[statistic], samples)) <= 0.99


def test_the_mean_of_four_layouts_is_covered():
    rng = np.random.default_rng(0)
    assert 0.92 <= coverage(bootstrap.mean(nested(rng, 1, 4, 0, 3)) for _ in range(TRIALS)) <= 0.99


def test_a_difference_counts_the_seeds_of_both_methods():
    rng = np.random.default_rng(0)
    pairs = ((nested(rng, 3, 30, 0, 1), nested(rng, 3, 30, 5, 1)) for _ in range(TRIALS))
    assert 0.92 <= coverage(bootstrap.difference(*pair) for pair in pairs) <= 0.99


def test_three_seeds_give_students_interval():
    values, zeros = np.array([1.0, 2, 3]), np.zeros(3, int)
    _, low, high = bootstrap.mean(Sample(values, np.arange(3), zeros, zeros))
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, 2) * stats.sem(values), rel=0.1)


def test_the_interquartile_mean_is_the_trimmed_mean():
    sample = nested(np.random.default_rng(0), 3, 7, 1, 1)
    expected = stats.trim_mean(sample.values, 0.25)
    assert bootstrap.interquartile_mean(sample).value == pytest.approx(expected)
