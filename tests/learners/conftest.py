from contextlib import nullcontext

import pytest

from irslab.config.experiment import load_experiment
from irslab.launch.session import ray_session
from irslab.rllib_configs import algorithm_config
from tests.learners.general_defaults import use_general_defaults

TINY = {
    "scenario": {"num_cus": 2, "num_pairs": 3, "num_elements": 5},
    "learner": {"num_envs": 4, "steps_per_iteration": 128},
}
TINY_REPLAY = {"warmup_steps": 32, "batch_size": 8, "buffer_size": 200, "updates_per_step": 0.125}


@pytest.fixture(scope="package", autouse=True)
def embedded_ray():
    with ray_session():
        yield


@pytest.fixture
def build():
    """Builds the algorithm of a tiny experiment with the given changes."""
    built = []

    def build(is_tuned=False, **changes):
        replays = changes.get("learner", {}).get("algorithm", "ddpg") in ("ddpg", "dqn")
        base = TINY | {"learner": TINY["learner"] | (TINY_REPLAY if replays else {})}
        with nullcontext() if is_tuned else use_general_defaults():  # they are quicker
            built.append(algorithm_config(load_experiment(base, **changes)).build_algo())
        return built[-1]

    yield build
    for algorithm in built:
        algorithm.stop()
