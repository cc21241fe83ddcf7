"""Generators that follow from a run's seed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

import numpy as np
import torch

Use = Literal["weights", "exploration", "replay"]


def seeded_generator(seed: int, use: Use, worker: int = 0) -> torch.Generator:
    """Each use and each runner has a stream of its own."""
    entropy = np.random.SeedSequence([seed, get_args(Use).index(use), worker]).generate_state(1)
    return torch.Generator().manual_seed(int(entropy[0]))


@contextmanager
def global_seed(generator: torch.Generator) -> Iterator[None]:
    """Other people's layers draw from torch's global stream. Within the block, that follows from
    `generator`; after it, it is as it was.
    """
    with torch.random.fork_rng():
        torch.manual_seed(int(torch.randint(2**62, (), generator=generator)))
        yield
