"""Reading settings files. They are plain YAML data, so reading one runs no code."""

import io
import re
from collections.abc import Mapping
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any

from ruamel.yaml import YAML, MappingNode, SequenceNode
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import Reader, ReaderError

from irslab.config.base import merge, nest, suggestion
from irslab.config.scenario import Scenario
from irslab.config.systems import PRESETS, scenario_class
from irslab.config.unused import refuse_unused
from irslab.errors import IrslabError, reject_secrets
from irslab.uris import is_uri, join

ScenarioSource = Scenario | str | Path | Mapping[str, Any]

MAX_FILE_BYTES = 2**20
MAX_VALUES = 100_000
PASTED_CHARACTERS = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{MINUS SIGN}": "-"})
SYNTAX_ADVICE = {
    r"character '\t'": "indent with spaces, not tabs",
    "character '`'": "remove the ``` lines around the settings",
    "mapping values are not allowed": "check the indentation here, and that each colon here and "
    "on the line above has a space after it",
    "constructor for the tag": "tags such as !!python are not read; write plain values",
}


def read_yaml(path: str | Path) -> dict[str, Any]:
    """The file's settings. Any fault is one line that names the file and, if it can, the line."""
    reject_secrets(path, "settings file")
    try:
        data = _load(_read_text(path))
    except OSError as error:
        problem = error.strerror or str(error)
    except ReaderError:
        problem = "is not UTF-8 or UTF-16 text; save it as UTF-8"
    except MarkedYAMLError as error:
        problem = _describe_syntax(error)
    except RecursionError:
        problem = "is nested too deeply"
    except (ValueError, TypeError) as error:
        problem = str(error)
    else:
        if isinstance(data, dict):
            reject_secrets_in_settings(data, f"{path}: ")
            return data
        problem = "holds no settings; write lines of 'key: value', with a space after the colon"
    raise IrslabError(f"{path}: {problem}")


def reject_secrets_in_settings(settings: Mapping[str, Any], prefix: str = "") -> None:
    """Raise if a setting contains a URI with credentials, and name its dotted key."""
    for key, value in settings.items():
        reject_secrets(key, f"{prefix}a key")
        if isinstance(value, Mapping):
            reject_secrets_in_settings(value, f"{prefix}{key}.")
        else:
            reject_secrets(value, f"{prefix}{key}")


def yaml_bytes(data: Mapping[str, Any]) -> bytes:
    text = io.BytesIO()
    YAML().dump(data, text)
    return text.getvalue()


def _read_text(path: str | Path) -> str:
    with _opened(path) as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"is above the {MAX_FILE_BYTES // 2**20} MiB limit of a settings file")
    text = Reader(content).buffer.removesuffix("\0").translate(PASTED_CHARACTERS)
    # The parser refuses any tab, but only those that indent a line are ambiguous.
    return re.sub(r"(?<=\S)[ \t]+", lambda gap: gap[0].replace("\t", " "), text)


def _opened(path: str | Path) -> IO[bytes]:
    if not is_uri(path):
        return Path(path).open("rb")
    from irslab.storage.directory import file_at  # pyarrow would slow down every error message

    folder, name = file_at(path)
    return folder.open(name)


def _load(text: str) -> object:
    pending = [YAML(typ="safe", pure=True).compose(text)]
    # An alias is walked each time that it is used, as validation would walk it.
    for node in pending:
        if isinstance(node, MappingNode):
            pending += chain.from_iterable(node.value)
        elif isinstance(node, SequenceNode):
            _refuse_decimal_commas(node)
            pending += node.value
        if len(pending) > MAX_VALUES:
            raise ValueError(f"holds more than {MAX_VALUES:,} values, with its aliases expanded")
    return YAML(typ="safe", pure=True).load(text)


def _refuse_decimal_commas(node: SequenceNode) -> None:
    """`[0,6, 0,4]` is valid YAML for four numbers, and was almost surely meant as two."""
    gaps = [
        after.start_mark.index - before.end_mark.index
        for before, after in pairwise(node.value)
        if before.tag == after.tag == "tag:yaml.org,2002:int"
    ]
    if 1 in gaps and max(gaps) > 1:
        raise ValueError(
            f"line {node.start_mark.line + 1}: this list seems to have commas inside numbers; "
            "write decimals with a point, and a space after each comma"
        )


def _describe_syntax(error: MarkedYAMLError) -> str:
    problem = " ".join(f"{error.context or ''} {error.problem}".split())
    advice = (text for sign, text in SYNTAX_ADVICE.items() if sign in problem)
    marks = (mark for mark in (error.context_mark, error.problem_mark) if mark is not None)
    lines = list(dict.fromkeys(str(mark.line + 1) for mark in marks))
    if isinstance(error, DuplicateKeyError):
        return f"line {lines[-1]}: {error.problem.partition(' with value')[0]}"
    return f"line {' to '.join(lines)}: {next(advice, problem)}"


def scenario_data(source: ScenarioSource, folder: str = ".") -> dict[str, Any]:
    """The unvalidated settings behind a preset's name, a file in `folder`, or a mapping."""
    if isinstance(source, Scenario):
        return source.dump()
    reject_secrets(source, "scenario")
    if isinstance(source, Mapping):
        return dict(source)
    if source in PRESETS:
        return {"preset": source}
    place = join(folder, source) if is_uri(folder) or is_uri(source) else Path(folder, source)
    if isinstance(place, Path) and not place.is_file():
        raise IrslabError(
            f"scenario: '{source}' is no preset or file" + suggestion(source, PRESETS)
        )
    return read_yaml(place)


def load_scenario(source: ScenarioSource = "d2d", **changes: Any) -> Scenario:
    """A scenario from a preset's name, a file or a mapping, with `changes` laid over it."""
    data = merge(nest(scenario_data(source)), nest(changes))
    scenario = scenario_class(data).parse(data)
    refuse_unused([(changes if isinstance(source, Scenario) else data, scenario)])
    return scenario
