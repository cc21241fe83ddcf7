"""Split an experiment's channel files into disjoint training, validation and test draws."""

import json
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from irslab.config.experiment import ChannelFiles, Experiment
from irslab.config.scenario import Scenario
from irslab.config.systems import DEFAULT_SCENARIO
from irslab.errors import IrslabError, Notice
from irslab.results.channel_files import fingerprint, load_channels, num_draws
from irslab.results.fingerprints import draw_fingerprints
from irslab.results.repeated_draws import find_blank_draws, find_original_indices, find_seen_draws
from irslab.results.workspace import array_files, place_of

HELD_OUT_DIVISOR = 10  # a held-out split has one in this many of the training file's draws


@dataclass(frozen=True)
class ChannelSplit:
    """Draws from a channel file, the scenario at their sizes, and any `layout_index`."""

    scenario: Scenario
    channels: dict[str, np.ndarray]
    layouts: np.ndarray | None

    def __len__(self) -> int:
        return num_draws(self.channels)

    def __getitem__(self, index: slice | np.ndarray) -> ChannelSplit:
        channels = {name: array[index] for name, array in self.channels.items()}
        layouts = None if self.layouts is None else self.layouts[index]
        return ChannelSplit(self.scenario, channels, layouts)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape[1:] for name, array in self.channels.items()}

    @property
    def required_channels(self) -> dict[str, np.ndarray]:
        return self.scenario.usual_arrays(self.channels)

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return draw_fingerprints(self.required_channels)

    @cached_property
    def hash(self) -> str:
        return fingerprint(self.channels)


def load_splits(experiment: Experiment) -> tuple[Experiment, dict[str, ChannelSplit]]:
    """Return the experiment at its channel files' sizes, and the splits by purpose.

    The purposes are `train`, `validation` and `test`. Without channel files there are no splits.
    """
    if (files := experiment.channels) is None:
        return experiment, {}
    scenario, scenario_json = experiment.scenario, None
    if scenario != DEFAULT_SCENARIO:
        explicit_settings = scenario.model_dump(mode="json", exclude_unset=True)
        scenario_json = json.dumps(explicit_settings | {"system": scenario.system})
    splits = _read_splits(files.model_dump_json(), scenario_json, _list_file_versions(files))
    experiment = experiment.with_scenario_of_files(splits["train"].scenario)
    experiment.scenario.check_env(experiment.env)
    return experiment, splits


def _list_file_versions(files: ChannelFiles) -> tuple[tuple[str, int], ...]:
    paths = filter(None, (files.train, files.validation, files.test))
    return tuple(
        entry for path in paths for entry in sorted(array_files(place_of(path)[0]).items())
    )


@lru_cache(maxsize=1)  # every run of a study reads the same files
def _read_splits(
    files_json: str, scenario_json: str | None, file_versions: object
) -> dict[str, ChannelSplit]:
    """`file_versions` only invalidates the cache."""
    files = ChannelFiles.model_validate_json(files_json)
    scenario_source = None if scenario_json is None else json.loads(scenario_json)
    training_file = ChannelSplit(*load_channels(files.train, files.arrays, scenario_source))
    paths = {"validation": files.validation, "test": files.test}
    splits = _split_file(training_file, [purpose for purpose in paths if paths[purpose] is None])
    earlier_fingerprints = training_file.fingerprints
    for purpose, path in paths.items():
        if path is None:
            continue
        split = splits[purpose] = ChannelSplit(*load_channels(path, files.arrays, scenario_source))
        if split.shapes != training_file.shapes:
            raise IrslabError(f"channels.{purpose}: its sizes differ from those of train")
        is_blank = find_blank_draws(split.required_channels)
        if find_seen_draws(split.fingerprints, is_blank, earlier_fingerprints).any():
            raise IrslabError(f"channels.{purpose}: some of its draws are in another part too")
        earlier_fingerprints = np.concatenate([earlier_fingerprints, split.fingerprints])
    return splits


def _split_file(file: ChannelSplit, held_out_purposes: list[str]) -> dict[str, ChannelSplit]:
    """Cut the held-out splits from the end of `file`, in order, and keep the rest for training.

    A copy of a draw in a later split is removed from the earlier ones.
    """
    if not held_out_purposes:
        return {"train": file}
    if not (held_out_count := len(file) // HELD_OUT_DIVISOR):
        raise IrslabError(
            f"channels.{held_out_purposes[-1]}: train has too few draws to spare; give a file"
        )
    originals = find_original_indices(file.required_channels)
    splits, stop = {}, len(file)
    for purpose in reversed(["train", *held_out_purposes]):
        start = 0 if purpose == "train" else stop - held_out_count
        split, is_copy = file[start:stop], np.isin(originals[start:stop], originals[stop:])
        if is_copy.all():
            raise IrslabError(
                f"channels.train: all its {purpose} draws are copies of held-out draws; "
                "give channels.validation and channels.test files with other draws"
            )
        if is_copy.any():
            message = f"channels.train: removed {is_copy.sum():,} copies of held-out draws"
            warnings.warn(f"{message} from the {purpose} split", Notice, stacklevel=2)
            split = split[~is_copy]
        splits[purpose], stop = split, start
    return dict(reversed(splits.items()))
