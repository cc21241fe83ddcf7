"""Refuses a setting that was typed but would change nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from irslab.config.base import Settings, Unused, flatten
from irslab.errors import IrslabError


def refuse_unused(
    runs: Iterable[tuple[Mapping[str, Any], Settings]], further: Iterable[Unused] = ()
) -> None:
    """`runs` holds, for each run, the settings as typed and as parsed. `further` are settings that
    are unused for a reason outside them.

    A value is refused if none of the runs that carry it uses it. Files that write out every
    setting stay valid: a default passes where the setting that switches it off is typed too.
    """
    further = list(further)
    faults: dict[tuple[str, str], list[str]] = defaultdict(list)
    for data, settings in runs:
        typed = flatten(data)
        unused = {each.key: each for each in (*settings.unused(), *further) if each.key in typed}
        for key, value in typed.items():
            fault = ""
            if (idle := unused.get(key)) and not (
                idle.switch in typed and (idle.combines or _is_usual(key, settings))
            ):
                fault = f"{key}: has no effect, as it needs {idle.needs}; remove it"
            faults[key, repr(value)].append(fault)
    for found in filter(all, faults.values()):
        raise IrslabError(found[0])


def _is_usual(key: str, settings: Settings) -> bool:
    return flatten(settings.dump()).get(key) in _usual_values(key, settings)


def _usual_values(key: str, settings: object) -> Iterator[Any]:
    """The setting's default, and its value in each preset."""
    if not isinstance(settings, Settings):  # an entry of a mapping, which is unset by default
        yield None
        return
    name, _, rest = key.partition(".")
    yield from (flat[key] for flat in map(flatten, settings.presets.values()) if key in flat)
    if rest:
        yield from _usual_values(rest, getattr(settings, name))
    else:
        yield to_jsonable_python(type(settings).model_fields[name].default)
