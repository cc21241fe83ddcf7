from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def data():
    """First draws of channel sets whose expected values come from an independent implementation."""
    return Path(__file__).parent / "data"


@pytest.fixture
def short_search(monkeypatch):
    """For tests of all but its quality, the best constant action is searched for only briefly."""
    monkeypatch.setattr("irslab.evaluation.constant.GENERATIONS", 2)
    monkeypatch.setattr("irslab.evaluation.constant.MIN_EPISODES", 0)
    monkeypatch.setattr("irslab.launch.training._constants", {})
