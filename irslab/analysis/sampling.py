"""The rows of pooled runs, with the seed, the block and the draw that each belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from irslab.analysis.runs import Run


@dataclass(frozen=True)
class Sample:
    """Rows of one scenario. Equal numbers in `draw` mean the same draw, also between samples."""

    values: np.ndarray
    seed: np.ndarray
    block: np.ndarray
    draw: np.ndarray

    @classmethod
    def of(cls, runs: Sequence[Run], metric: str = "score") -> Self:
        several_fixed = len({run.seeds.fixed for run in runs}) > 1
        parts = []
        for run in runs:
            values, (fixed, _, method) = run.draws[metric].astype(float), run.seeds
            block = np.full(len(values), fixed) if several_fixed else run.blocks
            parts.append((values, np.full(len(values), method), block, run.draw_ids))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def mean_at(self, draws: np.ndarray) -> np.ndarray:
        """The mean over seeds at each of `draws`, all of which must be in this sample."""
        known, row = np.unique(self.draw, return_inverse=True)
        return (np.bincount(row, self.values) / np.bincount(row))[np.searchsorted(known, draws)]
