"""What a report holds: a section for each study or scenario, and its figures and tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from irslab.analysis import curves, episode, figures, statistics
from irslab.analysis.grouping import (
    covering,
    differing,
    partition,
    scenario_differences,
    select,
    separating,
    split,
)
from irslab.analysis.labels import RATE, describe, metric_label, setting_label, to_lower_first
from irslab.analysis.loading import Results, distinct
from irslab.analysis.runs import OUTDATED, SYSTEM, Run, Study, draw_ids, is_incidental, is_scenario
from irslab.analysis.scores import get_metric_key
from irslab.config.figure import Figure as FigureSettings
from irslab.errors import IrslabError
from irslab.results.manifest import EPISODE, LAYOUT


@dataclass(frozen=True)
class Plot:
    """A figure, or a GIF, yet to be drawn. `suffix` follows the section's name in its file name."""

    suffix: str
    caption: str
    draw: Callable[[], Figure | bytes]


@dataclass(frozen=True)
class Section:
    """`by` tells all scenarios of the section apart. `results` has the study's own runs, and
    those from elsewhere that met the same draws.
    """

    title: str
    results: Results
    by: list[str]
    study: Study | None = None

    @property
    def is_search(self) -> bool:
        return self.study is not None and self.study.is_search

    @property
    def labels(self) -> dict[str, str]:
        """The words that the study's own file gives to methods, settings and measures."""
        return (self.study and self.study.manifest.settings.get("labels")) or {}

    def _without_other_studies(self) -> Results:
        return Results([run for run in self.results.records if run.study in (self.study, None)])

    def tables(self) -> dict[str, pd.DataFrame]:
        found = {
            "summary": statistics.summary(self.results, self.by),
            "paired": statistics.paired(self.results, by=self.by),
            "gains": statistics.gains(self.results, self.by),
            "details": statistics.details(self.results, self.by),
        }
        if self.is_search:
            found["trials"] = curves.trials(self._without_other_studies())
        return {name: table for name, table in found.items() if not table.empty}

    def plots(self) -> Iterator[Plot]:
        stored = self.study.manifest.settings.get("figures") if self.study else None
        for index, settings in enumerate(map(FigureSettings.parse, stored or ()), start=1):
            yield from self._stored_plot(settings, f"-{index}" if len(stored or ()) > 1 else "")
        yield from self._default_plots()
        for run in [run for run in self.results.finished if run.folder.has(LAYOUT)][:1]:
            yield Plot("-cell", "The cell", partial(figures.cell_map, run))
            if run.folder.has(EPISODE):
                yield Plot("-animation", "The cell in time", partial(episode.animation, run))

    def _has_curve(self, column: str) -> bool:
        return any(curves.has_logged(run, column) for run in self.results.records)

    def _groups(self, wanted: Sequence[str], x: Sequence[str] = ()) -> list[str]:
        """The settings to draw lines for: those `wanted`, and any others that were swept."""
        runs = self.results.records
        wanted = [key for key in wanted if any(key in run.settings for run in runs)]
        given = [*wanted, *x]
        return [*wanted, *_refining(runs, self.by, given)]

    def _stored_plot(self, settings: FigureSettings, suffix: str) -> Iterator[Plot]:
        """The figure, once there is something to draw in it."""
        results, title, x = self._without_other_studies(), settings.title, settings.x
        by = self._groups(settings.group, [x] if x and settings.kind == "sweep" else [])
        if settings.kind == "curve" and self._has_curve(settings.y[0]):
            draw = partial(figures.learning, results, settings.y, by, log_x=settings.log_x)
        elif settings.kind == "cdf" and results.finished:
            draw = partial(figures.cdf, results, by)
        elif settings.kind == "sweep" and results.finished:
            if x is None:
                raise IrslabError(f"{self.title}: a figure of kind sweep needs x")
            if not any(x in run.settings for run in results.records):
                return
            draw = partial(figures.sweep, results, x, by, log_x=settings.log_x)
        else:
            return
        yield Plot(suffix, title or self.title, partial(draw, title=title))

    def _default_plots(self) -> Iterator[Plot]:
        results = self.results
        if self.is_search and curves.trial_runs(own := self._without_other_studies()):
            yield Plot("-trials", "Trials as they trained", partial(figures.search_progress, own))
            yield Plot("-settings", "Searched settings", partial(figures.search_settings, own))
        for x in self.by if results.finished else ():
            draw = partial(figures.sweep, results, x, self._groups([], [x]))
            yield Plot(f"-{x.rpartition('.')[2]}", f"Score against: {setting_label(x)}", draw)
        if results.records:
            yield from self._middle_scenario()._scenario_plots()

    def _middle_scenario(self) -> Section:
        """One scenario of a sweep, for figures that would otherwise be a tangle of lines."""
        runs = self.results.finished or self.results.records
        keys = separating(runs, scenario_differences(runs))
        scenarios = split(runs, keys)
        middle = scenarios[len(scenarios) // 2][0]
        results = Results(
            [run for run in self.results.records if run.scenario_id == middle.scenario_id]
        )
        by = separating(results.records, self.by)
        return Section(describe(select(middle, keys)), results, by, self.study)

    def _scenario_plots(self) -> Iterator[Plot]:
        wanted: list[tuple[str, str, Callable[..., Figure]]] = []
        if self._has_curve("validation_score") and not self.is_search:
            wanted.append(("-learning", "Learning curves", figures.learning))
        if any(
            curves.has_logged(run, "reward") and not curves.has_logged(run, "validation_score")
            for run in self.results.records
        ):
            wanted.append(("-reward", "Training rewards", partial(figures.learning, y="reward")))
        if self.results.finished:
            wanted.append(("-methods", "Mean score of each method", figures.comparison))
            wanted.append(("-cdf", "Distribution of the score over test draws", figures.cdf))
        if any(run.folder.has(EPISODE) for run in self.results.finished):
            wanted.append(("-episode", "One episode over time", episode.over_time))
        if len(statistics.scored_cells(self.results, self.by)) > 1:
            wanted.append(("-time", "Score against decision time", figures.quality_against_time))
        for suffix, caption, draw in wanted:
            yield Plot(suffix, caption, partial(draw, self.results, by=self.by, title=self.title))


def sections(studies: Sequence[Study], runs: Sequence[Run], by: Sequence[str]) -> list[Section]:
    """A section a study, which finished runs from elsewhere join if they met its draws. Other runs
    get one a scenario, except where they differ only in `by`. Each section has one score.
    """
    members = partition(runs, lambda run: run.study)
    all_sections, shown = [], set[Run]()
    for study in studies:
        own = members.get(study, [])
        is_special = study.is_search or study.manifest.settings.get("figures")
        if own and shown.issuperset(own) and not is_special:
            continue
        swept = [] if study.is_search else differing([[run.point for run in own]])
        keys = [key for key in swept if not is_incidental(key) and key != "method"]
        joined = [*own, *_guests(own, [run for run in runs if run.study is not study])]
        all_sections += _split_by_score(study.name, joined, [*keys, *by], study)
        shown.update(joined)
    loose = [run for run in members.get(None, []) if run not in shown]
    for system in split(loose, [SYSTEM]):
        keys = covering(system, by)[len(by) :]
        for own in split(system, keys):
            all_sections += _split_by_score(describe(select(own[0], [SYSTEM, *keys])), own, by)
    return all_sections


def _guests(own: Sequence[Run], others: Sequence[Run]) -> list[Run]:
    """The `others` in those of the scenarios of `own` in which one of them met the same draws."""
    hosts, guests = partition(own, lambda run: run.scenario_id), []
    for scenario, alike in partition(others, lambda run: run.scenario_id).items():
        if scenario in hosts and np.isin(draw_ids(alike), draw_ids(hosts[scenario])).any():
            guests += [run for run in alike if run.draws or run.study is None]
    return guests


def _split_by_score(
    title: str, runs: list[Run], by: Sequence[str], study: Study | None = None
) -> list[Section]:
    """Return a section for each score among `runs`, and separate ones for outdated results."""
    ordered_runs = [run for group in split(runs, [OUTDATED, *by]) for run in group]
    groups = partition(ordered_runs, lambda run: (get_metric_key("score", run), run.is_outdated))
    has_several_scores = len({score_key for score_key, _ in groups}) > 1
    varying_keys = [key for key in by if len(split(runs, [key])) > 1 and len(groups) > 1]
    score_sections = []
    for group in groups.values():
        constant_keys = [key for key in varying_keys if len(split(group, [key])) == 1]
        score_name = metric_label("score", group).removesuffix(f" ({RATE})")
        parts = [
            title,
            to_lower_first(score_name) * has_several_scores,
            describe(select(group[0], constant_keys)),
            OUTDATED * group[0].is_outdated,
        ]
        score_sections.append(_build_section(", ".join(filter(None, parts)), group, by, study))
    return score_sections or [_build_section(title, runs, by, study)]


def _build_section(title: str, runs: list[Run], by: Sequence[str], study: Study | None) -> Section:
    results = distinct(runs)
    keys = _refining(results.records, sorted(by, key=lambda key: not is_scenario(key)), [])
    return Section(title, results, covering(results.records, keys), study)


def _refining(runs: Sequence[Run], keys: Sequence[str], given: Sequence[str]) -> list[str]:
    """The `keys` that vary, for some one method, when `given` and the earlier keys do not."""
    chosen: list[str] = []
    for key in keys:
        within = [] if is_scenario(key) else ["name"]
        chosen += separating(runs, [key], [*within, *given, *chosen])
    return chosen
