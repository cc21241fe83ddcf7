"""A user's own function, named by import path. Nothing is imported until the function is used."""

import ast
import hashlib
import importlib
import inspect
import pkgutil
import re
import sys
import traceback
from annotationlib import Format
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from irslab.config.base import suggestion
from irslab.errors import IrslabError

RLLIB = "rllib:"  # starts the name of a stock algorithm, which is no import path

_hashed: dict[str, str] = {}  # each module's source hash when it was last asked for
_trusted_imports: ContextVar[Collection[str] | None] = ContextVar("trusted_imports", default=None)


def is_import_path(text: str) -> bool:
    return re.fullmatch(rf"(?!{RLLIB})[A-Za-z_][\w.]*:[A-Za-z_][\w.]*", text) is not None


def iterate_leaves(value: object) -> Iterator[object]:
    """Yield the values at any depth of nested mappings, lists and tuples."""
    if isinstance(value, Mapping | list | tuple):
        for child in value.values() if isinstance(value, Mapping) else value:
            yield from iterate_leaves(child)
    else:
        yield value


def import_paths(settings: object) -> list[str]:
    """All that occur as values, at any depth."""
    leaves = iterate_leaves(settings)
    return [leaf for leaf in leaves if isinstance(leaf, str) and is_import_path(leaf)]


def name_or_import_path(kind: str, names: Collection[str]) -> AfterValidator:
    def check(text: str) -> str:
        if text not in names and not is_import_path(text):
            raise ValueError(f"{text!r} is no {kind} or import path" + suggestion(text, names))
        return text

    return AfterValidator(check)


def _check(text: str) -> str:
    if not is_import_path(text):
        raise ValueError(f"write an import path as 'module:function', got {text!r}")
    return text


ImportPath = Annotated[str, AfterValidator(_check)]


def load_plugin(import_path: str) -> Callable[..., Any]:
    """The function at 'module:function', from an installed package or the current folder."""
    if (trust := _trusted_imports.get()) is not None:
        require_trust([import_path], trust, "it")
    _look_in_current_folder()
    try:
        with _trusted_imports.set(None):  # a trusted module may load plug-ins of its own
            function = pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError) as error:
        raise IrslabError(f"cannot import {import_path}: {error}") from error
    if not (callable(function) or hasattr(function, "act")):
        raise IrslabError(f"{import_path} is not a function or a class")
    return function


@contextmanager
def restrict_imports(trust: Collection[str]) -> Iterator[None]:
    """Within the block, `load_plugin` rejects any path that `trust` does not name.

    Stored settings are parsed inside it, so the check does not depend on where a path occurs.
    """
    with _trusted_imports.set(trust):
        yield


def is_imported(import_path: str) -> bool:
    """Return whether the path names an object that exists already, without running any code."""
    module_name, _, attributes = import_path.partition(":")
    target = sys.modules.get(module_name)
    for attribute in attributes.split("."):
        target = inspect.getattr_static(target, attribute, None) if target is not None else None
    return target is not None


def require_trust(paths: Iterable[str], trust: Collection[str], source: str) -> None:
    """Refuses stored import paths, unless the user has named them or their modules."""
    for path in paths:
        if not {path, module := path.partition(":")[0]} & set(trust):
            raise IrslabError(
                f"{source} would import {path}, and stored settings are never trusted with that; "
                f"if you know that code, say so with --trust {module}"
            )


def _look_in_current_folder() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Annotations may name types that only a type checker imports, so they need not resolve."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


@cache
def takes(function: Callable[..., Any], keyword: str) -> bool:
    return keyword in parameters_of(function)


@contextmanager
def wrap_plugin_errors(setting: str, import_path: str) -> Iterator[None]:
    """An error in a user's code becomes one line, with the last place in its module."""
    try:
        yield
    except IrslabError:
        raise
    except Exception as error:
        module = import_path.partition(":")[0]
        places = [
            f" at {frame.f_code.co_filename}, line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == module
        ]
        raise IrslabError(
            f"{setting}: {import_path} raised {type(error).__name__}{''.join(places[-1:])}: {error}"
        ) from error


def source_hashes(import_paths: Iterable[str | None]) -> dict[str, str]:
    """For each plug-in, a hash of its module and of the user's modules that it imports.

    Comments and layout do not count. Modules that were edited since the last call are forgotten,
    so that the code which then runs is the code that was hashed.
    """
    _look_in_current_folder()
    importlib.invalidate_caches()
    hashes = {}
    for import_path in filter(None, import_paths):
        module = import_path.partition(":")[0]
        with wrap_plugin_errors("plug-in", import_path):
            sources = _own_sources(module)
        digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
        if _hashed.setdefault(module, digest) != digest:
            for name in sources:
                sys.modules.pop(name, None)
        hashes[import_path] = _hashed[module] = digest
    return hashes


def _find_spec(module: str) -> ModuleSpec | None:
    """Like `find_spec`, which would import the module's parent packages."""
    parent = module.rpartition(".")[0]
    if not parent or module in sys.modules:
        return find_spec(module)
    parent_spec = _find_spec(parent)
    directories = parent_spec.submodule_search_locations if parent_spec else None
    finders = filter(None, map(pkgutil.get_importer, directories or ()))
    name = module.rpartition(".")[2]  # with the full name, a namespace package needs its parent
    return next(filter(None, (finder.find_spec(name) for finder in finders)), None)


def _own_sources(module: str) -> dict[str, str]:
    """The code of `module`, and of what it imports from its package or from beside it."""
    try:
        spec = _find_spec(module)
    except ImportError, ValueError:  # missing, which loading reports; or typed at a prompt
        return {}
    if spec is None or not (spec.origin or "").endswith(".py"):
        return {}
    depth = module.count(".") + (spec.submodule_search_locations is not None)
    root, package = Path(str(spec.origin)).parents[depth], module.partition(".")[0]
    is_installed = root.name in ("site-packages", "dist-packages")
    sources: dict[str, str] = {}
    pending = [module]
    for name in pending:
        top, place = name.partition(".")[0], root.joinpath(*name.split("."))
        if name in sources or top in ("irslab", "ray") or (is_installed and top != package):
            continue
        files = {place / "__init__.py": name, place.with_suffix(".py"): name.rpartition(".")[0]}
        for file in filter(Path.is_file, files):
            tree = ast.parse(file.read_bytes(), file)
            sources[name] = ast.unparse(tree)
            pending += _imports(tree, package=files[file])
    return sources


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """The names that a module of `package` imports, any of which may be a module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
