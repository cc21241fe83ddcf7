"""`export`: a scenario's test draws as a channel file."""

import math
from pathlib import Path

import numpy as np

from irslab.config.evaluation import Evaluation
from irslab.errors import IrslabError
from irslab.evaluation.draw_set import DrawSet
from irslab.results.channel_files import LAYOUT_INDEX, MAX_CHANNEL_BYTES, write_channels


def export_channels(path: str | Path, request: Evaluation) -> None:
    """Write the true channels that `evaluate` scores with the same scenario and seed.

    If draws are correlated, the file stores their layout indices, which confidence intervals need.

    Args:
        path: A new `.npz` or `.mat` file.
        request: The scenario, the number of draws and the seed.
    """
    test_draws = DrawSet.from_request(request)
    if test_draws.scenario.is_online:
        raise IrslabError("time.slots: a channel file holds static draws, not online episodes")
    draw_count, shapes = test_draws.count, test_draws.open_stream().shapes
    required_bytes = draw_count * 8 * sum(map(math.prod, shapes.values()))
    if required_bytes > MAX_CHANNEL_BYTES:
        raise IrslabError(
            f"draws: {draw_count:,} would need {required_bytes / 2**30:,.1f} GiB of memory, "
            f"and the limit of a channel file is {MAX_CHANNEL_BYTES / 2**30:g} GiB"
        )
    channels: dict[str, np.ndarray] = {
        name: np.empty((draw_count, *shape), np.complex64) for name, shape in shapes.items()
    }
    for draw_indices, chunk in test_draws.iterate_chunks():
        for name, values in chunk.true.numpy().items():
            channels[name][draw_indices] = values
    if (group_size := test_draws.scenario.related_draws) > 1:
        channels[LAYOUT_INDEX] = np.arange(draw_count) // group_size
    write_channels(path, channels)
