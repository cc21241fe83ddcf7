"""What a method knows at the start of a slot, and the signature of a method that reads it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from torch import Tensor

from irslab.physics.online.queues import Queues
from irslab.physics.system import Channels, Decision


class Report(NamedTuple):
    """All that a method may know at the start of a slot.

    Attributes:
        channels: Those of `time.report_delay_slots` slots ago, with estimation error. Their
            `estimate` predicts the present ones.
        sinr: Each link's true SINR in that slot, or with no delay in the last one. It is 0 for a
            silent link and before the first measurement, and empty for a static draw.
        queues: The present ones, or None with full buffers.
    """

    slot: int
    channels: Channels
    sinr: Float[Tensor, "S L"]
    queues: Queues | None

    def predict_channels(self) -> Channels:
        """Return the predicted channels at the true ones' mean gain, with their `estimate`."""
        if (estimate := self.channels.estimate) is None:
            return self.channels
        return estimate.rescale_mean().with_estimate(estimate)


OnlineMethod = Callable[[Report, Any, Any, np.random.Generator], tuple[Decision, Any]]
"""`method(report, memory, scenario, rng)` returns the slot's decision, and the memory that it gets
back in the next slot. In the first slot, `memory` is None.
"""
