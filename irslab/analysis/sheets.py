"""Tables as a reader wants them: words and units in the headers, and an interval in its cell."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irslab.analysis.annotations import ONE_SEED_INTERVAL, OTHER_DRAWS
from irslab.analysis.coordinates import find_varying_coordinate
from irslab.analysis.grouping import partition
from irslab.analysis.labels import (
    METRICS,
    describe,
    get_metric_name,
    method_label,
    own_label,
    setting_label,
    to_lower_first,
    value_text,
)
from irslab.analysis.runs import OUTDATED
from irslab.analysis.scores import UNBOUNDED
from irslab.results.manifest import KNOWS_MORE

# The columns that say how a method was got, each with the phrase for its value.
TRAITS = {
    "protocol": "{}",
    "learning": "{}",
    "allocation": "allocation by the {}",
    "irs_action": "IRS action {}",
    "trained_on": "trained on {}",
    "note": "{}",
    "draws_note": "{}",
}
ANNOTATIONS = ("interval", "weighted", OUTDATED)
PLAIN_TRAITS = (None, "solver", "policy", "IRS action none")
# Columns in the unit of the score.
SCORES = {
    "difference": "Difference",
    "gain": "Gain over the constant",
    "iqm": "Interquartile mean",
    "constant": "Best constant action",
    "untrained": "Before training",
    "best_validation": "Best validation score",
}
OTHERS = {
    "share": "Share (%)",
    "seconds": "Time (s)",
    "draws": "Test draws",
    "constant_outage": "CU outage of the constant",
    "reference_outage": "CU outage of the reference",
}
UNDOTTED_SETTINGS = ("channels", "test_seed")
PIVOTED = ("score", "difference", "gain", *METRICS)
# In a table by value, the columns that get a row under each method, with that row's label.
SUBROWS = {
    "outage": "\N{EN SPACE}CU outage",
    "constant": "\N{EN SPACE}constant action",
    "constant_outage": "\N{EN SPACE}\N{EN SPACE}CU outage",
}
ONE_SEED_MARK = "\N{DAGGER}"
ONE_SEED_NOTE = (
    "One training seed: the interval is over test draws alone, and cannot show which method "
    "is better."
)


class Entry(NamedTuple):
    text: str
    is_best: bool = False


class Sheet(NamedTuple):
    """The first `num_keys` columns say what a row is. `title` spans the others."""

    header: list[str]
    rows: list[list[Entry]]
    num_keys: int
    notes: list[str]
    title: str = ""

    def blocks(self, most: int) -> list[Sheet]:
        """The sheet in parts of `most` columns at most, each with the keys."""
        keys, room = self.num_keys, max(1, most - self.num_keys)
        parts = (slice(first, first + room) for first in range(keys, len(self.header), room))
        return [
            self._replace(
                header=self.header[:keys] + self.header[part],
                rows=[row[:keys] + row[part] for row in self.rows],
            )
            for part in parts
        ]


def sheet(table: pd.DataFrame) -> Sheet:
    """A table of `irslab.analysis`, with a row for each of its rows."""
    keys = [key for key in table if key in ("method", "trial") or _is_setting(key)]
    keys = [key for key in keys if "trial" not in table or key == "trial"]
    skipped = {*keys, *TRAITS, *ANNOTATIONS, "low", "high", "share_low", "share_high"}
    columns = [key for key in table if key not in skipped and table[key].notna().any()]
    entries = [[Entry(_key_text(key, each)) for each in table[key]] for key in keys]
    entries += [_column(table, key) for key in columns]
    header = [_heading(table, key) for key in (*keys, *columns)]
    return Sheet(header, list(map(list, zip(*entries, strict=True))), len(keys), _notes(table))


def by_value(table: pd.DataFrame) -> Sheet | None:
    """The table's first measure, with a row for each method and a column for each value of the
    setting that has most. None if it has no such setting.
    """
    settings = list(filter(_is_setting, table))
    if "low" not in table or "method" not in table or not settings:
        return None
    if (measure := _estimated(table)) not in PIVOTED:
        return None
    across = max(settings, key=lambda key: table[key].astype(str).nunique())
    keys = [*(key for key in settings if key != across), "method"]
    texts = {key: [_key_text(key, each) for each in table[key]] for key in (*keys, across)}
    for key in keys[:-1]:  # as `N = 8`, which is narrower than a heading
        texts[key] = [text and describe({key: text}) for text in texts[key]]
    across_label = setting_label(across)
    if coordinate := find_varying_coordinate(across, table[across].dropna()):
        across_label = coordinate.label
        texts[across] = [_key_text(across, coordinate.by_value.get(v)) for v in table[across]]
    values = [text for text in dict.fromkeys(texts[across]) if text]
    subrow_keys = SUBROWS if measure == "score" else ["outage"]
    columns = {key: _column(table, key) for key in (measure, *subrow_keys) if key in table}
    rows = []
    for names, own in partition(
        range(len(table)), lambda n: tuple(texts[k][n] for k in keys)
    ).items():
        place = {texts[across][n]: n for n in own}
        for key, entries in columns.items():
            # A method that lacks the setting has one result, which holds for all its values.
            found = (place.get(value, place.get("")) for value in values)
            cells = [Entry("") if n is None else entries[n] for n in found]
            shown = names if key == measure else (*[""] * len(names[1:]), SUBROWS[key])
            rows += [[*map(Entry, shown), *cells]] * any(cell.text for cell in cells)
    header = [*[""] * len(keys[1:]), "Method", *values]
    title = f"{_heading(table, measure)} by {to_lower_first(across_label)}"
    references = [
        f"Reference: {name}."
        for name in map(method_label, table.get("reference", pd.Series()).unique())
    ]
    return Sheet(header, rows, len(keys), [*references, *_notes(table)], title)


def _is_setting(column: str) -> bool:
    return "." in column or column in UNDOTTED_SETTINGS


def _estimated(table: pd.DataFrame) -> str | None:
    """The column whose interval is `low` to `high`."""
    return table.columns[table.columns.get_loc("low") - 1] if "low" in table else None


def _heading(table: pd.DataFrame, key: str) -> str:
    score = table.attrs.get("score", "Score")
    if _is_setting(key):
        return setting_label(key)
    if key in SCORES:
        weighting = ", weighted" if table.attrs.get("is_weighted") else ""
        is_against_solver = key == "difference" and "reference" not in table
        name = "Minus the best solver" if is_against_solver else SCORES[key]
        return name + weighting + "".join(re.findall(r" \([^()]*\)$", score))
    if key == "score":
        return score
    if key == "outage" and ("lost_share" in table or table.attrs.get("sign", 1) < 0):
        return own_label(key) or "CU outage"
    has_weights = "weighted" in table and key in ", ".join(table["weighted"].dropna()).split(", ")
    words = OTHERS.get(key) or get_metric_name(key, has_weights).replace("_", " ")
    return words[:1].upper() + words[1:]


def _key_text(key: str, value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if key in ("method", "reference"):
        return method_label(value)
    return f"{value:.4g}" if isinstance(value, float) else " ".join(value_text(value).split())


def _column(table: pd.DataFrame, key: str) -> list[Entry]:
    """Return a column's entries, with any intervals. Only the score is ranked."""
    column = table[key]
    if _is_setting(key) or column.dtype.kind != "f":
        return [Entry(_key_text(key, each)) for each in column]
    prefix = "" if key == _estimated(table) else f"{key}_"
    scale = 100 if key == "share" else 1
    intervals = np.full((len(table), 3), np.nan)
    intervals[:, 0] = scale * column.to_numpy()
    if f"{prefix}low" in table:
        for index, end in enumerate(("low", "high"), start=1):
            intervals[:, index] = scale * table[prefix + end].to_numpy()
    minimum, maximum = scale * np.array(table.attrs.get("ranges", {}).get(key, UNBOUNDED))
    has_score_scale = key in SCORES and key != "gain" and "score" in table
    decimals = _decimals(table["score"].to_numpy() if has_score_scale else intervals[:, 0])
    best_rows, has_one_seed = _best_rows(table) if key == "score" else (), _mark_one_seed(table)
    entries = []
    for row, (value, low, high) in enumerate(intervals):
        text, error = f"{value:.{decimals}f}", max(high - value, value - low)
        if not np.isfinite(value):
            text = ""
        elif np.isfinite(error):
            if minimum <= value - error and value + error <= maximum:
                text += f" \N{PLUS-MINUS SIGN} {error:.{decimals}f}"
            else:
                text += f" [{low:.{decimals}f}, {high:.{decimals}f}]"
            text += ONE_SEED_MARK if has_one_seed[row] else ""
        entries.append(Entry(text, row in best_rows))
    return entries


