from typing import NamedTuple

import numpy as np
import pytest
import torch

from irslab.config import Scenario
from irslab.physics.draws import DrawStream
from irslab.physics.system import Channels
from irslab.results.channel_files import load_channels


class Reference(NamedTuple):
    scenario: Scenario
    channels: Channels
    expected: dict[str, torch.Tensor]


@pytest.fixture
def reference(data):
    """Loads a channel set of tests/data, in double precision, with its expected values."""

    def load(name, variant="", scenario=None):
        scenario, stored, _ = load_channels(data / f"{name}.npz", None, scenario)
        channels = DrawStream(scenario, stored=stored).take(len(stored["bs_irs"])).true
        expected = np.load(data / f"{name}{variant}.expected.npz")
        tensors = {key: torch.from_numpy(array) for key, array in expected.items()}
        return Reference(scenario, channels.double(), tensors)

    return load
