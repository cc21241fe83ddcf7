"""Which runs may be pooled: those of one method, with the same settings, in one scenario."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irslab.analysis.labels import ABSENT, describe, get_sort_key, metric_label, value_text
from irslab.analysis.runs import ALLOCATION, IRS_ACTION, IRS_STEPS, OUTDATED, POWER_ACTION, Run
from irslab.analysis.scores import get_metric_key
from irslab.config.base import suggestion
from irslab.errors import IrslabError

By = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Cell:
    """Runs that differ only in their seeds. `variant` tells namesakes apart.

    If `runs` are restricted to the draws of a comparison, `unrestricted_runs` are the originals.
    `has_other_draws` marks a cell that does not have the draws of the rest of its comparison.
    """

    group: dict[str, Any]
    name: str
    variant: str
    runs: list[Run]
    unrestricted_runs: list[Run] | None = None
    has_other_draws: bool = False

    @property
    def all_runs(self) -> list[Run]:
        return self.unrestricted_runs or self.runs

    @property
    def runs_by_seed(self) -> list[list[Run]]:
        return list(partition(self.runs, lambda run: run.seeds.method).values())

    @property
    def has_one_training_seed(self) -> bool:
        return self.first.is_learned and len(self.runs_by_seed) == 1

    def split_by_training_seed(self) -> list[Cell]:
        """Return a cell for each training seed, or none unless there are several."""
        if not self.first.is_learned or self.has_one_training_seed:
            return []
        return [replace(self, runs=runs) for runs in self.runs_by_seed]

    @property
    def first(self) -> Run:
        return self.runs[0]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.variant})" if self.variant else self.name

    @property
    def columns(self) -> dict[str, Any]:
        """What identifies this cell in a table."""
        shown = {
            key: value_text(value, key) if value is None else value
            for key, value in self.group.items()
        }
        present = {key: None if value is ABSENT else value for key, value in shown.items()}
        return present | {"method": self.label}


def pooled(cell: Cell, metric: str) -> np.ndarray:
    """All of a cell's values of `metric`; one NaN if it has none."""
    return np.concatenate([run.draws.get(metric, [np.nan]) for run in cell.runs])


def merit(cell: Cell, metric: str = "score") -> float:
    """The mean of `metric`; negated for a score of which less is better."""
    is_score = metric in ("score", "constant_score", cell.first.score_name)
    return (cell.first.sign if is_score else 1) * pooled(cell, metric).mean()


