"""Tables as text, LaTeX, Markdown and CSV. In each, a name stays the text that it is."""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from irslab.analysis.labels import value_text
from irslab.analysis.latex import to_latex
from irslab.storage.directory import Directory, Location


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with every entry a short string, to print."""
    return pd.DataFrame(_rows(table), columns=table.columns, dtype=object)


def to_markdown(table: pd.DataFrame) -> str:
    def line(entries: Iterable[str]) -> str:
        return f"| {' | '.join(entries)} |\n"

    # An underscore inside a word is not emphasis.
    markup = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
    header, *body = (
        line(markup.sub(r"\\\g<0>", entry) for entry in row)
        for row in [table.columns, *_rows(table)]
    )
    rule = line("---:" if numeric else "---" for numeric in numeric_columns(table))
    return "".join([header, rule, *body])


def to_csv(table: pd.DataFrame) -> str:
    """Numbers in full. Text that a spreadsheet would run as a formula gets a leading quote."""

    def defuse(entry: Any) -> Any:
        is_formula = isinstance(entry, str) and re.match(r"\s*[=+\-@]|[\t\r]", entry)
        return f"'{entry}" if is_formula else entry

    rows = [list(map(defuse, row)) for row in table.to_numpy(object)]
    return pd.DataFrame(rows, columns=table.columns, dtype=object).to_csv(index=False)


def save_table(table: pd.DataFrame, out: Location, stem: str) -> list[str]:
    """Writes `stem.tex`, `stem.csv` and `stem.md` in the folder `out`, and returns their paths."""
    writers = {f"{stem}.tex": to_latex, f"{stem}.csv": to_csv, f"{stem}.md": to_markdown}
    return Directory(out).write_all(
        {name: write(table).encode() for name, write in writers.items()}
    )


def numeric_columns(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [
        [_entry(column, value) for column, value in zip(table.columns, row, strict=True)]
        for row in table.to_numpy(object)
    ]


def _entry(column: str, value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and "." not in column:  # a measurement, not a dotted setting
        if column.startswith("share"):
            return f"{value:.1%}"
        return f"{value:.2f}" if abs(value) >= 1 else f"{value:#.3g}"
    return " ".join(value_text(value).split())
