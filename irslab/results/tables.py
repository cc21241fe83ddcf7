"""Parquet tables and `.npz` archives, written a chunk at a time so that memory stays flat."""

import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from irslab.errors import IrslabError
from irslab.results.manifest import FORMAT_VERSION, check_version
from irslab.storage.directory import Directory

VERSION_KEY = b"irslab_format_version"
NOTES_KEY = b"irslab_notes"
CHECKSUM_KEY = b"irslab_checksum"

Columns = Mapping[str, Any]


class Checksum:
    """Of a table's column names and numbers. Parquet's own cover its pages, not its headers."""

    def __init__(self) -> None:
        self.sums: dict[str, int] = {}

    def add(self, table: pa.Table) -> Checksum:
        for name, column in zip(table.column_names, table.columns, strict=True):
            is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            values = column if is_number else pc.is_valid(column)
            self.sums[name] = zlib.crc32(values.to_numpy().tobytes(), self.sums.get(name, 0))
        return self

    def text(self) -> bytes:
        return b"%08x" % zlib.crc32(repr(self.sums).encode())


@contextmanager
def table_writer(
    folder: Directory, name: str, notes: Mapping[str, float] | None = None
) -> Iterator[Callable[[Columns], None]]:
    """Yields a function that appends rows, given as columns. The `notes`, as they are at the end,
    are numbers that belong to the whole table.
    """
    with folder.writing(name) as stream, ExitStack() as stack:
        writer, checksum = None, Checksum()

        def append(columns: Columns) -> None:
            nonlocal writer
            table = pa.table(dict(columns), metadata={VERSION_KEY: str(FORMAT_VERSION)})
            writer = writer or stack.enter_context(
                pq.ParquetWriter(stream, table.schema, write_page_checksum=True)
            )
            writer.write_table(table)
            checksum.add(table)

        yield append
        if writer is not None:
            writer.add_key_value_metadata({CHECKSUM_KEY: checksum.text()})
            writer.add_key_value_metadata({NOTES_KEY: json.dumps(notes or {})})


def write_table(folder: Directory, name: str, columns: Columns) -> None:
    with table_writer(folder, name) as append:
        append(columns)


def write_rows(folder: Directory, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
    keys = dict.fromkeys(key for row in rows for key in row)
    write_table(folder, name, {key: [row.get(key) for row in rows] for key in keys})


def read_table(folder: Directory, name: str) -> pa.Table:
    return read_with_notes(folder, name)[0]


def read_with_notes(folder: Directory, name: str) -> tuple[pa.Table, dict[str, float]]:
    content = pa.BufferReader(folder.read(name))
    try:
        file = pq.ParquetFile(content, page_checksum_verification=True)
        table = file.read(use_threads=False)
        stored = (file.metadata.metadata or {}).get(CHECKSUM_KEY)
        if stored is not None and stored != Checksum().add(table).text():
            raise ValueError("its checksum does not match")
        notes = json.loads((file.metadata.metadata or {}).get(NOTES_KEY, "{}"))
        found = (table.schema.metadata or {}).get(VERSION_KEY, b"none").decode()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise IrslabError(f"{folder.file(name)} is damaged: {error}") from None
    check_version(found, folder.file(name))
    return table, notes


@contextmanager
def archive_writer(
    folder: Directory, name: str
) -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """Yields a function that extends each array of an `.npz` file along its first axis."""
    with ExitStack() as stack:
        spools: dict[str, IO[bytes]] = {}
        headers: dict[str, dict[str, Any]] = {}

        def append(arrays: Mapping[str, np.ndarray]) -> None:
            for key, array in arrays.items():
                if key not in spools:
                    spools[key] = stack.enter_context(tempfile.TemporaryFile())
                    headers[key] = np.lib.format.header_data_from_array_1_0(array[:0])
                spools[key].write(array.tobytes())
                rows, *rest = headers[key]["shape"]
                headers[key]["shape"] = (rows + len(array), *rest)

        yield append
        with folder.writing(name) as stream, zipfile.ZipFile(stream, "w") as archive:
            archive.comment = VERSION_KEY + f"={FORMAT_VERSION}".encode()
            for key, spool in spools.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, headers[key])
                    spool.seek(0)
                    shutil.copyfileobj(spool, member)
