"""Which variable of a file is which channel, and which of its axes is which."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from irslab.config.base import suggestion
from irslab.config.scenario import OTHER_END, Scenario
from irslab.config.systems import SYSTEMS
from irslab.errors import IrslabError

DRAW = "S"
ORDER = "SFNKMA"  # in which sizes are listed

Sizes = dict[str, int]
Labelled = tuple[str, tuple[int, ...]]  # the letters of an array's axes, and its shape


class Source(NamedTuple):
    """Where the file keeps the channel `name`. `axes` has a letter for each axis, in its
    order, and `own_axes` in ours.
    """

    name: str
    variable: str
    axes: str
    axes_given: bool
    own_axes: str
    conjugated: bool = False

    def __str__(self) -> str:
        return self.name if self.variable == self.name else f"{self.name} ('{self.variable}')"


Shapes = Mapping[Source, tuple[int, ...]]


def scenario_class_of(names: Collection[str]) -> type[Scenario]:
    """Of the one system that has channels of these names, apart from those that all have."""
    common = set.intersection(*(set(kind.arrays) for kind in SYSTEMS.values()))
    own = {kind: [name for name in kind.arrays if name not in common] for kind in SYSTEMS.values()}
    found = {kind: present for kind in own if (present := [n for n in own[kind] if n in names])}
    if len(found) > 1:
        both = " and ".join(present[0] for present in found.values())
        raise IrslabError(f"{both} belong to different systems; map only the arrays to read")
    if not found:
        wanted = " nor ".join(f"{own[kind][0]} ({name.upper()})" for name, kind in SYSTEMS.items())
        raise IrslabError(f"has neither {wanted}{_map_advice(names)}")
    return next(iter(found))


def check_names(arrays: Mapping[str, str], scenario: Scenario | None) -> None:
    kinds = [*SYSTEMS.values(), *([] if scenario is None else [type(scenario)])]
    known = dict.fromkeys(name for kind in kinds for name in kind.arrays)
    for name in (name for name in arrays if name not in known):
        raise IrslabError(f"arrays: no channel is called '{name}'" + suggestion(name, known))


def locate(
    variables: Collection[str],
    arrays: Mapping[str, str],
    scenario: Scenario,
    wanted: Collection[str],
) -> list[Source]:
    """The source of each `wanted` channel, from the file's variables and the user's map.

    One that the scenario leaves blank may be missing, unless it seems only to be misspelt.
    """
    sources = []
    for name in wanted:
        source = _parse(name, DRAW + scenario.arrays[name].axes, arrays.get(name, ""))
        if source.variable in variables:
            sources.append(source)
        elif name not in scenario.blank_arrays or name in arrays or _is_misspelt(name, variables):
            raise IrslabError(f"{source} is missing{_map_advice(variables)}")
    return sources


def _is_misspelt(name: str, variables: Collection[str]) -> bool:
    pattern = name.replace("_", r"[\W_]?") + "s?"
    return any(re.fullmatch(pattern, variable, re.IGNORECASE) for variable in variables)


def _map_advice(variables: Collection[str]) -> str:
    listed = ", ".join(variables) or "nothing"
    return f"; it holds {listed:.200}; map other names with 'arrays', as bs_irs=NAME:AXES"


def _parse(name: str, own_axes: str, text: str) -> Source:
    """Reads 'VARIABLE:AXES', 'VARIABLE', ':AXES', or 'AXES' with commas. The variable may stand in
    'conj()'.
    """
    if conjugate := re.fullmatch(r"\s*conj\s*\((.*?)\)\s*(:.*)?", text, re.IGNORECASE):
        text = conjugate[1] + (conjugate[2] or "")
    variable, colon, axes = text.partition(":")
    if "," in text and not colon:
        variable, axes = "", text
    letters = re.sub(r"[\s,()\[\]]", "", axes).upper()
    if OTHER_END in own_axes:  # it may be written as a second axis of the pairs
        letters = re.sub(r"(\w)(.*)\1", rf"\1\2{OTHER_END}", letters)
    if len(set(letters)) < len(letters) or not set(letters) <= set(own_axes):
        raise IrslabError(
            f"arrays: {name} has the axes {','.join(own_axes)}, each at most once, got '{axes}'"
        )
    if variable.strip().endswith("'"):
        plain = variable.strip().rstrip(".'")
        raise IrslabError(
            f"arrays: for {variable}, write conj({plain}) and give the axes of {plain}"
        )
    variable = variable.strip() or name
    return Source(name, variable, letters or own_axes, bool(letters), own_axes, bool(conjugate))


def find_sizes(shapes: Shapes, squeezed: str) -> Sizes:
    """The size of each axis, where the shapes allow just one answer.

    Axes of size 1 come and go: MATLAB drops trailing ones and pads vectors, and people squeeze.
    So unless the shapes fit as they stand, every choice of axes to have size 1 is tried. A last
    axis that is `squeezed` is left out by our own convention.
    """
    literal = {source: _padded(shape, len(source.axes)) for source, shape in shapes.items()}
    stated = all(each.axes_given or len(shapes[each]) in _ranks(each, squeezed) for each in shapes)
    sizes, clash = _match({source: (source.axes, literal[source]) for source in shapes})
    if stated and not clash:
        return sizes
    readings = list(_squeezed_readings(shapes))
    advice = "give the axes with 'arrays', as NAME=VARIABLE:AXES"
    if not readings:
        raise IrslabError(f"{clash}; if the order differs, {advice}")
    if len(readings) > 1:
        listed = ", ".join(f"{source} {shape}" for source, shape in shapes.items())
        options = " or ".join(map(describe_sizes, readings))
        raise IrslabError(f"the shapes {listed} are ambiguous: {options}; {advice}")
    return readings[0]


def _ranks(source: Source, squeezed: str) -> tuple[int, int]:
    return len(source.axes), len(source.axes.rstrip(squeezed))


def describe_sizes(sizes: Sizes) -> str:
    return " ".join(f"{letter}={size}" for letter, size in sizes.items() if letter != OTHER_END)


def _padded(shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return shape + (1,) * (rank - len(shape))


def _squeezed_readings(shapes: Shapes) -> Iterator[Sizes]:
    used = sorted({letter for source in shapes for letter in source.axes})
    for count in range(len(used) + 1):
        for long_axes in combinations(used, count):
            squeezed = {
                source: _squeezed(source.axes, shape, long_axes) for source, shape in shapes.items()
            }
            sizes, clash = _match(squeezed)
            if not clash and all((sizes[letter] > 1) == (letter in long_axes) for letter in used):
                yield sizes


def _squeezed(axes: str, shape: tuple[int, ...], long_axes: Collection[str]) -> Labelled:
    """An array that has all its axes keeps them in place, unless it is only a vector."""
    long_sizes = tuple(size for size in shape if size != 1)
    if len(shape) == len(axes) and len(long_sizes) > 1:
        return axes, shape
    return "".join(letter for letter in axes if letter in long_axes), long_sizes


def _match(labelled: Mapping[Source, Labelled]) -> tuple[Sizes, str]:
    """The sizes that shapes give their letters, and the first disagreement, if there is one."""
    letters = (letter for source in labelled for letter in source.own_axes)
    sizes, origins = dict.fromkeys(sorted(letters, key=ORDER.find), 1), dict[str, str]()
    for source, (axes, shape) in labelled.items():
        reading = f"{source} has shape {shape}, read as ({', '.join(axes)})"
        if len(axes) != len(shape):
            return sizes, reading
        for letter, size in zip(axes, shape, strict=True):
            if letter in origins and sizes[letter] != size:
                return sizes, f"{letter} differs: {origins[letter]}, but {reading}"
            sizes[letter] = size
            origins.setdefault(letter, reading)
    for source in labelled:
        if OTHER_END in source.own_axes and len({sizes[a] for a in source.own_axes[-2:]}) > 1:
            return sizes, f"{source} has shape {labelled[source][1]}, and its pairs' axes differ"
        for letter in sorted(set(source.own_axes) - set(source.axes) - {DRAW}):
            if sizes[letter] != 1:
                return sizes, f"{source} is given no axis {letter}, but {origins[letter]}"
    return sizes, ""


def arrange(values: np.ndarray, axes: str, own_axes: str, sizes: Sizes) -> np.ndarray:
    """A view in our axis order. An array that has no axis S is the same in every draw."""
    order = axes + "".join(letter for letter in own_axes if letter not in axes)
    values = values.reshape([sizes[letter] if letter in axes else 1 for letter in order])
    values = values.transpose([order.index(letter) for letter in own_axes])
    return np.broadcast_to(values, [sizes[letter] for letter in own_axes])
