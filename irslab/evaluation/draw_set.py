"""Runs a method over a set of draws, a chunk at a time, so that memory does not grow with them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from irslab.config.evaluation import Evaluation
from irslab.config.experiment import DEFAULT_TEST_DRAWS
from irslab.config.scenario import Scenario
from irslab.config.systems import DEFAULT_SCENARIO
from irslab.errors import IrslabError
from irslab.evaluation.episodes import (
    EpisodeSummary,
    evaluate_method,
    run_method,
    summarize_episode,
)
from irslab.evaluation.labelled import LabelledMethod
from irslab.evaluation.trace import Trace, require_same_fields
from irslab.physics.devices import check_device, wrap_gpu_memory_errors
from irslab.physics.draws import Draws, DrawStream, Purpose, get_fixed_estimate
from irslab.physics.placement import build_layout_columns
from irslab.physics.system import Decision, Method, build_system
from irslab.results.channel_files import load_channels, num_draws
from irslab.results.fingerprints import draw_fingerprints
from irslab.results.manifest import DECISIONS, DRAWS, LAYOUT
from irslab.results.repeated_draws import find_original_indices
from irslab.results.tables import archive_writer, table_writer, write_table
from irslab.solvers.starts import split_into_chunks
from irslab.storage.directory import Directory

METHOD_STREAM = 5  # the first entry of a method's seed; `draws.Source` has the others
TIMED_SLOTS = 5
ROW_GROUP = 1024  # a Parquet writer holds each write's statistics in memory until it closes


@dataclass(frozen=True)
class DrawSet:
    """A fixed set of draws. Every method gets them in the same chunks, with the same generator.

    Attributes:
        stored: The channels of a file, instead of simulated ones.
        layouts: The layout index of each `stored` draw, if their file has one.
        left_out: A mask of the draws that are not scored.
    """

    scenario: Scenario
    count: int
    seed: int = 0
    purpose: Purpose = "test"
    stored: Mapping[str, np.ndarray] | None = None
    device: str = "cpu"
    layouts: np.ndarray | None = None
    left_out: np.ndarray | None = None

    @classmethod
    def from_request(cls, request: Evaluation) -> Self:
        """Return the test draws of an evaluation."""
        check_device(request.device)
        if request.channels is None:
            count = request.draws or DEFAULT_TEST_DRAWS
            return cls(
                request.scenario or DEFAULT_SCENARIO, count, request.seed, device=request.device
            )
        scenario, stored, layouts = load_channels(
            request.channels, request.arrays, request.scenario
        )
        available = num_draws(stored)
        if (count := request.draws or available) > available:
            raise IrslabError(f"draws: {request.channels} holds only {available}")
        return cls(scenario, count, request.seed, "test", stored, request.device, layouts)

    @property
    def num_scored(self) -> int:
        return self.count - (0 if self.left_out is None else int(self.left_out.sum()))

    def open_stream(self) -> DrawStream:
        is_test = self.purpose == "test" or self.stored is not None
        return DrawStream(
            self.scenario,
            self.seed,
            self.purpose,
            stored=self.stored,
            estimate=None if is_test else get_fixed_estimate(self.scenario, self.seed),
            device=self.device,
        )

    def iterate_chunks(self) -> Iterator[tuple[np.ndarray, Draws]]:
        """Yield the draws to score in chunks, each after its draws' indices."""
        stream = self.open_stream()
        for chunk in split_into_chunks(
            self.count, round(self.scenario.draw_bytes * self.scenario.draws_held)
        ):
            indices, draws = (
                np.arange(chunk.start, chunk.stop),
                stream.take(chunk.stop - chunk.start),
            )
            if self.left_out is None:
                yield indices, draws
            elif (is_kept := ~self.left_out[chunk]).any():
                yield indices[is_kept], draws[torch.from_numpy(is_kept)]

    def compute_fingerprints(self) -> np.ndarray:
        """Return a hash of each draw, of the arrays that every use of the scenario has."""
        chunks = (
            self.scenario.usual_arrays(draws.true.numpy()) for _, draws in self.iterate_chunks()
        )
        return np.concatenate(list(map(draw_fingerprints, chunks)))

    def evaluate_chunk(
        self, method: Any, indices: np.ndarray, draws: Draws, trace: Trace | None = None
    ) -> EpisodeSummary:
        """Run `method` on one of `iterate_chunks`, and record its first episode in any `trace`."""
        rng = np.random.default_rng([METHOD_STREAM, self.seed, indices[0]])
        with wrap_gpu_memory_errors("free some of it, or score on the CPU"):
            records = run_method(method, draws, self.scenario, rng)
            records = records if trace is None else map(trace.add_record, records)
            return summarize_episode(records, self.scenario)

    def compute_mean_score(self, method: Method) -> float:
        summaries = (self.evaluate_chunk(method, *chunk) for chunk in self.iterate_chunks())
        scores = (summary.metrics[self.scenario.score].numpy(force=True) for summary in summaries)
        return float(sum(values.sum() for values in scores) / self.num_scored)

    def iterate_rows(
        self, labelled: LabelledMethod, trace: Trace | None = None
    ) -> Iterator[tuple[Decision, dict[str, Any]]]:
        """Yield the last slot's decisions and the rows of `draws.parquet`, chunk by chunk."""
        layouts = self._find_stored_layouts()
        for indices, draws in self.iterate_chunks():
            summary, trace = self.evaluate_chunk(labelled.decide, indices, draws, trace), None
            metrics = summary.metrics | self._evaluate_baselines(labelled, indices, draws)
            if labelled.decision_ms is not None:
                metrics["decision_ms"].fill_(labelled.decision_ms)
            rows: dict[str, Any] = {
                "draw": indices,
                "layout": draws.layout.numpy() if layouts is None else layouts[indices],
                "fingerprint": draw_fingerprints(summary.channels.numpy()),
            }
            labels = {"method": labelled.name} | labelled.labels
            rows |= {column: [label] * len(draws) for column, label in labels.items()}
            yield summary.decision, rows | {k: v.numpy(force=True) for k, v in metrics.items()}

    def _evaluate_baselines(
        self, labelled: LabelledMethod, indices: np.ndarray, draws: Draws
    ) -> dict[str, Tensor]:
        columns = {}
        for column, baseline in labelled.baselines.items():
            metrics = self.evaluate_chunk(baseline, indices, draws).metrics
            columns[column] = metrics[self.scenario.score]
            if column == "constant_score" and self.scenario.score == "lost_share":
                columns["constant_outage"] = metrics["outage"]
        return columns

    def _find_stored_layouts(self) -> np.ndarray | None:
        """Return a layout index for each stored draw, or None if the scenario determines it.

        Unless the file or the scenario groups the draws, a copy has its original's layout.
        """
        if self.stored is None or self.layouts is not None or self.scenario.draws_per_layout > 1:
            return self.layouts
        channels = {name: array[: self.count] for name, array in self.stored.items()}
        return find_original_indices(channels)

    def store(self, labelled: LabelledMethod, directory: Directory) -> Iterator[dict[str, Any]]:
        """Write the results, and yield each chunk's rows. `draws.parquet` is written last.

        The stored decisions are those of the traced slots; or if there are none, of every draw.
        """
        notes: dict[str, float] = {}
        with (
            table_writer(directory, DRAWS, notes) as write_rows,
            archive_writer(directory, DECISIONS) as write_arrays,
        ):
            pending: dict[str, list[Any]] = defaultdict(list)
            trace = Trace(build_system(self.scenario), self.scenario.timing.traced_slots)
            first_decision = None
            for decision, rows in self.iterate_rows(labelled, trace):
                if not trace.decisions:
                    first_decision = decision if first_decision is None else first_decision
                    require_same_fields(first_decision, decision)
                    write_arrays(decision.double().numpy())
                for key, column in rows.items():
                    # Small arrays that outlive their chunk would fragment the heap.
                    pending[key] += np.asarray(column).tolist()
                if len(pending["draw"]) >= ROW_GROUP:
                    write_rows(pending)
                    pending.clear()
                yield rows
            if pending:
                write_rows(pending)
            if labelled.is_built_in:
                notes["one_draw_ms"] = (
                    float(rows["decision_ms"][0])
                    if len(rows["draw"]) == 1
                    else self.measure_decision_ms(labelled.decide)
                )
            if trace.decisions:
                write_arrays(trace.get_decision().numpy())
                trace.store(directory)
            elif self.left_out is None:
                self._store_layout(first_decision, directory)

    def measure_decision_ms(self, method: Any) -> float:
        """Return the time of a decision on the first draw alone; online, in its first slots."""
        scenario, rng = self.scenario.shortened(TIMED_SLOTS), np.random.default_rng(0)
        summary = evaluate_method(method, self.open_stream().take(), scenario, rng)
        return summary.metrics["decision_ms"].item()

    def _store_layout(self, decision: Decision | None, directory: Directory) -> None:
        stream = self.open_stream()
        stream.take()
        blocks = build_system(self.scenario).get_node_blocks(decision)
        if nodes := build_layout_columns(stream.sites, blocks):
            write_table(directory, LAYOUT, nodes)
