"""The arrays that a channel location offers by name: those of one file, or of a folder of files."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path, PurePath

from irslab.errors import IrslabError
from irslab.results.array_files import SUFFIXES, Variable, open_arrays
from irslab.storage.directory import Directory, file_at


class Workspace(Mapping[str, Variable]):
    """A file offers its variables, and a folder the one array of each file, by the file's stem.

    'FILE' and 'FILE/VARIABLE' also name the arrays of any file in that folder, or beside that file.
    A file is opened when it is first needed, and stays open until the `stack` closes.
    """

    def __init__(self, location: str | Path, stack: ExitStack) -> None:
        self.folder, self.main = place_of(location)
        self.stack, self.opened = stack, dict[str, dict[str, Variable]]()
        if self.main is not None:
            self._variables(self.main)
        elif not self.files:
            raise IrslabError(f"is no {', '.join(SUFFIXES)} file, nor a folder that holds one")

    @cached_property
    def files(self) -> list[str]:
        return sorted(array_files(self.folder))

    def __iter__(self) -> Iterator[str]:
        if self.main is not None:
            return iter(self._variables(self.main))
        return iter(dict.fromkeys(PurePath(file).stem for file in self.files))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, reference: str) -> Variable:
        if self.main is not None and reference in self._variables(self.main):
            return self._variables(self.main)[reference]
        file, _, name = reference.partition("/")
        if not is_array_file(file):
            found = (
                [] if self.main else [each for each in self.files if PurePath(each).stem == file]
            )
            if len(found) > 1:
                raise IrslabError(
                    f"{' and '.join(found)} could both be meant; name one in 'arrays'"
                )
            file = next(iter(found), "")
        if file not in (self.files if file else ()):
            raise KeyError(reference)
        try:
            return _picked(self._variables(file), name, file)
        except IrslabError as error:
            raise type(error)(f"{file}: {error}") from error.__cause__

    def _variables(self, file: str) -> dict[str, Variable]:
        if file not in self.opened:
            self.opened[file] = self.stack.enter_context(open_arrays(self.folder, file))
        return self.opened[file]


def _picked(variables: dict[str, Variable], name: str, file: str) -> Variable:
    """The variable `name`; with none, the one called as the file is, or the file's only array."""
    arrays = [key for key, each in variables.items() if each.is_numeric]
    name = name or (arrays[0] if len(arrays) == 1 else PurePath(file).stem)
    if name not in variables:
        listed = ", ".join(variables) or "nothing"
        raise IrslabError(f"it holds {listed:.200}; name one in 'arrays', as {file}/VARIABLE")
    return variables[name]


def is_array_file(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def array_files(folder: Directory) -> dict[str, int]:
    """Their names, and when they last changed."""
    return {name: at for name, at in folder.files().items() if is_array_file(name)}


def place_of(location: str | Path) -> tuple[Directory, str | None]:
    """The folder, and the file in it if `location` is one."""
    folder, name = file_at(location)
    path = Path(folder.file(name))  # a store is not asked: its user may have no rights above here
    is_file = path.is_file() if folder.is_local and path.exists() else is_array_file(name)
    return (folder, name) if is_file else (Directory(location), None)
