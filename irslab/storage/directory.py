"""A folder on disk or behind a pyarrow URI, whose files appear whole or not at all."""

import copy
import posixpath
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from irslab import uris
from irslab.errors import IrslabError, reject_secrets
from irslab.storage.disk import Disk
from irslab.storage.faults import retrying
from irslab.storage.lease import confirm_leases
from irslab.storage.objects import ObjectStore, open_uri

NEXT = ".irslab-next"  # the subfolder in which a replacement for finished results is made


class Directory:
    """As text it is its path or its URI. `path` is its path within its `store`."""

    store: Disk | ObjectStore
    path: str
    protected_paths: frozenset[str] = frozenset()

    def __init__(self, location: Location) -> None:
        if isinstance(location, Directory):
            vars(self).update(vars(location))
            return
        reject_secrets(location, "location")
        store, path = open_uri(str(location)) if uris.is_uri(location) else (None, location)
        if store is None:
            self.store, self.path = Disk(), Path(path).expanduser().resolve().as_posix()
        else:
            self.store, self.path = store, str(path).rstrip("/")

    def __str__(self) -> str:
        return self.store.shown(self.path)

    def __repr__(self) -> str:
        return f"Folder({str(self)!r})"

    def __truediv__(self, name: str) -> Directory:
        return self._at(self._key(name))

    @property
    def parent(self) -> Directory:
        return self._at(posixpath.dirname(self.path))

    def _at(self, path: str) -> Directory:
        other = copy.copy(self)
        other.path = posixpath.normpath(path)
        return other

    def _key(self, name: str) -> str:
        return posixpath.join(self.path, name)

    @property
    def is_local(self) -> bool:
        return isinstance(self.store, Disk)

    def file(self, name: str) -> str:
        """The file's path or URI."""
        return self.store.shown(self._key(name))

    def has(self, name: str) -> bool:
        return retrying(lambda: self.store.has(self._key(name)), f"read {self.file(name)}")

    def files(self, recursive: bool = False) -> dict[str, int]:
        """The files' paths from here, each with the time of its last change, in nanoseconds."""
        found = retrying(lambda: self.store.files(self.path, recursive), f"list {self}")
        return {posixpath.relpath(path, self.path): at for path, at in found.items()}

    def find(self, name: str) -> list[Directory]:
        """This folder and those below it that hold a file called `name`, in order of path."""
        places = map(posixpath.split, self.files(recursive=True))
        parents = sorted(parent for parent, found in places if found == name)
        return [self / parent for parent in parents if posixpath.basename(parent) != NEXT]

    def open(self, name: str) -> IO[bytes]:
        """A stream that can seek, for a file of which only parts are wanted."""
        return retrying(lambda: self.store.open(self._key(name)), f"read {self.file(name)}")

    def read(self, name: str) -> bytes:
        def read_all() -> bytes:
            with self.store.open(self._key(name)) as stream:
                return stream.read()

        return retrying(read_all, f"read {self.file(name)}")

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """A stream that replaces the file `name` once the block has ended without an error."""
        if self._key(name) in self.protected_paths and self.has(name):
            raise IrslabError(
                f"{self.file(name)} exists and was not written by irslab; move it, or choose "
                "another output directory"
            )
        return self.store.writing(self._key(name))

    def with_protected_files(self, names: Iterable[str]) -> Directory:
        """Return this directory with `writing` refusing to overwrite the files `names`."""
        directory = copy.copy(self)
        directory.protected_paths = frozenset(map(self._key, names))
        return directory

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as stream:
            stream.write(content)

    def write_all(self, contents: Mapping[str, bytes]) -> list[str]:
        """Writes each file, and returns their paths."""
        for name, content in contents.items():
            self.write(name, content)
        return list(map(self.file, contents))

    def move(self, name: str, into: Directory) -> None:
        self.store.move(self._key(name), into._key(name))

    def remove(self, name: str) -> None:
        self.store.remove(self._key(name))

    def locked(self, names: Iterable[str], wait_s: float = 0) -> AbstractContextManager[None]:
        """Holds the folder for this process, and clears what a killed writer of `names` left.

        Raises if another process still holds it after `wait_s`. One that has died does not count.
        """
        return self.store.locked(self.path, names, wait_s)

    def confirm_lock(self) -> None:
        """Raise if this process has lost its lease on this directory or on one above it."""
        retrying(lambda: confirm_leases(self._key("")), f"write {self}")


Location = Directory | str | Path


def file_at(location: str | Path) -> tuple[Directory, str]:
    """The folder and the name of the file at a path or a URI."""
    reject_secrets(location, "location")
    folder, name = uris.split(location)
    return Directory(folder), name
