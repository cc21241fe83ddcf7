"""Reduce the values of a list-valued setting, such as a position, to the coordinate that varies."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from irslab.analysis.labels import ABSENT, flatten_numbers, setting_label

POINT_SUFFIXES = ("positions_m", "position_m", "centre_m")


class Coordinate(NamedTuple):
    """`label` names the setting and its coordinate. `by_value` maps each list to that number."""

    label: str
    by_value: dict[Any, float]


def find_varying_coordinate(key: str, values: Iterable[Any]) -> Coordinate | None:
    """Return the one coordinate in which the `values` of the setting `key` differ.

    Coordinates that are equal in every value count as one. Return None if there is no such
    coordinate, or if the values are not lists of numbers of one shape.
    """
    distinct_values = [value for value in dict.fromkeys(values) if value is not ABSENT]
    if (array := _stack_values(distinct_values)) is None:
        return None
    indices = np.argwhere((array != array[0]).any(0))
    columns = [array[:, *index] for index in indices]
    if not columns or any((column != columns[0]).any() for column in columns):
        return None
    names = [_format_coordinate(key, index, array.shape[1:]) for index in indices]
    label = setting_label(key, ", ".join(names) if len(names) < array[0].size else "")
    return Coordinate(label, dict(zip(distinct_values, columns[0].tolist(), strict=True)))


def is_path(values: Sequence[Any]) -> bool:
    """Return whether a line through `values` has a meaning: lists must be monotonic entrywise."""
    lists = [value for value in values if flatten_numbers(value)]
    if not lists:
        return True
    if (array := _stack_values(lists)) is None:
        return False
    steps = np.diff(array, axis=0)
    return bool(((steps >= 0).all(0) | (steps <= 0).all(0)).all())


def _stack_values(values: Sequence[Any]) -> np.ndarray | None:
    if not values or not all(map(flatten_numbers, values)):
        return None
    try:
        return np.array(values)
    except ValueError:  # the lists differ in shape
        return None


def _format_coordinate(key: str, index: np.ndarray, shape: tuple[int, ...]) -> str:
    if not key.endswith(POINT_SUFFIXES):
        return f"entry {'.'.join(str(position + 1) for position in index)}"
    axis = "xyz"[index[-1]]
    return f"{axis} of point {index[0] + 1}" if len(shape) > 1 and shape[0] > 1 else axis
