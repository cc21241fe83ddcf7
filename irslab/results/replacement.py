"""Replacing what a folder holds without losing it: finished results, and files that users edit."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from irslab.results.manifest import DRAWS, RUN_FILES
from irslab.storage.directory import NEXT, Directory
from irslab.storage.disk import partial_name

SEAL = b"# irslab writes this file again only while it is unedited: %s\n"


@contextmanager
def replacing(folder: Directory) -> Iterator[Directory]:
    """Yields the folder in which to make a run for `folder`, which the caller holds.

    That is `folder` itself, unless it has a finished run. Then it is a subfolder, whose files move
    up once its own `draws.parquet` is there. Unfinished work waits in it to be resumed.
    """
    settle(folder)
    try:
        yield folder / NEXT if folder.has(DRAWS) else folder
    finally:
        settle(folder)


def settle(folder: Directory) -> None:
    """Moves a finished replacement into place. A move that was cut short is completed."""
    waiting = folder / NEXT
    if waiting.has(DRAWS):
        for name in filter(waiting.files().__contains__, RUN_FILES):
            waiting.move(name, folder)
    if waiting.is_local and Path(waiting.path).exists():
        for name in RUN_FILES:
            waiting.remove(partial_name(name))
        with suppress(OSError):  # it holds unfinished work
            Path(waiting.path).rmdir()


def write_for_editing(folder: Directory, name: str, text: bytes) -> str | None:
    """Writes a YAML file that the user may change. If one with changes is there, it stays, and
    the text goes beside it. Returns a line that says so, in that case.
    """
    target, number = name, 1
    while folder.has(target) and not _is_unedited(folder.read(target), text):
        number += 1
        target = f"{Path(name).stem}-{number}{Path(name).suffix}"
    folder.write(target, _sealed(text))
    return None if target == name else f"Kept your {name}; the present settings are in {target}"


def _sealed(text: bytes) -> bytes:
    return SEAL % hashlib.sha256(text).hexdigest()[:8].encode() + text


def _is_unedited(stored: bytes, text: bytes) -> bool:
    return stored in (text, _sealed(stored.partition(b"\n")[2]))
