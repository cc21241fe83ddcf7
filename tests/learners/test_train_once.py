"""A sweep over fixed channels that trains one policy on all of them."""

import pytest

from irslab.analysis import load, summary
from irslab.launch.study import tune

pytestmark = pytest.mark.slow


def test_train_once_over_fixed_seeds_is_one_per_channel_row(tmp_path, short_search):
    sizes = {"num_cus": 2, "num_pairs": 2, "num_elements": 3}
    experiment = {
        "scenario": sizes | {"layouts": "fixed", "fading": "fixed"},
        "env": {"slots": 2, "irs_steps": 1},
        "learner": {"num_envs": 4, "steps_per_iteration": 64, "batch_size": 16},
        "budget": {"steps": 64},
        "validation_draws": 1,
        "test_draws": 1,
        "sweep": {"values": {"scenario.fixed_seed": [0, 1, 2]}, "train_once": True},
    }
    tune(experiment, tmp_path)
    assert len(list(tmp_path.glob("runs/*/policy.safetensors"))) == 1
    (row,) = summary(load(tmp_path)).itertuples()
    assert (row.method, row.protocol, row.draws) == ("DDPG", "per-channel policy", 3)