def _mark_one_seed(table: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows that rest on one training seed."""
    return _mark_equal(table, "interval", ONE_SEED_INTERVAL)


def _mark_equal(table: pd.DataFrame, column: str, value: str) -> np.ndarray:
    return (table[column] == value).to_numpy() if column in table else np.zeros(len(table), bool)


def _decimals(values: np.ndarray) -> int:
    """Three digits of the largest value, and at least one decimal."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    return int(np.clip(2 - np.floor(np.log10(largest)), 1, 8))


def _best_rows(table: pd.DataFrame) -> Sequence[int]:
    """Return the best row of each comparison in which no learner has only one training seed.

    A method that knows more than the others, or that was scored on other draws, is not ranked.
    """
    if "sign" not in table.attrs:
        return ()
    columns = [
        key for key in table if key.startswith("scenario.") or key in (*UNDOTTED_SETTINGS, OUTDATED)
    ]
    comparison_keys = [tuple(map(str, row)) for row in table[columns].to_numpy(object)]
    merit, has_one_seed = table.attrs["sign"] * table["score"].to_numpy(), _mark_one_seed(table)
    is_unranked = _mark_equal(table, "protocol", KNOWS_MORE) | _mark_equal(
        table, "draws_note", OTHER_DRAWS
    )
    comparisons = partition(np.flatnonzero(~is_unranked).tolist(), comparison_keys.__getitem__)
    return [
        row
        for rows in comparisons.values()
        if len(rows) > 1 and not has_one_seed[rows].any()
        for row in rows
        if merit[row] == merit[rows].max()
    ]


def _notes(table: pd.DataFrame) -> list[str]:
    has_marks = {"interval", "low"} <= set(table) and np.isfinite(
        table["low"].to_numpy()[_mark_one_seed(table)]
    ).any()
    return [*_describe_methods(table), *[ONE_SEED_MARK + ONE_SEED_NOTE] * bool(has_marks)]


def _describe_methods(table: pd.DataFrame) -> list[str]:
    """Return a sentence for each kind of method that is no plain solver."""
    if "method" not in table:
        return (
            [
                f"{name}: {note}."
                for name, note in table.filter(["trial", "note"]).dropna().to_numpy()
            ]
            if "note" in table
            else []
        )
    said: dict[str, list[str]] = {}
    for name, rows in table.groupby("method", sort=False):
        if "note" in rows and rows["note"].nunique(dropna=False) > 1:
            rows = rows.assign(note="some runs never beat their start")
        phrases = (
            TRAITS[key].format(each)
            for key in TRAITS
            if key in table
            for each in rows[key].dropna().unique()
        )
        if text := "; ".join(each for each in phrases if each not in PLAIN_TRAITS):
            said.setdefault(text, []).append(method_label(name))
    return [f"{', '.join(names)}: {text}." for text, names in said.items()]
