"""The first test episode, slot by slot: the data of its figure and its animation."""

from collections import defaultdict
from typing import Any

from torch import Tensor

from irslab.physics.placement import build_layout_columns
from irslab.physics.scoring import compute_slot_metrics
from irslab.physics.simulator import StepRecord
from irslab.physics.system import Decision, System
from irslab.physics.variables import require
from irslab.results.manifest import EPISODE, LAYOUT
from irslab.results.tables import write_table
from irslab.storage.directory import Directory


class Trace:
    """Records the first episode of a batch, for at most `slot_limit` of its scored slots."""

    def __init__(self, system: System, slot_limit: int) -> None:
        self.system, self.slot_limit = system, slot_limit
        self.decisions: list[Decision] = []
        self.slot_columns: dict[str, list[Any]] = defaultdict(list)
        self.node_columns: dict[str, list[Any]] = defaultdict(list)

    def add_record(self, record: StepRecord) -> StepRecord:
        """Record one slot, and return it unchanged."""
        if 0 <= record.slot_index < self.slot_limit:
            self.decisions.append(record.decision[:1].double().map(Tensor.detach).clone())
            require_same_fields(self.decisions[0], record.decision)
            self._add_metrics(record)
            self._add_nodes(record)
        return record

    def _add_metrics(self, record: StepRecord) -> None:
        metrics = compute_slot_metrics(self.system, record.outcome, record.decision)
        del metrics["consumed_power_w"]
        before, after = record.before, record.after
        if before.queues is not None and before.totals and after.totals:
            metrics["packets_queued"] = before.queues.packets.sum((1, 2))
            metrics["packets_delivered"] = (after.totals.delivered - before.totals.delivered).sum(
                -1
            )
            metrics["packets_lost"] = (after.totals.lost - before.totals.lost).sum(-1)
        time_s = record.slot_index * self.system.scenario.time.slot_s
        row = {"slot": record.slot_index, "time_s": time_s}
        for name, value in (row | {key: v[0].item() for key, v in metrics.items()}).items():
            self.slot_columns[name].append(value)

    def _add_nodes(self, record: StepRecord) -> None:
        world, queues = record.before.world, record.before.queues
        assert world is not None
        blocks = self.system.get_node_blocks(record.decision)
        if nodes := build_layout_columns(world.get_sites(self.system.scenario), blocks):
            nodes["slot"] = [record.slot_index] * len(nodes["role"])
            if queues is not None:  # the first of the roles that choose a block has the queues
                backlog, queue_role = iter(queues.backlog[0].tolist()), next(iter(blocks))
                nodes["queued"] = [next(backlog) if r == queue_role else 0.0 for r in nodes["role"]]
            for name, column in nodes.items():
                self.node_columns[name] += column

    def get_decision(self) -> Decision:
        """Return the recorded decisions, with the slot as their first axis."""
        return type(self.decisions[0]).cat(self.decisions)

    def store(self, directory: Directory) -> None:
        write_table(directory, EPISODE, self.slot_columns)
        if self.node_columns:
            write_table(directory, LAYOUT, self.node_columns)


def require_same_fields(first: Decision, later: Decision) -> None:
    """Raise unless two decisions that are stored together have the same tensors."""
    for name in sorted(first.get_tensors().keys() ^ later.get_tensors().keys()):
        require(False, f"has {name} for only some draws")
