"""Draws for one episode after another."""

from typing import Any

from irslab.physics.draws import Draws, DrawStream

BATCH_DRAWS = 64
BATCH_BYTES = 2**24


class DrawBuffer:
    """Takes several episodes' draws at once, since a call's overhead dominates a small batch.

    Attributes:
        first_index: The index, in the stream's last batch, of the first draw that `take` returned.
    """

    def __init__(self, stream: DrawStream) -> None:
        self.stream = stream
        draw_count = min(BATCH_DRAWS, BATCH_BYTES // stream.scenario.draw_bytes)
        self.episodes_per_batch = max(1, draw_count // stream.num_envs)
        self._fill_batch()

    def _fill_batch(self) -> None:
        self.stream_state = self.stream.get_state()
        self.batch, self.used_count = self.stream.take(self.episodes_per_batch), 0

    def take(self) -> Draws:
        """Return the next draw of each environment."""
        if self.used_count == len(self.batch):
            self._fill_batch()
        self.first_index = self.used_count
        self.used_count += self.stream.num_envs
        return self.batch[self.first_index : self.used_count]

    def get_state(self) -> dict[str, Any]:
        return {"stream": self.stream_state, "used": self.used_count}

    def set_state(self, state: dict[str, Any]) -> None:
        self.stream.set_state(state["stream"])
        self._fill_batch()
        self.used_count = state["used"]
