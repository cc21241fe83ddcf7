"""Channel files: complex amplitudes with path loss, under our names or a user's own."""

import hashlib
import math
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from irslab.config.base import flatten, nest
from irslab.config.files import ScenarioSource, scenario_data
from irslab.config.scenario import OTHER_END, Scenario
from irslab.config.systems import SYSTEMS, scenario_class
from irslab.errors import IrslabError, Notice, TransientError
from irslab.results.array_files import Variable, write_arrays
from irslab.results.channel_axes import (
    DRAW,
    Source,
    arrange,
    check_names,
    describe_sizes,
    find_sizes,
    locate,
    scenario_class_of,
)
from irslab.results.workspace import Workspace
from irslab.storage.directory import file_at

MAX_CHANNEL_BYTES = 8 * 2**30
HASH_CHUNK = 2**20
LAYOUT_INDEX = "layout_index"
MAX_AMPLITUDE = 1e4  # with thermal noise, a path over two such hops has an SNR of 300 dB

ChannelArrays = Mapping[str, np.ndarray]


class ChannelSet(NamedTuple):
    """The scenario at a file's sizes, the channels that it needs, and the file's `layout_index`,
    in which equal numbers mark draws that are related.
    """

    scenario: Scenario
    channels: dict[str, np.ndarray]
    layouts: np.ndarray | None


def read_channels(
    path: str | Path, arrays: Mapping[str, str] | None = None
) -> dict[str, np.ndarray]:
    """The channels under our names and in our axis order, in the file's precision.

    `path` is a file or a folder of files. `arrays` maps our name to their 'VARIABLE:AXES', as in
    `{"bs_irs": "H:N,M,S", "irs_user": "conj(h):N,K,S"}`. Either part may be left out. A MISO file
    without `bs_user` gets zeros.
    """
    with _naming(path), ExitStack() as stack:
        return _read(Workspace(path, stack), arrays or {}, None)


def load_channels(
    path: str | Path, arrays: Mapping[str, str] | None, source: ScenarioSource | None
) -> ChannelSet:
    """Arrays that the scenario does not need are not read. A `Notice` names any of its settings
    that the file overrules.
    """
    asked = None if source is None else _parsed(source)
    with _naming(path), ExitStack() as stack:
        variables = Workspace(path, stack)
        channels = _read(variables, arrays or {}, asked)
        layouts = _layouts(variables.get(LAYOUT_INDEX), num_draws(channels))
    scenario = fit_scenario(asked, channels)
    if asked is not None and (keys := _overruled(asked, scenario)):
        news = f"{path} takes the place of the scenario's {', '.join(keys)}"
        warnings.warn(news, Notice, stacklevel=2)
    return ChannelSet(scenario, {name: channels[name] for name in scenario.needed_arrays}, layouts)


def _overruled(asked: Scenario, fitted: Scenario) -> list[str]:
    """The settings that were given, and that `fitted` has other values of."""
    given = flatten(asked.model_dump(mode="json", exclude_unset=True))
    used, plain = flatten(fitted.dump()), flatten(asked.for_file().dump())
    usual = flatten(type(asked).parse({}).dump())
    return [
        key
        for key, value in given.items()
        if value != used.get(key) and (value == plain.get(key) or value != usual.get(key))
    ]


def _read(
    variables: Workspace, arrays: Mapping[str, str], asked: Scenario | None
) -> dict[str, np.ndarray]:
    check_names(arrays, asked)
    scenario, wanted = _to_read(variables, arrays, asked)
    found = {each: variables[each.variable] for each in locate(variables, arrays, scenario, wanted)}
    for source, variable in found.items():
        _check_header(source, variable)
    squeezed = "".join(array.squeezed for array in scenario.arrays.values())
    sizes = find_sizes({source: variable.shape for source, variable in found.items()}, squeezed)
    shapes = {name: [sizes[a] for a in DRAW + scenario.arrays[name].axes] for name in wanted}
    single = all(variable.is_single for variable in found.values())
    dtype: np.dtype = np.dtype(np.complex64 if single else np.complex128)
    needed = sum(map(math.prod, shapes.values())) * dtype.itemsize
    if needed > MAX_CHANNEL_BYTES:
        raise IrslabError(
            f"channels of {describe_sizes(sizes)} would need {needed / 2**30:,.1f} GiB of "
            f"memory, and the limit is {MAX_CHANNEL_BYTES / 2**30:g} GiB; split the draws"
        )
    channels = {name: np.zeros(shape, dtype) for name, shape in shapes.items()}
    for source, variable in found.items():
        channel = channels[source.name]
        channel[...] = arrange(variable.load(), source.axes, source.own_axes, sizes)
        if source.conjugated:
            np.conjugate(channel, out=channel)
        if OTHER_END in source.own_axes:
            np.einsum("...mm->...m", channel)[...] = 0
        _check_values(source, channel)
        if sizes.get(scenario.arrays[source.name].squeezed) == 1:
            channels[source.name] = channel[..., 0]
    return channels


