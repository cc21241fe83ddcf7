"""Every learner, solver and resumed run keeps to one device, as a GPU demands."""

from itertools import islice
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from irslab.config.experiment import load_experiment
from irslab.config.files import load_scenario
from irslab.config.jobs import Job
from irslab.envs import parallel_env
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.launch.preflight import describe
from irslab.launch.training import Plan, train_in
from irslab.learners import DDPGConfig, DQNConfig, PPOConfig
from irslab.physics.system import build_system
from irslab.results.fingerprints import are_among
from irslab.storage.directory import Directory
from tests.accelerator import gpu
from tests.learners.conftest import TINY, TINY_REPLAY
from tests.learners.test_algorithms import MODES
from tests.own.rig import STOCK_PPO

D2D = {"num_cus": 2, "num_pairs": 2, "num_elements": 4}
MISO = {"preset": "miso", "num_antennas": 3, "num_users": 2, "num_elements": 4}
ROUGH = {"knowledge": {"error_db": -15}, "surface": {"phase_bits": 1, "phase_noise_kappa": 9}}
SHARED = D2D | {"pairs_per_block": None, "num_antennas": 2}
PACKETS = D2D | {"preset": "d2d-online", "time": {"slots": 3}}
CELLS = {
    "d2d": D2D,
    "d2d, rough": D2D | ROUGH,
    "d2d, one bit": D2D | {"surface": {"phase_bits": 1}},
    "shared": SHARED,
    "uplink, rough": SHARED | ROUGH | {"link": "uplink"},
    "packets": PACKETS,
    "miso": MISO | {"direct_path": True},
    "miso, rough": MISO | ROUGH | {"direct_path": True},
}
RUNS = MODES | {
    "defaults for D2D": {},
    "miso": {"scenario": MISO},
    "miso, per-channel": MODES["per-channel"] | {"scenario": MISO},
    "miso, model-based": {"scenario": MISO, "learner": {"algorithm": "model-based"}},
    "packets": {"scenario": PACKETS},
    "stock": {"learner": STOCK_PPO | {"train_batch_size_per_learner": 32, "minibatch_size": 32}},
    "moving, ppo": {"scenario": D2D | {"time": {"slots": 3}}, "learner": {"algorithm": "ppo"}},
}


def test_the_device_refuses_mixing():
    with gpu():
        there, here = torch.ones(3, device="cuda"), torch.ones(3)
        assert (there * 2 + here.to(there))[torch.arange(2)].device.type == "cuda"
        for mistake in (
            lambda: there + here,
            lambda: torch.cat([there, here]),
            lambda: here[there.long()],
            lambda: np.asarray(there),
            lambda: torch.rand(3, device="cuda", generator=torch.Generator()),
        ):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize("scenario", ["d2d", "d2d-dense", "d2d-online", "miso-3d"])
def test_draws_are_known_as_the_same_on_either_device(scenario):
    wanted = evaluate("random-phases", scenario, draws=8).fingerprint.to_numpy()
    with gpu():
        found = evaluate("random-phases", scenario, draws=16, device="cuda").fingerprint.to_numpy()
    assert are_among(found, wanted).tolist() == [True] * 8 + [False] * 8


@pytest.mark.parametrize("scenario", CELLS.values(), ids=CELLS)
def test_every_solver(scenario):
    ran, system = [], build_system(load_scenario(scenario))
    for name in ["no-irs", *system.schedulers] if scenario is PACKETS else system.solvers:
        options = {"draws": 1} | ({"effort": 0.02} if name in ("joint", "fp") else {})
        try:
            wanted = evaluate(name, scenario, **options)
        except IrslabError:  # it does not take this kind of cell
            continue
        with gpu():
            found = evaluate(name, scenario, device="cuda", **options)
        ran.append(name)
        pd.testing.assert_frame_equal(
            *(e.drop(columns="decision_ms") for e in (found, wanted)), rtol=1e-3
        )
    assert len(ran) >= 5, ran


@pytest.mark.parametrize("changes", RUNS.values(), ids=RUNS)
def test_every_learner_trains_resumes_and_is_scored(changes, tmp_path, short_search):
    learner = changes.get("learner", {})
    replays = learner.get("algorithm", "ddpg") in ("ddpg", "dqn")
    short = {"steps_per_iteration": 32}
    short |= {"warmup_steps": 16, "batch_size": 8, "updates_per_step": 1 / 16} if replays else {}
    base = {
        **TINY,
        "learner": {} if ":" in learner.get("algorithm", "") else TINY["learner"],
        "scenario": {} if "preset" in changes.get("scenario", {}) else TINY["scenario"],
        "budget": {"steps": 64},
        "resources": {"gpus": 1, "checkpoint_seconds": 0},
    } | ({} if "protocol" in changes else {"validation_draws": 2, "test_draws": 2})
    experiment = load_experiment(base, **changes | {"learner": learner | short})
    with gpu():
        run = Directory(tmp_path), *describe(Job("", experiment)), Plan()
        assert [row["steps"] > 0 for row in islice(train_in(*run), 2)] == [False, True]
        resumed = list(train_in(*run))
    assert resumed[0]["steps"] > 0 and resumed[-1]["updates"] > resumed[0]["updates"]
    assert (tmp_path / "draws.parquet").exists()


def test_a_full_gpu_is_named_as_the_cause(tmp_path, monkeypatch):
    full = Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory"))
    monkeypatch.setattr("irslab.launch.training.make_trainer", full)
    monkeypatch.setattr("irslab.physics.simulator.compute_sinr", full)
    with pytest.raises(IrslabError, match="GPU is out of memory; lower buffer_size"):
        list(train_in(Directory(tmp_path), *describe(Job("", load_experiment(TINY))), Plan()))
    with pytest.raises(IrslabError, match="GPU is out of memory; free some"):
        evaluate("no-irs", D2D, draws=1)


@pytest.mark.parametrize(
    ("kind", "name"),
    [(DDPGConfig, "Pendulum-v1"), (DQNConfig, "FrozenLake-v1"), (PPOConfig, "CartPole-v1")],
)
def test_a_gymnasium_env(kind, name):
    config = kind().environment(name).training(num_envs=2, steps_per_iteration=32)
    config = config if kind is PPOConfig else config.training(**TINY_REPLAY | {"warmup_steps": 8})
    with gpu():
        algorithm = config.learners(num_gpus_per_learner=1).build_algo()
        algorithm.train()
        algorithm.load_snapshot(algorithm.snapshot())
        assert np.isfinite(algorithm.train()["learners"]["loss"])
    algorithm.stop()


@pytest.mark.parametrize("scenario", [D2D | ROUGH, MISO, PACKETS])
def test_an_env(scenario):
    with gpu():
        env = parallel_env(scenario, device="cuda")
        env.reset(seed=0)
        observations = env.step({name: env.action_space(name).sample() for name in env.agents})[0]
        assert env.state() in env.state_space
    assert all(each in env.observation_space(name) for name, each in observations.items())
