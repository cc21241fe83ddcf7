"""Files on a local or shared disk. Each is written to a temporary name, synced and renamed."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from irslab.errors import IrslabError, TransientError
from irslab.storage.faults import explained


def partial_name(name: str) -> str:
    return f".{name}.part"


class Disk:
    def shown(self, path: str) -> str:
        return path

    def has(self, path: str) -> bool:
        return Path(path).is_file()

    def files(self, folder: str, recursive: bool) -> dict[str, int]:
        found = {}
        for parent, _, names in os.walk(folder, onerror=_unless_missing, followlinks=True):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):  # a running command renames its files
                    found[path.as_posix()] = path.stat().st_mtime_ns
            if not recursive:
                break
        return found

    def open(self, path: str) -> IO[bytes]:
        return Path(path).open("rb")

    @contextmanager
    def writing(self, path: str) -> Iterator[IO[bytes]]:
        partial = Path(path).with_name(partial_name(Path(path).name))
        try:
            _create_directory(partial.parent)
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            self.move(str(partial), path)
        except IrslabError:
            raise
        except OSError as error:
            raise explained(error, f"write {path}") from error
        finally:
            with suppress(OSError):
                partial.unlink()

    def move(self, path: str, target: str) -> None:
        Path(path).replace(target)
        for directory in dict.fromkeys([Path(target).parent, Path(path).parent]):
            _sync_directory(directory)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            Path(path).unlink()
            _sync_directory(Path(path).parent)

    @contextmanager
    def locked(self, folder: str, names: Iterable[str], wait_s: float) -> Iterator[None]:
        """The operating system releases the lock of a process that dies."""
        _create_directory(Path(folder))
        lock = FileLock(Path(folder, ".lock"))
        try:
            lock.acquire(timeout=wait_s)
        except Timeout:
            raise TransientError(f"{folder} is in use by another irslab command") from None
        try:
            for name in names:
                Path(folder, partial_name(name)).unlink(missing_ok=True)
            yield
        finally:
            lock.release()


def _create_directory(directory: Path) -> None:
    """Create `directory` and its parents, and sync the entry of each new one."""
    missing = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    for path in missing:
        _sync_directory(path.parent)


def _sync_directory(directory: Path) -> None:
    """Make the directory's entries durable, where the platform and the file system can."""
    with suppress(PermissionError):  # Windows cannot open a directory
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)


def _unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
