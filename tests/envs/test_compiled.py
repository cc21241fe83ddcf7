"""A compiled step is the eager one."""

import copy
import shutil

import numpy as np
import pytest

from irslab.config.experiment import load_experiment
from irslab.envs import batched_env, parallel_env
from irslab.errors import IrslabError
from irslab.evaluation import TrainedPolicy
from irslab.physics.draws import DrawStream

SMALL = {"num_cus": 2, "num_pairs": 3, "num_elements": 6}
ROUGH = {"knowledge": {"error_db": -10}, "surface": {"phase_noise_kappa": 5, "min_amplitude": 0.3}}
MISO = {"preset": "miso", "num_antennas": 3, "num_users": 2, "num_elements": 4}
SHARED = SMALL | {"link": "uplink", "pairs_per_block": None, "num_antennas": 2}


def assert_close(actual, expected):
    if isinstance(expected, tuple | dict):
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_close(actual[key], expected[key])
    else:
        np.testing.assert_allclose(actual, expected, atol=5e-3, rtol=1e-3)


def assert_steps_alike(scenario, **settings):
    eager, compiled = (
        batched_env(scenario, 2, slots=3, compile=c, **settings) for c in (False, True)
    )
    rng = np.random.default_rng(0)
    for seed in (0, None):
        assert_close(compiled.reset(seed), eager.reset(seed))
        for _ in range(3):
            action, compiled = rng.uniform(-1, 1, eager.action_shape), copy.deepcopy(compiled)
            assert_close(compiled.step(action), eager.step(action))
        assert_close(compiled.state(), eager.state())
        assert_close(compiled.decision().numpy(), eager.decision().numpy())


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_compiled_and_eager_steps_agree():
    assert_steps_alike(SMALL)


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        (SMALL | ROUGH, {"reward_gain": True, "irs_action": "rates", "allocation": "solver"}),
        (SHARED, {"observation": "interference"}),
        (MISO, {}),
    ],
)
def test_the_traced_arithmetic_of_other_cells_agrees(scenario, settings, monkeypatch):
    monkeypatch.setattr("torch._inductor.compile", lambda graph, *_: graph)  # C++ takes a minute
    assert_steps_alike(scenario, **settings)


def test_a_compiled_policy_decides_as_the_eager_one_with_its_own_weights(monkeypatch):
    monkeypatch.setattr("torch._inductor.compile", lambda graph, *_: graph)
    decisions = []
    for seed in (0, 1):
        env = {"slots": 3, "irs_steps": 1}
        experiment = load_experiment({"scenario": SMALL, "env": env, "seed": seed})
        policy, scenario = TrainedPolicy(experiment, {}).build_untrained(), experiment.scenario
        compiled, stream = policy.compiled(), DrawStream(scenario)
        for _ in range(2):
            known = stream.take(2).known
            assert_close(
                actual := compiled(known, scenario).numpy(), policy(known, scenario).numpy()
            )
        decisions.append(actual["d2d_power_w"])
    assert not np.allclose(*decisions)


def test_a_step_that_cannot_be_compiled_is_refused():
    with pytest.raises(IrslabError, match=r"compile: .*never branches"):
        parallel_env(SHARED, allocation="solver", irs_action="rates", compile=True).reset()
    with pytest.raises(IrslabError, match=r"compile: .*static draws"):
        parallel_env("d2d-online", compile=True)
