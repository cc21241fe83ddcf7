"""Render stored runs in every output format of a report."""

import html
import io
import re
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

from irslab.analysis.sections import Section
from irslab.cli.output import show_report


def render_report(directory, by=()):
    """Return the text of each table file by name, and that of the `terminal` and the `page`.

    Figures are skipped for speed.
    """
    output_directory = Path(directory) / "report"
    with patch.object(Section, "plots", return_value=()), redirect_stdout(io.StringIO()) as stdout:
        show_report([directory], output_directory, by)
    texts = {
        path.name: path.read_text() for path in output_directory.glob("[!.]*") if path.is_file()
    }
    texts["page"] = html.unescape(texts.pop("report.html"))
    for name in [name for name in texts if name.endswith(".tex")]:
        texts[name] = unwrap_latex_cells(texts[name])
    return texts | {"terminal": stdout.getvalue()}


def unwrap_latex_cells(latex):
    """Join the lines of each wrapped cell."""
    wrapped_cell = r"\\begin\{tabular\}\{@\{\}[lr]@\{\}\}(.*?)\\end\{tabular\}"
    return re.sub(wrapped_cell, lambda match: match[1].replace(r" \\ ", " "), latex)


def get_figure_text(figure):
    """Return the figure's notes, axis labels, tick labels and legend on one line."""
    texts = [text.get_text() for legend in figure.legends for text in legend.get_texts()]
    for axes in figure.axes:
        texts += [axes.get_title("right"), axes.get_xlabel(), axes.get_ylabel()]
        texts += [label.get_text() for label in axes.get_yticklabels()]
    return " ".join(" ".join(texts).split())
