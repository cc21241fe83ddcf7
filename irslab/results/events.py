"""A run's TensorBoard events: its learning curve, and its mean scores on the test draws."""

import math
import os
import struct
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from irslab.results.manifest import EVENTS
from irslab.storage.directory import Directory

NO_MEASURES = ("iteration", "steps")


class EventLog:
    """It starts anew from the `curve` so far, so a resumed run neither loses nor repeats a point.

    A local file then grows in place, where a running TensorBoard sees it.
    """

    def __init__(self, folder: Directory, curve: Sequence[Mapping[str, Any]] = ()) -> None:
        self.folder, self.steps = folder, 0
        self.content = _record(Event(wall_time=time.time(), file_version="brain.Event:2"))
        for row in curve:
            self.content += self._event("train", row, curve[-1]["seconds"] - row["seconds"])
        folder.write(EVENTS, self.content)

    def add(self, group: str, row: Mapping[str, Any]) -> None:
        """A row with no `steps` stands at those of the last."""
        self.content += (record := self._event(group, row))
        if self.folder.is_local:
            with Path(self.folder.file(EVENTS)).open("ab") as stream:
                stream.write(record)
                stream.flush()
                os.fsync(stream.fileno())
        else:
            self.folder.write(EVENTS, self.content)

    def _event(self, group: str, row: Mapping[str, Any], ago_s: float = 0) -> bytes:
        self.steps = row.get("steps", self.steps)
        values = [
            Summary.Value(tag=f"{group}/{name}", simple_value=value)
            for name, value in row.items()
            if name not in NO_MEASURES and isinstance(value, int | float) and math.isfinite(value)
        ]
        summary = Summary(value=values)
        return _record(Event(wall_time=time.time() - ago_s, step=self.steps, summary=summary))


def _record(event: Event) -> bytes:
    """TFRecord's framing, which tensorboardX offers only for files of its own naming."""
    body = event.SerializeToString()
    parts = struct.pack("<Q", len(body)), body
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
