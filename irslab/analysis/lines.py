"""The lines of a figure: which cells each joins, its label and its style."""

from collections.abc import Sequence
from dataclasses import dataclass

from irslab.analysis.grouping import Cell, partition
from irslab.analysis.labels import describe, method_label
from irslab.analysis.learned import learning_note
from irslab.analysis.styles import Style, line_styles

MAX_LINES = 24


@dataclass(frozen=True)
class Line:
    label: str
    style: Style
    cells: list[Cell]


def lines_of(found: Sequence[Cell], along: str | None = None) -> tuple[list[Line], str]:
    """A line for each method and group, joining cells `along` a setting; a note if too many."""

    def identity(cell: Cell) -> tuple[str, str]:
        group = describe({key: value for key, value in cell.group.items() if key != along})
        return cell.name, ", ".join(filter(None, [cell.variant, group]))

    members = partition(found, identity)
    names = list(dict.fromkeys(name for name, _ in members))
    shown = sorted(list(members)[:MAX_LINES], key=lambda line: names.index(line[0]))
    # What holds for every learner is said once.
    protocols = {
        cell.first.settings["protocol"]
        for cell in found
        if cell.first.is_learned and "protocol" in cell.first.settings
    }
    is_per_channel = any(cell.first.is_per_channel for cell in found)
    common = protocols.pop() if len(protocols) == 1 and len(members) > 3 and is_per_channel else ""
    has_mixed_seed_counts = (
        len({cell.has_one_training_seed for cell in found if cell.first.is_learned}) > 1
    )
    lines = []
    for (name, setting), style in zip(shown, line_styles(shown), strict=True):
        cells = members[name, setting]
        runs = [run for cell in cells for run in cell.runs]
        is_marked = (runs[0].is_per_channel and not common) or runs[0].knows_more
        notes = [
            runs[0].settings["protocol"] if is_marked else "",
            learning_note(runs),
            _describe_seed_count(cells) if has_mixed_seed_counts else "",
            "other test draws" * any(cell.has_other_draws for cell in cells),
        ]
        label = method_label(name) + any(notes) * f" ({'; '.join(filter(None, notes))})"
        lines.append(Line(f"{label}, {setting}" if setting else label, style, cells))
    remarks = [f"first {MAX_LINES} of {len(members)} shown"] if members.keys() - shown else []
    remarks += [f"learners: {common}"] if common else []
    if any(along in cell.first.mixed_settings for cell in found):
        remarks.append("policies trained once, on all points")
    return lines, "; ".join(remarks)


def _describe_seed_count(cells: Sequence[Cell]) -> str:
    has_one_seed = [cell.has_one_training_seed for cell in cells]
    if all(has_one_seed):
        return "one seed"
    return "one seed at some points" if any(has_one_seed) else ""


def legend_of(lines: Sequence[Line]) -> list[tuple[str, Style]]:
    return [(line.label, line.style) for line in lines]