def partition[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return dict(parts)


def select(run: Run, keys: Iterable[str]) -> dict[str, Any]:
    return {key: run.settings.get(key, ABSENT) for key in keys}


def split(runs: Iterable[Run], keys: Sequence[str]) -> list[list[Run]]:
    """The runs that agree on `keys`, in order of those settings."""
    parts = partition(runs, lambda run: tuple(select(run, keys).items()))
    return [parts[point] for point in sorted(parts, key=_in_order)]


def _in_order(settings: Iterable[tuple[str, Any]]) -> list[Any]:
    return [get_sort_key(value, key) for key, value in settings]


def resolve(runs: Sequence[Run], by: By) -> list[str]:
    """Full dotted names for `by`, which may give just their ends, such as `num_cus`."""
    known = dict.fromkeys(key for run in runs for key in run.settings)
    resolved = []
    for name in [by] if isinstance(by, str) else by:
        matches = [key for key in known if key.endswith(f".{name}") and "trained." not in key]
        if name in known or not known:
            matches = [name]
        if not matches:
            raise IrslabError(f"no run has the setting {name!r}" + suggestion(name, known))
        if len(matches) > 1:
            raise IrslabError(f"{name!r} could be any of {', '.join(matches)}")
        resolved.append(matches[0])
    return list(dict.fromkeys(resolved))


def differing(parts: Iterable[Sequence[Mapping[str, Any]]]) -> list[str]:
    """The keys that take more than one value within any one part."""
    found: dict[str, None] = {}
    for part in parts:
        seen: dict[str, Any] = {}
        for settings in part:
            for key, value in settings.items():
                if seen.setdefault(key, value) != value:
                    found[key] = None
    return list(found)


def separating(runs: Sequence[Run], keys: Iterable[str], given: Sequence[str] = ()) -> list[str]:
    """`keys`, less those that tell no more runs apart than `given` and the earlier keys do."""
    chosen = list(given)
    count = len(split(runs, chosen))
    for key in keys:
        finer = len(split(runs, [*chosen, key]))
        if finer > count:
            chosen, count = [*chosen, key], finer
    return chosen[len(given) :]


def scenario_differences(runs: Sequence[Run], by: Sequence[str] = ()) -> list[str]:
    """The scenario settings that differ between runs which agree on `by`."""
    groups = split(runs, by)
    return differing(
        list({run.scenario_id: run.scenario for run in group}.values()) for group in groups
    )


def covering(runs: Sequence[Run], by: Sequence[str]) -> list[str]:
    """`by`, and enough further settings to tell all scenarios apart."""
    return [*by, *separating(runs, scenario_differences(runs, by), by)]


def cells(runs: Sequence[Run], by: Sequence[str] = ()) -> list[Cell]:
    """The runs pooled over seeds, in order of `by`, which must tell their scenarios apart."""
    if mixed := scenario_differences(runs, by):
        raise IrslabError(
            f"these runs cannot be pooled: their scenarios differ in {', '.join(mixed)}; "
            "group by what differs"
        )
    all_cells, action_keys = (
        [],
        differing([run.action for run in group] for group in split(runs, by)),
    )
    methods = partition(runs, lambda run: (run.name, run.is_outdated))
    for (name, is_outdated), namesakes in methods.items():
        varied = differing([run.method for run in group] for group in split(namesakes, by))
        keys = separating(namesakes, varied, by)
        for members in split(namesakes, [*by, *keys]):
            action = _select_action(members[0], namesakes, action_keys)
            variant = describe(
                action | select(members[0], keys) | {OUTDATED: is_outdated or ABSENT}
            )
            all_cells += _unmixed(Cell(select(members[0], by), name, variant, members))
    return sorted(all_cells, key=lambda cell: _in_order(cell.group.items()))


def _select_action(run: Run, namesakes: Sequence[Run], keys: Sequence[str]) -> dict[str, Any]:
    """Return the run's values of the action settings `keys`, unless its name states them.

    A setting without effect, as with no IRS, takes the value that its namesakes agree on, so that
    a method has one name throughout a sweep.
    """
    action = {}
    for key in filter(keys.__contains__, (IRS_ACTION, IRS_STEPS, ALLOCATION, POWER_ACTION)):
        sources = [run] if key in run.action else namesakes
        values = {source.action[key] for source in sources if key in source.action}
        if len(values) == 1 and describe({key: (value := values.pop())}) not in run.name:
            action[key] = value
    return action


def require_one_metric(runs: Sequence[Run], metric: str) -> None:
    """Raise an error unless `metric` is the same quantity in all `runs`."""
    groups = partition(runs, lambda run: get_metric_key(metric, run)).values()
    if len(groups) > 1:
        labels = "; ".join(metric_label(metric, group) for group in groups)
        raise IrslabError(
            f"{metric} is a different quantity in some of these runs ({labels}), and a table or "
            "figure has only one; select runs with `where` or `split_by_score`"
        )


def _unmixed(cell: Cell) -> list[Cell]:
    """Runs that agree in all settings and seeds, but not in results, are not the same method."""
    if len({run.seeds for run in cell.runs}) == len(cell.runs):
        return [cell]
    root = posixpath.commonpath([run.folder.path for run in cell.runs])
    places = [posixpath.relpath(run.folder.path, root) for run in cell.runs]
    return [
        Cell(cell.group, cell.name, f"{cell.variant} in {place}".strip(), [run])
        for run, place in zip(cell.runs, places, strict=True)
    ]
