"""Invariants of every D2D solver under one-to-one reuse."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.errors import IrslabError
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score
from irslab.solvers import starts
from irslab.solvers.d2d import SOLVERS, joint
from irslab.solvers.d2d.bound import upper_bound

LOW_EFFORT_SOLVERS = SOLVERS | {"joint": partial(joint, effort=0.02)}
SMALL = {"num_cus": 2, "num_pairs": 2, "num_elements": 3}


def check_solvers(scenario, channels, seed=0):
    """Check and return each solver's served SE. `score` raises if a constraint is violated."""
    bound = upper_bound(channels, scenario)
    values = {}
    for name, solver in LOW_EFFORT_SOLVERS.items():
        decision = solver(channels, scenario, np.random.default_rng(seed))
        metrics = score(channels, decision, scenario)
        values[name] = metrics["served_se"]
        assert (values[name] <= bound + 1e-9).all(), name
        if decision.phases_rad is not None:
            assert ((decision.phases_rad > 0) & (decision.phases_rad <= 2 * np.pi)).all(), name
        if name != "random":
            assert torch.equal(metrics["admitted_pairs"], (decision.block >= 0).sum(1)), name
    assert (values["joint"] >= values["random-phases"] - 1e-9).all()
    assert (values["no-irs"] >= values["scheme-2"] - 1e-9).all()
    return values


@given(
    sizes=st.tuples(st.integers(1, 4), st.integers(1, 4), st.integers(1, 3)),
    noise=st.sampled_from([-250, -174, -144, -100]),
    rates=st.tuples(*[st.sampled_from([0, 0.3, 6])] * 2),
    bits=st.sampled_from([None, 1, 2]),
    min_amplitude=st.sampled_from([1, 0.2, 0]),
    seed=st.integers(0, 1000),
)
def test_decisions_are_feasible_and_below_the_bound(sizes, noise, rates, bits, min_amplitude, seed):
    scenario = load_scenario(
        **dict(zip(SMALL, sizes, strict=True)),
        noise_dbm_per_hz=noise,
        cu_min_rate=rates[0],
        d2d_min_rate=rates[1],
        surface={"phase_bits": bits, "min_amplitude": min_amplitude},
    )
    check_solvers(scenario, DrawStream(scenario, seed).take(4).true, seed)


@pytest.mark.parametrize("sizes", [(1, 3, 2), (3, 1, 2), (3, 3, 1), (2, 5, 2), (1, 1, 1)])
def test_smallest_sizes_and_more_pairs_than_blocks(sizes):
    scenario = load_scenario(**dict(zip(SMALL, sizes, strict=True)))
    values = check_solvers(scenario, DrawStream(scenario).take(4).true.double())
    assert all(value.all() for name, value in values.items() if name != "random")


def test_zero_channels_give_zero_se():
    scenario = load_scenario(**SMALL)
    values = check_solvers(scenario, DrawStream(scenario).take(2).true.map(torch.zeros_like))
    assert not any(value.any() for value in values.values())


def test_no_pair_is_served_when_every_cu_is_in_outage():
    scenario = load_scenario(**SMALL, cu_power_dbm=-100)
    values = check_solvers(scenario, DrawStream(scenario).take(4).true)
    assert not any(value.any() for value in values.values())


def test_surface_serves_links_with_no_direct_paths():
    scenario = load_scenario(**SMALL)
    channels = DrawStream(scenario).take(4).true
    direct = {name: 0 * link for name, link in channels.get_tensors().items() if "irs" not in name}
    values = check_solvers(scenario, replace(channels, **direct))
    assert not values["no-irs"].any()
    assert values["joint"].all() and values["scheme-1"].all()


@pytest.mark.parametrize("name", list(LOW_EFFORT_SOLVERS))
def test_same_seed_gives_same_decision_in_inference_mode(name):
    scenario = load_scenario(**SMALL, knowledge={"error_db": -10})
    first = LOW_EFFORT_SOLVERS[name](
        DrawStream(scenario).take(2).known, scenario, np.random.default_rng(1)
    )
    with torch.inference_mode():
        second = LOW_EFFORT_SOLVERS[name](
            DrawStream(scenario).take(2).known, scenario, np.random.default_rng(1)
        )
    np.testing.assert_equal(second.numpy(), first.numpy())


def test_results_do_not_depend_on_chunk_size(monkeypatch):
    scenario = load_scenario(num_cus=2, num_pairs=2, num_elements=2, surface={"phase_bits": 1})
    channels = DrawStream(scenario).take(3).true
    unchunked = check_solvers(scenario, channels)
    monkeypatch.setattr(starts, "WORKING_BYTES", 1)
    torch.testing.assert_close(check_solvers(scenario, channels), unchunked)


@pytest.mark.parametrize("effort", [0, -1, float("nan"), float("inf")])
def test_joint_rejects_effort_that_is_not_positive_and_finite(effort):
    scenario = load_scenario(**SMALL)
    with pytest.raises(IrslabError, match="effort"):
        joint(DrawStream(scenario).take(1).true, scenario, np.random.default_rng(0), effort=effort)
