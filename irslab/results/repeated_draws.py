"""Tell copies of a draw from draws that are equal by the nature of their distribution.

A continuous distribution never repeats a draw, so two equal draws are normally copies: in a
training set and a test set, they are leakage. The exception is a point mass of the distribution,
such as the all-zero draw of a blocked user, which independent samples contain again and again. A
draw counts as a point mass if it is blank, or is far more frequent than the others in its set.
"""

from collections.abc import Mapping

import numpy as np

from irslab.results.fingerprints import draw_fingerprints, unified

# A point mass occurs at least this many times as often as the median distinct draw.
POINT_MASS_COUNT_RATIO = 5


def find_blank_draws(channels: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return a mask of the draws that are zero in every entry that varies between draws.

    The first axis of each array is the draw. If no entry varies, all entries are tested.
    """
    arrays = [array.reshape(len(array), -1) for array in channels.values()]
    varying_masks = [(array != array[0]).any(0) for array in arrays]
    if not any(mask.any() for mask in varying_masks):
        varying_masks = [~mask for mask in varying_masks]
    has_signal = [
        array.any(1, where=mask) for array, mask in zip(arrays, varying_masks, strict=True)
    ]
    return ~np.any(has_signal, axis=0)


def count_earlier_occurrences(ids: np.ndarray) -> np.ndarray:
    """Return, for each entry of `ids`, how many equal entries precede it."""
    order = np.argsort(ids, kind="stable")
    counts = np.empty(len(ids), np.int64)
    counts[order] = np.arange(len(ids)) - np.searchsorted(ids[order], ids[order])
    return counts


def find_original_indices(channels: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the index of each draw's first copy. A point mass keeps its own index."""
    ids = unified(draw_fingerprints(channels))
    _, first_indices, inverse = np.unique(ids, return_index=True, return_inverse=True)
    is_point_mass = find_blank_draws(channels) | np.isin(ids, _find_frequent_ids(ids))
    return np.where(is_point_mass, np.arange(len(ids)), first_indices[inverse])


def find_seen_draws(
    fingerprints: np.ndarray, is_blank: np.ndarray, training_fingerprints: np.ndarray
) -> np.ndarray:
    """Return a mask of the test draws that were taken from the training set.

    `fingerprints` and `is_blank` have an entry for each test draw. A point mass is no evidence of
    overlap, so it is marked only in proportion to the overlap of the other draws, earliest
    occurrences first. That keeps its frequency among the unmarked draws unbiased.
    """
    all_ids = unified(np.concatenate([fingerprints, training_fingerprints]))
    test_ids, training_ids = np.split(all_ids, [len(fingerprints)])
    point_mass_ids = np.union1d(test_ids[is_blank], _find_frequent_ids(training_ids))
    is_point_mass = np.isin(test_ids, point_mass_ids)
    is_copy = np.isin(test_ids, training_ids) & ~is_point_mass
    if not is_copy.any():
        return is_copy
    if (is_copy | is_point_mass).all():
        return np.ones_like(is_copy)
    overlap = np.isin(training_ids[~np.isin(training_ids, point_mass_ids)], test_ids).mean()
    sorted_ids = np.sort(training_ids)
    training_counts = sorted_ids.searchsorted(test_ids, "right") - sorted_ids.searchsorted(test_ids)
    is_within_quota = count_earlier_occurrences(test_ids) < np.rint(overlap * training_counts)
    return is_copy | (is_point_mass & is_within_quota)


def _find_frequent_ids(ids: np.ndarray) -> np.ndarray:
    distinct_ids, counts = np.unique(ids, return_counts=True)
    median_count = np.quantile(counts, 0.5, method="lower")
    return distinct_ids[counts >= POINT_MASS_COUNT_RATIO * median_count]
