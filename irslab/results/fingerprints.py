"""Fingerprints, which tell whether two draws have the same channels.

The same draw comes out a little differently on another processor, or in another batch, so a hash
of its bytes would not do. A fingerprint is four fixed random projections of the log magnitudes and
phases, each rounded to 16 bits. Two draws are the same if no part differs by more than 1.
"""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

PARTS = 4
STEP = 1e-3
LEVELS = 2**16
CHUNK_ENTRIES = 2**20
TINY = 1e-30


def draw_fingerprints(channels: Mapping[str, np.ndarray]) -> np.ndarray:
    """An int64 for each draw of these arrays, whose first axis is the draw."""
    arrays = [channels[name].reshape(len(channels[name]), -1) for name in sorted(channels)]
    count, width = len(arrays[0]), sum(each.shape[1] for each in arrays)
    # RandomState's numbers are frozen, and stored fingerprints must hold with any later NumPy.
    weights = np.random.RandomState(0).standard_normal((3 * width, PARTS)) / width**0.5 / STEP
    parts, rows = np.empty((count, PARTS), "<u2"), max(1, CHUNK_ENTRIES // width)
    for first in range(0, count, rows):
        entries = np.concatenate([each[first : first + rows] for each in arrays], 1)
        size = np.abs(entries) + TINY
        features = np.concatenate([np.log(size), entries.real / size, entries.imag / size], 1)
        parts[first : first + rows] = np.rint(features @ weights) % LEVELS
    return parts.view("<i8")[:, 0]


def are_among(fingerprints: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each fingerprint, whether `others` has the same draw."""
    found, _ = _tree(others).query(_parts(fingerprints), p=np.inf, distance_upper_bound=1.5)
    return np.isfinite(found)


def unified(fingerprints: np.ndarray) -> np.ndarray:
    """The fingerprints, with those of the same draw made equal."""
    distinct, place = np.unique(fingerprints, return_inverse=True)
    first, second = _tree(distinct).query_pairs(1.5, p=np.inf, output_type="ndarray").T
    np.minimum.at(distinct, second, distinct[first])
    return distinct[place]


def _parts(fingerprints: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(fingerprints, "<i8").view("<u2").reshape(-1, PARTS)


def _tree(fingerprints: np.ndarray) -> KDTree:
    return KDTree(_parts(fingerprints), boxsize=LEVELS, balanced_tree=False)
