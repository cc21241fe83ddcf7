"""Which output directories and files a command may write, apart from matching settings."""

import json
import posixpath
import re

from irslab.errors import IrslabError, TransientError
from irslab.results.manifest import MANIFEST, read_manifest
from irslab.storage.directory import NEXT, Directory, Location

RUNS = "runs"  # the subdirectory of a study that contains its runs
TRIAL_PATTERN = re.compile(r"trial-(\d{4,})")
SWEEP_RUN_PATTERN = re.compile(r".*-[0-9a-f]{10}")

REPORT_MARKER = ".irslab-report"
REPORT_PAGE, REPORT_TITLE = "report.html", b"<title>irslab report</title>"


def reject_managed_directory(directory: Directory) -> None:
    """Raise if `directory` is one that a study or a replacement of a run writes."""
    parent, name = posixpath.split(directory.path)
    is_run_name = TRIAL_PATTERN.fullmatch(name) or SWEEP_RUN_PATTERN.fullmatch(name)
    if name == NEXT:
        owner = directory.parent
    elif is_run_name and posixpath.basename(parent) == RUNS and _is_study(directory.parent.parent):
        owner = directory.parent.parent
    else:
        return
    raise IrslabError(f"{directory} belongs to {owner}; choose another output directory")


def _is_study(directory: Directory) -> bool:
    try:
        return directory.has(MANIFEST) and read_manifest(directory).kind == "study"
    except TransientError:
        raise
    except IrslabError:  # another tool's file, or a prefix that the user may not read
        return False


def claim_report_directory(location: Location) -> Directory:
    """Return a report's output directory, with the files that are not a report's protected.

    The first report in a directory records the names of the files that it found there.
    """
    directory = Directory(location)
    names = sorted(directory.files())
    if REPORT_MARKER in names:
        try:
            foreign_names = list(json.loads(directory.read(REPORT_MARKER))["foreign_files"])
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise IrslabError(f"{directory.file(REPORT_MARKER)} is damaged: {error!r}") from None
    else:
        has_report = REPORT_PAGE in names and REPORT_TITLE in directory.read(REPORT_PAGE)
        foreign_names = [] if has_report else names
    if REPORT_MARKER not in names or not set(foreign_names) <= set(names):
        foreign_names = [name for name in foreign_names if name in names]
        directory.write(REPORT_MARKER, json.dumps({"foreign_files": foreign_names}).encode())
    return directory.with_protected_files(foreign_names)
