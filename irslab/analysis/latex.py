"""LaTeX tables that fit a column of an IEEE paper. They need the booktabs package alone."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from irslab.analysis.canvas import COLUMN_WIDTH_IN, text_width_pt
from irslab.analysis.sheets import Sheet, by_value, sheet

WIDTH_PT = 72 * COLUMN_WIDTH_IN
GAP_PT = 6  # between columns
KEYS_PT, HEADING_PT, TEXT_PT = 110, 44, 100  # the widths at which text is wrapped
SAFETY = 1.06  # for bold type, and a font that is not quite Times

ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these two would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{DAGGER}": r"$^\dagger$",
    "\N{EN SPACE}": r"\enspace{}",
    "\N{MINUS SIGN}": "$-$",
}

Column = list[tuple[list[str], bool]]
"""The header and then each entry, as its lines and whether it is bold."""


def to_latex(table: pd.DataFrame) -> str:
    """For the inside of a `table`. Columns that do not fit go on in another `tabular` below."""
    shown = by_value(table) or sheet(table)
    columns = [_column(shown, index) for index in range(len(shown.header))]
    keys, others = columns[: shown.num_keys], columns[shown.num_keys :]
    parts = [
        _render_tabular(keys, block) for block in _blocks(others, WIDTH_PT - sum(map(_width, keys)))
    ]
    title = [_escaped(shown.title)] if shown.title else []
    notes = [r"{\raggedright " + _escaped(" ".join(shown.notes)) + r"\par}"] if shown.notes else []
    body = "\n\\par\\smallskip\n".join([*title, *parts, *notes])
    style = rf"\footnotesize\centering\setlength{{\tabcolsep}}{{{GAP_PT / 2}pt}}"
    return "\n".join(["{" + style, body, r"\par}", ""])


def _column(shown: Sheet, index: int) -> Column:
    is_key = index < shown.num_keys
    limit = KEYS_PT / max(1, sum(map(bool, shown.header[: shown.num_keys]))) if is_key else TEXT_PT
    entries = (row[index] for row in shown.rows)
    body = [(_wrapped(_signed(entry.text), limit), entry.is_best) for entry in entries]
    return [
        (_wrapped(_signed(shown.header[index]), max(HEADING_PT, _width(body) - GAP_PT)), False),
        *body,
    ]


def _signed(text: str) -> str:
    return re.sub(r"(?:^|(?<=\[)|(?<=, ))-(?=\d)", "\N{MINUS SIGN}", text)


def _wrapped(text: str, limit_pt: float) -> list[str]:
    """A word that is too long for a line by itself is cut."""
    lines = [""]
    for word in text.split(" "):
        if lines[-1] and text_width_pt(f"{lines[-1]} {word}") > limit_pt:
            lines.append("")
        lines[-1] += " " * bool(lines[-1])
        is_long = text_width_pt(word) > max(limit_pt, HEADING_PT)
        for character in word if is_long else [word]:
            if is_long and text_width_pt(lines[-1] + character) > max(limit_pt, HEADING_PT):
                lines.append("")
            lines[-1] += character
    return lines


def _width(column: Column) -> float:
    lines = (line for entry, _ in column for line in entry)
    return SAFETY * max(map(text_width_pt, lines), default=0) + GAP_PT


def _blocks(columns: Sequence[Column], room_pt: float) -> Iterator[list[Column]]:
    block: list[Column] = []
    for column in columns:
        if block and sum(map(_width, [*block, column])) > room_pt + GAP_PT:
            yield block
            block = []
        block.append(column)
    yield block


def _render_tabular(keys: list[Column], others: list[Column]) -> str:
    """Cells are escaped beforehand: Styler's escaping omits < > | [ *, and would escape markup."""
    sides = "l" * len(keys) + "r" * len(others)
    header, *body = (
        [_cell(lines, is_bold, side) for (lines, is_bold), side in zip(row, sides, strict=True)]
        for row in zip(*keys, *others, strict=True)
    )
    styler = pd.DataFrame(body, columns=header).style.hide(axis="index")
    return styler.to_latex(column_format=f"@{{}}{sides}@{{}}", hrules=True).rstrip()


def _cell(lines: list[str], is_bold: bool, side: str) -> str:
    text = r" \\ ".join(map(_escaped, lines))
    if lines[1:]:
        text = rf"\begin{{tabular}}{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
    return rf"\textbf{{{text}}}" if is_bold else text


def _escaped(text: str) -> str:
    return text.translate(str.maketrans(ESCAPES))
