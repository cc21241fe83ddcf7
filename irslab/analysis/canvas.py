"""The frame of every figure: IEEE column width, embedded fonts, and the legend underneath."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from irslab.analysis.runs import Run
from irslab.analysis.styles import Style
from irslab.storage.directory import Directory, Location

COLUMN_WIDTH_IN = 3.5
AXIS_WIDTH_PT = 205
Y_LABEL_WIDTH_PT, Y_LABEL_CHARACTERS = 130, 30  # a wider label is wrapped at this length
PANEL_HEIGHT_IN = 2.3
TEXT_LINE_IN = 0.135
LINE_CHARACTERS = 64

RC: Any = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 8,
    "mathtext.fontset": "stix",
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # IEEE refuses Type 3 fonts
    "savefig.dpi": 300,
}


def plain(text: str, width: int = LINE_CHARACTERS, max_lines: int | None = 3) -> str:
    """`text` on up to `max_lines` lines, safe from being read as mathematics."""
    lines = textwrap.wrap(
        " ".join(text.split()),
        width,
        max_lines=max_lines,
        placeholder=" ...",
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace("$", r"\$")


def panels(count: int = 1, height_in: float = PANEL_HEIGHT_IN) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(COLUMN_WIDTH_IN, count * height_in), layout="constrained")
    return figure, list(figure.subplots(count, squeeze=False)[:, 0])


def finish(
    figure: Figure,
    runs: Iterable[Run],
    title: str = "",
    legend: Sequence[tuple[str, Style]] = (),
    notes: Iterable[str] = (),
) -> Figure:
    """Adds the title, the notes with the runs' budget, and the legend, and makes room for them."""
    budgets = sorted({f"{label} budget" for run in runs if (label := run.budget_label)})
    note_width = 48 if figure.axes[0].get_title("left") else 70
    note = plain("; ".join(filter(None, [*budgets, *notes])), note_width, max_lines=None)
    title = plain(title)
    lines = len(note.splitlines()) + len(title.splitlines())
    if title:
        figure.suptitle(title, fontsize=RC["font.size"])
    if note:
        figure.axes[0].set_title(note, loc="right", fontsize=6.5, color="0.3", pad=3)
    if legend:
        labels = [plain(label) for label, _ in legend]
        columns = min(4, 76 // (max(map(len, labels)) + 11)) or 1
        handles = [Line2D([], [], **style) for _, style in legend]
        box = figure.legend(handles, ["-"] * len(labels), loc="outside lower center", ncols=columns)
        # Set afterwards: matplotlib may drop an entry whose label starts with an underscore.
        for text, label in zip(box.get_texts(), labels, strict=True):
            text.set_text(label)
        lines += math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + lines * TEXT_LINE_IN)
    for axes in figure.axes:
        if max(map(text_width_pt, axes.get_ylabel().split("\n"))) > Y_LABEL_WIDTH_PT:
            axes.set_ylabel(textwrap.fill(axes.get_ylabel(), Y_LABEL_CHARACTERS))
        if _is_crowded(axes):
            labels = [each.get_text().replace("\n", " ") for each in axes.get_xticklabels()]
            limits = axes.get_xlim()
            axes.set_xticks(axes.get_xticks(), labels, rotation=90)
            axes.set_xlim(limits)
            figure.set_figheight(figure.get_figheight() + 3 * TEXT_LINE_IN)
    return figure


def _is_crowded(axes: Axes) -> bool:
    """Whether the labels of the x axis would touch, judging by the widest."""
    low, high = sorted(axes.get_xlim())
    labels = [each for each in axes.get_xticklabels() if low <= each.get_position()[0] <= high]
    lines = [line for each in labels for line in each.get_text().splitlines() if "$" not in line]
    return len(labels) * (max(map(text_width_pt, lines), default=0) + 2) > AXIS_WIDTH_PT


@cache
def text_width_pt(text: str) -> float:
    """In the figures' font, which has the widths of Times, at 8 points."""
    font = FontProperties(family=RC["font.family"], size=RC["font.size"])
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


@rc_context(RC)
def figure_files(figure: Figure, stem: str) -> dict[str, bytes]:
    """The contents of `stem.png` and `stem.pdf`."""
    files = {}
    for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        content = io.BytesIO()
        figure.savefig(content, format=suffix, metadata=metadata)
        figure.set_layout_engine("none")  # laid out once, the same in both files
        files[f"{stem}.{suffix}"] = content.getvalue()
    return files


def save_figure(figure: Figure, out: Location, stem: str) -> list[str]:
    """Writes `stem.png` and `stem.pdf` in the folder `out`, and returns their paths."""
    return Directory(out).write_all(figure_files(figure, stem))
