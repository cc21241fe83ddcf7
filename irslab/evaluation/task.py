"""An experiment with its training, validation and test draws."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irslab.config.experiment import Experiment
from irslab.evaluation.draw_set import DrawSet
from irslab.physics.draws import Purpose
from irslab.results.channel_splits import ChannelSplit, load_splits


@dataclass(frozen=True)
class Task:
    """An experiment whose channel files, if it has any, are loaded.

    Attributes:
        experiment: The experiment, at the sizes of its channel files.
        splits: The files' draws for `train`, `validation` and `test`. Empty without files.
    """

    experiment: Experiment
    splits: dict[str, ChannelSplit]

    @classmethod
    def from_experiment(cls, experiment: Experiment) -> Task:
        """Load and split the channel files of `experiment`."""
        return cls(*load_splits(experiment))

    @property
    def training_channels(self) -> dict[str, np.ndarray] | None:
        """The arrays of the training split, or None if draws are simulated."""
        return self.splits["train"].channels if self.splits else None

    def build_draw_set(self, purpose: Purpose) -> DrawSet:
        """Return the `validation` or `test` draws, on the experiment's device."""
        experiment = self.experiment
        count = experiment.test_draws if purpose == "test" else experiment.validation_draws
        draws = DrawSet(experiment.scenario, count, experiment.test_seed, purpose)
        if (split := self.splits.get(purpose)) is not None:
            draws = replace(draws, count=len(split), stored=split.channels, layouts=split.layouts)
        return replace(draws, device=experiment.resources.device)

    def compute_training_fingerprints(self) -> np.ndarray | None:
        """Return the fingerprints of the training and validation draws that a test could repeat.

        These are the draws of channel files and fixed channels. The result is None without either.
        """
        if self.splits:
            fingerprints = [self.splits[name].fingerprints for name in ("train", "validation")]
        else:
            fingerprints = [
                DrawSet(scenario, 1).compute_fingerprints()
                for scenario in self.experiment.training_scenarios
                if scenario.has_one_channel
            ]
        return np.concatenate(fingerprints) if fingerprints else None

    def dump_settings(self) -> dict[str, Any]:
        """Return the settings for a manifest, with content hashes in place of channel paths."""
        split_hashes = {purpose: split.hash for purpose, split in self.splits.items()}
        return self.experiment.dump() | {"channels": split_hashes or None}
