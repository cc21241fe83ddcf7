"""Locations as text: a path or a URI. A URI never carries credentials."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from urllib.parse import quote, unquote

# `pathlib` collapses the two slashes of a scheme into one.
SECRET_PATTERN = re.compile(
    r"""
    \b(s3a?|gs|gcs)://?(?!/)[^\s/?"']*:\S       # a bucket has no port, so this is KEY:SECRET
    | \b(s3a?|https?)://?(?!/)[^\s/?"']*@       # here any user name is a key or a token
    | (://|\b(abfss?|hdfs):/)(?!/)[^\s/?:]*:(?!\d+([/?\s]|$))\S*@    # USER:PASSWORD@, not a port
    | \w\w:/\S*[?&](sig|[\w-]*(secret|token|password|key|signature)[\w-]*)=[^\s&:]
    | \w\w:/\S*[?&][\w-]+=[^\s&]*:[^\s&]*@      # USER:PASSWORD@ in an option, such as an endpoint
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_uri(location: object) -> bool:
    return "://" in str(location)


def contains_secret(value: object) -> bool:
    """Return whether a URI with credentials occurs in a string or path, at any depth of `value`."""
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return any(map(contains_secret, value))
    if not isinstance(value, str | PurePath):
        return False
    return any(SECRET_PATTERN.search(text) for text in (str(value), unquote(str(value))))


def split(location: str | Path) -> tuple[str, str]:
    """Return the directory and the name of a file. The directory keeps a URI's query."""
    if not is_uri(location):
        return str(Path(location).parent), Path(location).name
    base, separator, query = str(location).partition("?")
    directory, name = posixpath.split(base.rstrip("/"))
    if not is_uri(directory):  # a bucket
        return str(location), ""
    return directory + separator + query, unquote(name)


def join(directory: str | Path, location: str | Path) -> str:
    """Return `location` resolved against `directory`. An absolute location is unchanged."""
    if is_uri(location):
        return str(location)
    if not is_uri(directory) or Path(location).expanduser().is_absolute():
        return str((Path(directory).expanduser() / Path(location).expanduser()).resolve())
    base, separator, query = str(directory).partition("?")
    scheme, _, path = base.partition("://")
    path = posixpath.normpath(posixpath.join(path, quote(str(location), safe="/=+")))
    return f"{scheme}://{path}{separator}{query}"
