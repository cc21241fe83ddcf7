"""Finds runs, counts each once, and lays them out as tidy DataFrames."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irslab.analysis.grouping import partition, resolve
from irslab.analysis.identity import identified
from irslab.analysis.runs import UNKNOWN, Columns, Run, Study, read_run, to_hashable
from irslab.analysis.scores import get_metric_key
from irslab.errors import IrslabError
from irslab.results.manifest import MANIFEST, Manifest, find_runs
from irslab.storage.directory import Directory, Location


@dataclass(frozen=True)
class Results:
    """Runs, each counted once. The tables share the column `run`. `repeats` were left out."""

    records: Sequence[Run]
    repeats: Sequence[Run] = ()

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row a run, with a column for each dotted setting."""
        return pd.DataFrame(
            {"run": index, "method": run.name, "folder": str(run.folder)}
            | {"finished": bool(run.draws), "study": run.study.name if run.study else None}
            | {"solver" if key == "method" else key: value for key, value in run.settings.items()}
            for index, run in enumerate(self.records)
        )

    @cached_property
    def draws(self) -> pd.DataFrame:
        """A row a test draw. `score` is the metric that ranks its scenario's methods."""
        return self._stack([run.draws for run in self.records])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row a training iteration."""
        return self._stack([run.curve for run in self.records])

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.records if run.draws]

    def where(self, settings: Mapping[str, Any]) -> Results:
        """The runs with these settings, and those that lack them, as a solver lacks a learner's."""
        keys, values = resolve(self.records, list(settings)), map(to_hashable, settings.values())
        expected = dict(zip(keys, values, strict=True))
        return Results(
            [
                run
                for run in self.records
                if all(run.settings.get(key, value) == value for key, value in expected.items())
            ]
        )

    def split_by_score(self) -> list[Results]:
        """Return the runs in groups whose scores are the same quantity, as one table needs."""
        groups = partition(self.records, lambda run: get_metric_key("score", run))
        return [Results(runs) for runs in groups.values()]

    def _stack(self, tables: list[Columns]) -> pd.DataFrame:
        frames = {index: pd.DataFrame(table) for index, table in enumerate(tables) if table}
        if not frames:
            return pd.DataFrame(columns=["run", "method", "seed"])
        rows = pd.concat(frames, names=["run"]).reset_index("run").reset_index(drop=True)
        labels = self.runs.filter(["run", "method", "seed", "protocol", "allocation", "learning"])
        return labels.merge(rows, on="run")


def load(*locations: Location) -> Results:
    """Every run in or below the given folders or URIs, finished or not."""
    return distinct(read_all(locations)[1])


def read_all(locations: Iterable[Location]) -> tuple[list[Study], list[Run]]:
    by_place: dict[str, tuple[Directory, Manifest]] = {}
    for location in locations:
        if not (found := find_runs(Directory(location))):
            raise IrslabError(f"{location} holds no runs: there is no {MANIFEST} in or below it")
        by_place |= {str(folder): (folder, manifest) for folder, manifest in found}
    manifests = by_place.values()
    studies = {
        folder.path: Study(folder, manifest)
        for folder, manifest in manifests
        if manifest.kind == "study"
    }
    runs = [
        read_run(folder, manifest, studies.get(posixpath.dirname(posixpath.dirname(folder.path))))
        for folder, manifest in manifests
        if manifest.kind != "study"
    ]
    return list(studies.values()), identified(runs)


def distinct(runs: Sequence[Run]) -> Results:
    """Leaves out each run that says nothing beyond another: a copy, or a second evaluation."""
    kept: dict[tuple[Any, ...], list[Run]] = defaultdict(list)
    repeats = set()
    for run in sorted(runs, key=_extent, reverse=True):
        peers = kept[run.name, run.scenario_id, run.seeds]
        if (original := next((peer for peer in peers if _repeats(run, peer)), None)) is None:
            peers.append(run)
            continue
        repeats.add(run)
        # A second evaluation supplies the column `constant_score` if the run lacks it.
        if "constant_score" in run.draws and len(run.draw_ids) == len(original.draw_ids):
            original.draws.setdefault("constant_score", run.draws["constant_score"])
    return Results(
        [run for run in runs if run not in repeats], [run for run in runs if run in repeats]
    )


def _extent(run: Run) -> tuple[int, int]:
    return len(run.draws.get("draw", ())), len(run.curve.get("steps", ()))


def _repeats(run: Run, original: Run) -> bool:
    agrees = (
        original.method.get(key, value) == value or value == UNKNOWN
        for key, value in run.method.items()
    )
    return (
        all(agrees)
        and _starts(run.draws.get("score", []), original.draws.get("score", []))
        and _starts(run.curve.get("reward", []), original.curve.get("reward", []))
    )


def _starts(part: Any, whole: Any) -> bool:
    return len(part) <= len(whole) and np.allclose(part, whole[: len(part)], equal_nan=True)
