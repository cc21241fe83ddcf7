"""Files in an object store. Each is one upload, which appears whole, and there are no folders."""

import hashlib
import io
import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import IO

import pyarrow as pa
from pyarrow import fs

from irslab import uris
from irslab.errors import IrslabError
from irslab.storage.faults import is_lasting, retrying
from irslab.storage.lease import confirm_leases, leased

GCS_OPTIONS = {"retry_limit_seconds": "5"}  # its client's default is 15 minutes for each request
DEFAULT_OPTIONS = {
    "s3": {"allow_delayed_open": "true"},  # or pyarrow makes three requests of the smallest file
    "gs": GCS_OPTIONS,
    "gcs": GCS_OPTIONS,
}


class ObjectStore:
    """An empty object counts as no file, so that a user with no right to delete can remove one."""

    def __init__(self, filesystem: fs.FileSystem, uri: str, path: str) -> None:
        self.filesystem, self.path = filesystem, path.rstrip("/")
        self.base, _, self.query = uri.partition("?")

    def shown(self, path: str) -> str:
        uri = uris.join(self.base, posixpath.relpath(path, self.path))
        return f"{uri}?{self.query}" if self.query else uri

    def has(self, path: str) -> bool:
        """By listing, since a store may answer 'forbidden' when asked for a missing object."""
        return path in self.files(posixpath.dirname(path), recursive=False)

    def files(self, folder: str, recursive: bool) -> dict[str, int]:
        selector = fs.FileSelector(folder, recursive=recursive, allow_not_found=True)
        listed = self.filesystem.get_file_info(selector)
        return {info.path: info.mtime_ns for info in listed if info.is_file and info.size}

    def open(self, path: str) -> IO[bytes]:
        """Download one version of the object, or raise a transient error if it was overwritten.

        pyarrow asks for the size and then for that many bytes, with no condition on the version.
        """
        with self.filesystem.open_input_file(path) as stream:
            version, content = _get_version(stream), stream.read()
        # On S3, the ETag of most objects is their MD5, which saves the second request.
        if hashlib.md5(content, usedforsecurity=False).hexdigest().encode() not in version[1]:
            with self.filesystem.open_input_file(path) as stream:
                if _get_version(stream) != version or len(content) != version[0]:
                    raise OSError("it was overwritten during the download")
        return io.BytesIO(content)

    @contextmanager
    def writing(self, path: str) -> Iterator[IO[bytes]]:
        """The content waits on disk, from where a failed upload can be made again."""
        with tempfile.TemporaryDirectory(prefix="irslab-") as scratch:
            spool = Path(scratch, "upload")
            with spool.open("wb") as stream:
                yield stream
            with pa.memory_map(str(spool)) as mapped:
                self._upload(path, mapped.read_buffer())

    def _upload(self, path: str, content: pa.Buffer | bytes) -> None:
        def attempt() -> None:
            confirm_leases(path)
            self.put(path, content)

        retrying(attempt, f"write {self.shown(path)}")

    def put(self, path: str, content: pa.Buffer | bytes) -> None:
        # In one call: closing a stream would also publish half of its content.
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(content)

    def move(self, path: str, target: str) -> None:
        """By reading and writing, since S3 copies nothing above 5 GiB in one request."""
        stream = retrying(lambda: self.open(path), f"read {self.shown(path)}")
        self._upload(target, stream.read())
        self.remove(path)

    def remove(self, path: str) -> None:
        def attempt() -> None:
            confirm_leases(path)
            self.delete(path)

        retrying(attempt, f"remove {self.shown(path)}")

    def delete(self, path: str) -> None:
        """Make one attempt to delete the object, or to empty it if deleting is forbidden."""
        try:
            if self.has(path):
                self.filesystem.delete_file(path)
        except FileNotFoundError:
            pass
        except OSError as error:
            if not is_lasting(error):
                raise
            self.put(path, b"")

    def locked(
        self, folder: str, names: Iterable[str], wait_s: float
    ) -> AbstractContextManager[None]:
        return leased(self, folder, wait_s)


def _get_version(stream: pa.NativeFile) -> tuple[int, bytes]:
    """Return the object's size and its ETag, which is empty if the store reports none."""
    metadata = {key.lower(): value for key, value in stream.metadata().items()}
    return stream.size(), metadata.get("etag", b"")


@cache
def open_uri(uri: str) -> tuple[ObjectStore | None, str]:
    """The URI's store, or None if that is the disk, and the path in it."""
    base, _, query = uri.partition("?")
    options = DEFAULT_OPTIONS.get(base.partition("://")[0], {})
    defaults = [f"{key}={value}" for key, value in options.items() if f"{key}=" not in query]
    query = "&".join(filter(None, [query, *defaults]))
    try:
        filesystem, path = fs.FileSystem.from_uri(f"{base}?{query}" if query else base)
    except (pa.ArrowException, OSError) as error:
        raise IrslabError(f"{uri}: {error}") from None
    is_disk = isinstance(filesystem, fs.LocalFileSystem)
    return None if is_disk else ObjectStore(filesystem, uri, path), path
