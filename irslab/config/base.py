"""Frozen settings that refuse unknown keys, and one-line errors that name the field."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from irslab.config.quantities import key_advice, value_advice
from irslab.errors import IrslabError

# Pydantic words these in Python's terms, which a settings file does not have.
WANTED = {
    "model_type": "input should be indented lines of 'key: value'",
    "tuple_type": "input should be a list in square brackets",
    "int_parsing": "input should be a whole number",
    "float_parsing": "input should be a number",
}
NUMBER_ADVICE = {
    r"[-+]?[\d.]+,[\d.,]+": "; write decimals with a point, and thousands with no separator",
    r"(?i)none": "; write null for no value",
}


class FieldError(IrslabError):
    """Raised in a validator to blame one key of the settings being checked."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key, self.problem = key, problem


class Unused(NamedTuple):
    """A setting that has no effect, the setting that makes it so, and what it would need.

    One that `combines` may stand beside a switch that is typed too, as a surface's hardware does
    beside `num_elements: 0`.
    """

    key: str
    switch: str
    needs: str
    combines: bool = False

    def within(self, section: str) -> Unused:
        return self._replace(key=f"{section}.{self.key}", switch=f"{section}.{self.switch}")


class Settings(BaseModel):
    """Base of all settings. A `preset` key starts from one of the class's `presets`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    @classmethod
    def parse(cls, data: object) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise IrslabError(_describe(error)) from None

    def dump(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def replace(self, **changes: Any) -> Self:
        """A validated copy. A section takes a dict of its changes; a preset starts anew."""
        return self.parse(merge({} if "preset" in changes else self.dump(), changes))

    def unused(self) -> Iterator[Unused]:
        """The settings, here and in the sections, that the others leave without any effect."""
        for name, section in self:
            for idle in section.unused() if isinstance(section, Settings) else ():
                yield idle.within(name)

    @model_validator(mode="before")
    @classmethod
    def _expand_preset(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        # A section whose lines are all commented out reads as null, and changes nothing.
        sections = cls._sections()
        data = {key: each for key, each in data.items() if each is not None or key not in sections}
        if cls.presets and "preset" in data:
            data = merge(choose("preset", data.pop("preset"), cls.presets), data)
        for key in data if cls.model_config.get("extra") == "forbid" else ():
            if key not in cls.model_fields:
                raise FieldError(str(key), "unknown key" + cls._key_advice(key, data[key]))
        return data

    @classmethod
    def _sections(cls) -> dict[str, Settings]:
        defaults = ((name, field.default) for name, field in cls.model_fields.items())
        return {name: default for name, default in defaults if isinstance(default, Settings)}

    @classmethod
    def _key_advice(cls, key: object, value: object) -> str:
        for name, section in cls._sections().items():
            if key in type(section).model_fields:
                return f"; it belongs under '{name}:', indented"
        known = flatten(
            dict.fromkeys(cls.model_fields) | {n: s.dump() for n, s in cls._sections().items()}
        )
        return key_advice(str(key), value, known) or suggestion(
            key, [*(["preset"] if cls.presets else []), *cls.model_fields]
        )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_truth_values(cls, value: Any, info: ValidationInfo) -> Any:
        # Pydantic would read `true` as the number 1.
        entries = value if isinstance(value, list | tuple) else [value]
        wanted = cls.model_fields[str(info.field_name)].annotation
        takes_truth = wanted in (bool, bool | None) or "Any" in str(wanted)
        if not takes_truth and any(isinstance(entry, bool) for entry in entries):
            raise ValueError("true or false is not a value of this setting")
        return value


def suggestion(word: object, known: Collection[str]) -> str:
    """The end of an error message: the nearest known name, or else all of them."""
    close = difflib.get_close_matches(str(word).lower(), list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else f"; choose from {', '.join(known)}"


def choose(key: str, name: object, options: Mapping[str, Any]) -> Any:
    if not isinstance(name, str) or name not in options:
        raise FieldError(key, f"unknown value {name!r}" + suggestion(name, options))
    return options[name]


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section. A key may be a dotted path."""
    merged = dict(base)
    for path, value in changes.items():
        key, _, rest = str(path).partition(".")
        value = {rest: value} if rest else value
        if isinstance(value, Mapping):
            below = merged.get(key)
            value = merge(below if isinstance(below, Mapping) else {}, value)
        merged[key] = value
    return merged


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings with their dotted keys as sections. Refuses a key that is given in two ways."""
    refuse_repeats(_paths(settings))
    return merge({}, settings)


def refuse_repeats(keys: Iterable[str]) -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise IrslabError(f"{repeated[0]}: this setting is given twice")


def _paths(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _paths(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    path = tuple(map(str, first["loc"]))
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        path, problem = (*path, cause.key), cause.problem
    elif cause is not None:
        problem = str(cause)
    elif first["type"] == "missing":
        problem = "a value is required"
    elif first["input"] is None:
        problem = "has no value; give one, or remove the line"
    else:
        wanted = WANTED.get(first["type"], first["msg"][0].lower() + first["msg"][1:])
        problem = f"{wanted}, got {first['input']!r:.60}"
        if first["type"] in ("int_parsing", "float_parsing"):
            key = next((part for part in reversed(path) if not part.isdigit()), "")
            problem += _number_advice(key, str(first["input"]))
    return f"{'.'.join(path)}: {problem}" if path else problem


def _number_advice(key: str, typed: str) -> str:
    advice = (text for form, text in NUMBER_ADVICE.items() if re.fullmatch(form, typed))
    return next(advice, value_advice(key, typed))
