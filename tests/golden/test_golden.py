"""Draws, decisions and scores equal those recorded for each preset and method."""

import numpy as np
import pytest
import torch

from irslab.physics.system import build_system
from tests.golden import cases

SCORE_TOLERANCE = 0.005
SCORES = ("served_se", "sum_se", "lost_share")


@pytest.fixture(scope="module")
def load_record():
    with np.load(cases.GOLDEN_PATH) as archive:
        yield lambda prefix: {
            key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)
        }


def assert_projections_close(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for key, values in expected.items():
        atol = tolerance * abs(values[0])
        np.testing.assert_allclose(actual[key], values, rtol=0, atol=atol, err_msg=key)


@pytest.mark.parametrize("name", cases.SCENARIOS)
def test_draws_equal_recorded_draws(load_record, name):
    assert_projections_close(cases.record_draws(name), load_record(f"draws/{name}/"), 1e-5)


@pytest.mark.parametrize("case", cases.ENVS)
def test_env_matches_recorded_episode(load_record, case):
    assert_projections_close(cases.record_env(case), load_record(f"env/{case}/"), SCORE_TOLERANCE)


@pytest.mark.parametrize(("name", "method"), cases.METHOD_CASES)
def test_method_reaches_recorded_scores(load_record, name, method):
    actual, expected = cases.record_method(name, method), load_record(f"method/{name}/{method}/")
    assert actual.keys() == expected.keys()
    keys = expected.keys() & {f"mean {score}" for score in SCORES}
    assert keys
    for key in keys:
        assert actual[key] == pytest.approx(expected[key], rel=SCORE_TOLERANCE), key


@pytest.mark.parametrize(
    ("name", "method"),
    [case for case in cases.METHOD_CASES if case[0] not in cases.ONLINE_SCENARIOS],
)
def test_recorded_decision_has_recorded_metrics(load_record, name, method):
    prefix = f"method/{name}/{method}/"
    tensors = {key: torch.tensor(value) for key, value in load_record(prefix + "decision ").items()}
    decision_type = build_system(cases.build_scenario(name)).decision_type
    actual = cases.score_decision(name, decision_type(**{"phases_rad": None} | tensors))
    for key, expected in load_record(prefix + "score ").items():
        np.testing.assert_allclose(actual[f"score {key}"], expected, rtol=1e-4, err_msg=key)
