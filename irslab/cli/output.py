"""Summary tables and report paths on standard output."""

from typing import TYPE_CHECKING

from irslab.cli.console import print_line

if TYPE_CHECKING:
    import pandas as pd

    from irslab.storage.directory import Location

HEADINGS = {
    "score": "mean",
    "low": "95% interval",
    "share": "of best solver",
    "difference": "minus best solver",
    "constant": "best constant action",
    "constant_outage": "its outage",
    "decision_ms": "ms a decision",
    "one_draw_ms": "ms alone",
}


def show_table(summary: pd.DataFrame) -> None:
    """Print a table of `irslab.analysis.summary` under its score's label, with its footnotes."""
    from irslab.analysis import as_text
    from irslab.analysis.annotations import ONE_SEED_INTERVAL
    from irslab.analysis.sheets import ONE_SEED_NOTE

    text = as_text(summary)
    footnotes = []
    if "interval" in text:
        is_marked = (text["interval"] == ONE_SEED_INTERVAL) & (text["low"] != "")
        text.loc[is_marked, "high"] += "*"
        footnotes += [f"* {ONE_SEED_NOTE}"] if is_marked.any() else []
    if "draws_note" in text:
        for note, rows in text[text["draws_note"] != ""].groupby("draws_note"):
            footnotes.append(f"{', '.join(rows['method'].unique())}: {note}.")
    text["low"] = (text["low"] + " to " + text["high"]).where(text["low"] != "", "")
    hidden_columns = ["high", "interval", "draws_note", "weighted", "outdated"]
    if len(text) == 1:  # a solver is then the best solver
        hidden_columns += ["share", "difference"]
    text = text.drop(columns=hidden_columns, errors="ignore")
    print_line(summary.attrs["score"] + (", less is better" if summary.attrs["sign"] < 0 else ""))
    print_line(text.loc[:, (text != "").any()].rename(columns=HEADINGS).to_string(index=False))
    for footnote in footnotes:
        print_line(footnote)


def show_summary(location: Location) -> None:
    """Of the run in this folder alone, whatever else lies below it."""
    from irslab.analysis import Results, summary
    from irslab.analysis.identity import identified
    from irslab.analysis.runs import read_run
    from irslab.results.manifest import read_manifest
    from irslab.storage.directory import Directory

    folder = Directory(location)
    results = Results(identified([read_run(folder, read_manifest(folder), None)]))
    print_line()
    show_table(summary(results))


def show_report(
    locations: list[Location],
    out: Location,
    by: tuple[str, ...] = (),
    labels: dict[str, str] | None = None,
) -> None:
    from irslab.analysis.report import write_report

    report = write_report(locations, out, by, labels)
    for title, table in report.summaries.items():
        print_line(f"\n{title}")
        show_table(table)
    print_line()
    for path in report.figures:
        if path.endswith((".png", ".gif")):
            print_line(f"Figure: {path}")
    print_line(f"Report: {report.page}")