def _to_read(
    variables: Collection[str], arrays: Mapping[str, str], asked: Scenario | None
) -> tuple[Scenario, list[str]]:
    """The scenario's own arrays; with none, those that the file suits, and any more that it has."""
    if asked is not None and asked.system not in SYSTEMS:
        return asked, list(asked.needed_arrays)
    says_which = any(sum(name in kind.arrays for kind in SYSTEMS.values()) == 1 for name in arrays)
    kind = scenario_class_of(arrays if says_which else variables)
    if asked is not None:
        _check_system(asked, kind)
        return asked, list(asked.needed_arrays)
    names = {*variables, *arrays}
    scenario = kind.suiting(names)
    return scenario, [
        name for name in kind.arrays if name in names or name in scenario.needed_arrays
    ]


def num_draws(channels: ChannelArrays) -> int:
    return len(next(iter(channels.values())))


def _layouts(variable: Variable | None, count: int) -> np.ndarray | None:
    if variable is None:
        return None
    values = variable.load().ravel() if variable.is_numeric else np.empty(0)
    if len(values) != count or not np.isfinite(values).all():
        raise IrslabError(f"{LAYOUT_INDEX} must hold a number for each of the {count} draws")
    return np.unique(values, return_inverse=True)[1]


def write_channels(path: str | Path, channels: ChannelArrays) -> None:
    """Writes a new `.npz` or `.mat` file, whole or not at all."""
    with _naming(path):
        folder, name = file_at(path)
        if folder.has(name):
            raise IrslabError("already exists; choose another name")
        write_arrays(folder, name, channels)


def fit_scenario(source: ScenarioSource | None, channels: ChannelArrays) -> Scenario:
    """The scenario with the channels' sizes. With no source, their system's default preset.

    The settings that only say how channels are simulated are dropped.
    """
    scenario = scenario_class_of(channels).suiting(channels) if source is None else _parsed(source)
    if scenario.system in SYSTEMS:
        _check_system(scenario, scenario_class_of(channels))
    sizes: dict[str, int] = {}
    for name in filter(channels.__contains__, scenario.needed_arrays):
        sizes |= dict(zip(scenario.arrays[name].axes, (*channels[name].shape[1:], 1), strict=False))
    fitted = scenario.with_file(sizes, [name for name in channels if not channels[name].any()])
    for name in (name for name in fitted.needed_arrays if name not in channels):
        raise IrslabError(f"the channels have no {name}, which the scenario needs")
    return fitted


def _parsed(source: ScenarioSource) -> Scenario:
    if isinstance(source, Scenario):
        return source
    data = nest(scenario_data(source))
    return scenario_class(data).parse(data)


def _check_system(scenario: Scenario, kind: type[Scenario]) -> None:
    if not isinstance(scenario, kind):
        system = kind.model_fields["system"].default
        raise IrslabError(
            f"the channels are of the {system} system, but the scenario is of {scenario.system}"
        )


def fingerprint(channels: ChannelArrays) -> str:
    """The SHA-256 of the names, shapes and values, whatever their container and precision."""
    digest = hashlib.sha256()
    for name in sorted(channels):
        digest.update(f"{name}{channels[name].shape}".encode())
        values = channels[name].ravel()
        for start in range(0, len(values), HASH_CHUNK):
            # Adding zero turns -0.0 into 0.0.
            digest.update((values[start : start + HASH_CHUNK].astype("<c16") + 0).tobytes())
    return digest.hexdigest()


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except IrslabError as error:
        kind = TransientError if isinstance(error, TransientError) else IrslabError
        raise kind(f"{path}: {error}") from error.__cause__


def _check_header(source: Source, variable: Variable) -> None:
    if not variable.is_numeric:
        raise IrslabError(f"{source} must be a full array of numbers, but is {variable.kind}")
    if 0 in variable.shape:
        raise IrslabError(f"{source} is empty")


def _check_values(source: Source, channel: np.ndarray) -> None:
    finite = np.isfinite(channel).reshape(len(channel), -1).all(1)
    if not finite.all():
        raise IrslabError(
            f"{source} holds NaN or infinity, first in draw {finite.argmin()} (counted from 0)"
        )
    if (
        largest := max(np.abs(part).max() for part in (channel.real, channel.imag))
    ) > MAX_AMPLITUDE:
        raise IrslabError(
            f"{source} holds {largest:.3g}, and the limit is {MAX_AMPLITUDE:g}: channels are "
            "linear amplitudes with path loss, and real ones are below 1"
        )
