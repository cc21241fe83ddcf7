"""Named arrays in `.npz`, `.npy` and `.mat` files. Shapes come from headers. No code is run."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import h5py
import numpy as np
import scipy.io

from irslab.errors import IrslabError
from irslab.results.manifest import FORMAT_VERSION, check_version
from irslab.results.tables import VERSION_KEY, archive_writer
from irslab.storage.directory import Directory

SUFFIXES = (".npy", ".npz", ".mat")
MAT_TEXT_BYTES, MAT_HEADER_BYTES = 116, 128
MAT_FIRST_BYTES = 4096  # of a variable: they hold its name, class and shape
HDF5_MAT = 2  # the major version in the header of a v7.3 file
MAX_MAT_ARRAY_BYTES = 2**31 - 1
OCTAVE_CLASSES = {
    "matrix": "double",
    "scalar": "double",
    "complex": "double",
    "float": "single",
    "bool": "logical",
}


class Variable(NamedTuple):
    """An array that has not been read yet. `kind` is its NumPy type or MATLAB class."""

    shape: tuple[int, ...]
    kind: str
    load: Callable[[], np.ndarray]

    @property
    def is_numeric(self) -> bool:
        return re.fullmatch(r"single|double|(u?int|float|complex)\d+", self.kind) is not None

    @property
    def is_single(self) -> bool:
        return self.kind in ("single", "float16", "float32", "complex64")


@contextmanager
def open_arrays(folder: Directory, name: str) -> Iterator[dict[str, Variable]]:
    """The file's variables, which can be loaded until the block ends. That of an `.npy` file has
    the file's stem as its name.
    """
    suffix = _suffix(name, SUFFIXES)
    with folder.open(name) as stream:
        with _reading(f"is damaged, or is no {suffix} file"):
            if suffix == ".npy":
                variables = {Path(name).stem: _npy_variable(lambda: nullcontext(stream))}
            else:
                variables = _list_npz(stream) if suffix == ".npz" else _list_mat(stream)
        yield {
            name: variable._replace(load=_reading(f"cannot read {name}")(variable.load))
            for name, variable in variables.items()
        }


def write_arrays(folder: Directory, file: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes the file whole or not at all."""
    if _suffix(file, (".npz", ".mat")) == ".npz":
        with archive_writer(folder, file) as append:
            append(arrays)
        return
    for name, array in arrays.items():
        if array.nbytes > MAX_MAT_ARRAY_BYTES:
            raise IrslabError(f"{name} is above the 2 GiB that a .mat array can hold; use .npz")
    with folder.writing(file) as stream:
        scipy.io.savemat(stream, dict(arrays))
        stream.seek(0)
        text = b"MATLAB 5.0 MAT-file, %s=%d" % (VERSION_KEY, FORMAT_VERSION)
        stream.write(text.ljust(MAT_TEXT_BYTES))


def _suffix(name: str, allowed: tuple[str, ...]) -> str:
    if (suffix := Path(name).suffix.lower()) not in allowed:
        raise IrslabError(f"the name must end in {' or '.join(allowed)}")
    return suffix


@contextmanager
def _reading(problem: str) -> Iterator[None]:
    """The three libraries meet a damaged file with errors of almost any class."""
    try:
        yield
    except IrslabError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise IrslabError(f"{problem} ({' '.join(cause.split()):.100})") from error


def _check_stamp(text: bytes) -> None:
    """Only files that irslab wrote carry a version."""
    if stamp := re.search(VERSION_KEY + rb"=(\d+)", text):
        check_version(stamp[1].decode(), "the file")


def _list_npz(stream: IO[bytes]) -> dict[str, Variable]:
    archive = zipfile.ZipFile(stream)
    _check_stamp(archive.comment)
    members = (member for member in archive.namelist() if member.endswith(".npy"))
    return {
        member.removesuffix(".npy"): _npy_variable(partial(archive.open, member))
        for member in members
    }


def _npy_variable(opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> Variable:
    def load() -> np.ndarray:
        with opened() as content:
            content.seek(0)
            return np.lib.format.read_array(content, allow_pickle=False)

    with opened() as content:
        if np.lib.format.read_magic(content) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(content)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(content)
    return Variable(shape, dtype.name, load)


def _list_mat(stream: IO[bytes]) -> dict[str, Variable]:
    text = stream.read(MAT_TEXT_BYTES)
    if text.startswith((b"# Created by Octave", b"Octave-1-")):
        raise IrslabError("is in Octave's own format; write it with 'save -v7'")
    if text.startswith(b"\x89HDF") or scipy.io.matlab.matfile_version(stream)[0] == HDF5_MAT:
        return {name: _hdf5_variable(node) for name, node in h5py.File(stream).items()}
    _check_stamp(text)

    def load(name: str) -> np.ndarray:
        return scipy.io.loadmat(stream, variable_names=[name])[name]

    is_level_4 = scipy.io.matlab.matfile_version(stream)[0] == 0
    listed = scipy.io.whosmat(stream) if is_level_4 else list(_mat_headers(stream))
    return {name: Variable(shape, kind, partial(load, name)) for name, shape, kind in listed}


def _mat_headers(stream: IO[bytes]) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """`whosmat`, a variable at a time: it fails on a `string`, a `table` or any other object."""
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    header = stream.read(start := MAT_HEADER_BYTES)
    while start < size:
        stream.seek(start)
        first = stream.read(MAT_FIRST_BYTES)
        length = 8 + int.from_bytes(first[4:8], "little" if header.endswith(b"IM") else "big")
        if (start := start + length) > size:
            raise EOFError("it ends inside a variable")
        with suppress(TypeError):
            listed = scipy.io.whosmat(io.BytesIO(header + first[:length]))
            yield from (each for each in listed if not each[0].startswith("__"))


def _hdf5_variable(node: h5py.Dataset | h5py.Group) -> Variable:
    """MATLAB and Octave store the axes in reverse, and a complex number as two fields."""
    is_empty = "MATLAB_empty" in node.attrs or "OCTAVE_EMPTY_MATRIX" in node.attrs
    if "OCTAVE_NEW_FORMAT" in node.attrs:
        words = node["type"][()].decode().split()
        kind = "struct" if "struct" in words else OCTAVE_CLASSES.get(words[0], words[0])
        node = node["value"]
    else:
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"plain HDF5")).decode()

    def load() -> np.ndarray:
        values = node[...]
        return (values["real"] + 1j * values["imag"] if values.dtype.names else values).T

    if isinstance(node, h5py.Group):
        return Variable((), "sparse" if "MATLAB_sparse" in node.attrs else kind, load)
    return Variable((0, 0) if is_empty else node.shape[::-1], kind, load)
