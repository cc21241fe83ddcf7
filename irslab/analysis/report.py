"""One self-contained HTML page, with each of its figures and tables also in a file of its own."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import pandas as pd

from irslab.analysis.canvas import figure_files
from irslab.analysis.grouping import By, partition, resolve
from irslab.analysis.labels import get_sort_key, labelled, metric_label, value_text
from irslab.analysis.learned import CONSTANT
from irslab.analysis.loading import read_all
from irslab.analysis.runs import Run
from irslab.analysis.sections import Section, sections
from irslab.analysis.sheets import by_value, sheet
from irslab.analysis.tables import save_table
from irslab.config.base import suggestion
from irslab.errors import IrslabError
from irslab.results.ownership import claim_report_directory
from irslab.storage.directory import Directory, Location

PAGE = "report.html"

# Runs outside any study may span hundreds of scenarios. Beyond this many, they get tables only.
MAX_ILLUSTRATED_SCENARIOS = 4


@dataclass(frozen=True)
class Report:
    """The paths written, and each section's summary table, by its title."""

    page: str
    figures: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    summaries: dict[str, pd.DataFrame] = field(default_factory=dict)


def write_report(
    locations: Location | Iterable[Location],
    out: Location,
    by: By = (),
    labels: Mapping[str, str] | None = None,
) -> Report:
    """Reports on every run in or below `locations`, finished or not, into the folder `out`.

    `labels` has the words for any methods, settings and measures, ahead of a study's own.
    """
    studies, runs = read_all([locations] if isinstance(locations, Location) else locations)
    _check_labels(labels or {}, runs)
    found = sections(studies, runs, resolve(runs, by))
    folder = claim_report_directory(out)
    report = Report(folder.file(PAGE))
    titles = _unique([section.title for section in found], " ({})")
    stems = _unique([_safe(section.title) for section in found], "_{}")
    parts, study_section_count = [], sum(section.study is not None for section in found)
    for rank, (section, title, stem) in enumerate(zip(found, titles, stems, strict=True)):
        illustrated = rank < study_section_count + MAX_ILLUSTRATED_SCENARIOS
        with labelled({**section.labels, **(labels or {})}):
            parts.append(_write_section(section, title, stem, folder, report, illustrated))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    versions = _values(run.versions for run in runs)
    page = templates.get_template("report.html.jinja").render(sections=parts, versions=versions)
    folder.write(PAGE, page.encode())
    return report


def _check_labels(labels: Mapping[str, str], runs: Sequence[Run]) -> None:
    known = {CONSTANT, *(name for run in runs for name in (run.name, *run.draws, *run.settings))}
    for name in labels:
        if not any(f".{each}".endswith(f".{name}") for each in known):
            ends = sorted({each.rpartition(".")[2] for each in known})
            advice = suggestion(name, ends).partition("; choose")[0]
            raise IrslabError(f"labels: {name!r} is no method, setting or measure here{advice}")


def _write_section(
    section: Section, title: str, stem: str, folder: Directory, report: Report, illustrated: bool
) -> dict[str, Any]:
    """Writes a section's files, lists them in `report`, and returns what the page shows of it."""
    images = []
    for plot in section.plots() if illustrated else ():
        name = stem + plot.suffix
        if isinstance(drawn := plot.draw(), bytes):
            kind, file, files = "gif", f"{name}.gif", {f"{name}.gif": drawn}
        else:
            kind, file, files = "png", f"{name}.pdf", figure_files(drawn, name)
        report.figures.extend(folder.write_all(files))
        content = base64.b64encode(files[f"{name}.{kind}"]).decode()
        images.append({"file": file, "caption": plot.caption, "kind": kind, "content": content})
    tables = {}
    for kind, table in section.tables().items():
        report.tables.extend(save_table(table, folder, f"{stem}-{kind}"))
        pivot = by_value(table) if kind == "summary" else None
        tables[kind] = [*filter(None, [pivot]), sheet(table)]
        if kind == "summary":
            report.summaries[title] = table
    runs = section.results.records
    return {
        "title": title,
        "stem": stem,
        "score": metric_label("score", runs),
        "less_is_better": any(run.sign < 0 for run in runs),
        "is_outdated": any(run.is_outdated for run in runs),
        "runs": len(runs),
        "unfinished": []
        if section.is_search
        else [_progress(run) for run in runs if not run.draws],
        "repeats": [str(run.folder) for run in section.results.repeats],
        "illustrated": illustrated,
        "images": images,
        "tables": tables,
        "scenario": _values(run.scenario for run in runs),
        "methods": {
            name: _values(
                {key: value for key, value in run.settings.items() if key not in run.scenario}
                for run in own
            )
            for name, own in partition(runs, lambda run: run.name).items()
        },
    }


def _progress(run: Run) -> str:
    steps = f"{run.curve['steps'][-1]:,} steps" if run.curve else "no results yet"
    return f"{run.name}, {steps}: {run.folder}"


def _values(mappings: Iterable[dict[str, Any]]) -> dict[str, str]:
    """Each key with all the values that it takes."""
    pairs = dict.fromkeys(pair for mapping in mappings for pair in mapping.items())
    return {
        key: ", ".join(map(value_text, sorted((value for _, value in own), key=get_sort_key)))
        for key, own in partition(pairs, lambda pair: pair[0]).items()
    }


def _safe(name: str) -> str:
    """A file name that suits every file system and LaTeX's `includegraphics`."""
    return re.sub(r"[^A-Za-z0-9-]+", "-", name)[:80].strip("-") or "study"


def _unique(names: Sequence[str], pattern: str) -> list[str]:
    """`names`, numbered from the second use on. Some file systems ignore case."""
    uses: Counter[str] = Counter()
    unique = []
    for name in names:
        uses[name.lower()] += 1
        unique.append(name + (pattern.format(uses[name.lower()]) if uses[name.lower()] > 1 else ""))
    return unique
