from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from irslab.config import load_scenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score
from irslab.solvers.d2d.one_to_one.allocation import (
    SnrEstimate,
    allocate_powers,
    allocate_resources,
)
from irslab.solvers.network_estimate import NetworkEstimate

SHARES = np.union1d(np.linspace(0, 1, 41), np.geomspace(1e-4, 1, 120))


def draw_direct_channels(scenario, rng, count, levels_db=(-10, 25), zero_fraction=0.0):
    """Return direct channels whose SNRs at the CUs' power limit are spread over `levels_db`."""
    arrays = {}
    for name, shape in DrawStream(scenario).shapes.items():
        snr = 10 ** (rng.uniform(*levels_db, (count, *shape)) / 10)
        snr *= rng.random(snr.shape) >= zero_fraction
        arrays[name] = torch.tensor((snr * scenario.noise_w / scenario.cu_power_w) ** 0.5 + 0j)
    return D2DChannels(**arrays)


def estimate_direct_snr(channels, scenario):
    return SnrEstimate.from_estimate(
        NetworkEstimate.from_channels(channels, scenario), None, scenario.surface
    )


def score_exact_allocation(channels, scenario):
    allocation = allocate_resources(estimate_direct_snr(channels, scenario), scenario)
    return score(channels, D2DDecision.from_links(None, allocation, scenario), scenario)


def search_grid(gain, scenario):
    """Return one draw's best served SE over all assignments and a grid of both powers."""
    cu_w, d2d_w = SHARES[:, None] * scenario.cu_power_w, SHARES * scenario.d2d_power_w

    def maximize_block_se(cu, pair, pair_power_w):
        interference_w = pair_power_w * gain["tx_cu"][pair, cu]
        cu_rate = np.log2(1 + cu_w * gain["bs_cu"][cu] / (interference_w + scenario.noise_w))
        interference_w = cu_w * gain["bs_rx"][pair]
        d2d_rate = np.log2(
            1 + pair_power_w * gain["tx_rx"][pair] / (interference_w + scenario.noise_w)
        )
        d2d_rate *= d2d_rate >= scenario.d2d_min_rate
        return ((cu_rate + d2d_rate) * (cu_rate >= scenario.cu_min_rate)).max()

    cus, pairs = range(scenario.num_cus), range(scenario.num_pairs)
    table = [
        [*(maximize_block_se(cu, pair, d2d_w) for pair in pairs), maximize_block_se(cu, 0, 0)]
        for cu in cus
    ]
    return max(
        sum(table[cu][pair] for cu, pair in enumerate(assignment))
        for assignment in product([*pairs, -1], repeat=len(cus))
        if all(assignment.count(pair) <= 1 for pair in pairs)
    )


@pytest.mark.parametrize(("cus", "pairs"), [(1, 1), (3, 2), (2, 3), (3, 3)])
@pytest.mark.parametrize(
    ("changes", "zero_fraction"),
    [
        ({}, 0),
        ({}, 0.3),
        ({"cu_min_rate": 0, "d2d_min_rate": 0}, 0),
        ({"cu_min_rate": 0, "d2d_min_rate": 0}, 0.3),
        ({"cu_min_rate": 0, "d2d_min_rate": 2}, 0.3),
        ({"cu_min_rate": 2, "d2d_min_rate": 0}, 0.3),
        ({"cu_min_rate": 1.5, "d2d_min_rate": 0.1, "d2d_power_dbm": 14}, 0),
        ({"cu_min_rate": 0.1, "d2d_min_rate": 3, "d2d_power_dbm": 30}, 0),
    ],
)
def test_exact_allocation_is_at_most_two_percent_above_grid_search(
    cus, pairs, changes, zero_fraction
):
    scenario = load_scenario(num_cus=cus, num_pairs=pairs, num_elements=1, **changes)
    channels = draw_direct_channels(
        scenario, np.random.default_rng(0), 12, zero_fraction=zero_fraction
    )
    for draw, exact in enumerate(score_exact_allocation(channels, scenario)["served_se"]):
        gain = {name: abs(array[draw]) ** 2 for name, array in channels.numpy().items()}
        grid_se = search_grid(gain, scenario)
        assert grid_se - 1e-9 <= exact <= grid_se * 1.02 + 1e-9


@pytest.mark.parametrize("min_rate", [0, 0.3])
def test_zero_channels_give_zero_se_with_finite_gradients(min_rate):
    scenario = load_scenario(num_cus=2, num_pairs=3, cu_min_rate=min_rate, d2d_min_rate=min_rate)
    channels = draw_direct_channels(scenario, np.random.default_rng(0), 1, zero_fraction=1)
    metrics = score_exact_allocation(channels.map(torch.Tensor.requires_grad_), scenario)
    assert metrics["served_se"] == 0 and metrics["admitted_pairs"] == 0
    metrics["served_se"].backward()
    assert channels.bs_cu.grad.isfinite().all() and channels.tx_cu.grad.isfinite().all()


@given(seed=st.integers(0, 999), cu_rate=st.floats(0.01, 8), d2d_rate=st.floats(0.01, 8))
def test_every_assigned_pair_is_served(seed, cu_rate, d2d_rate):
    scenario = load_scenario(
        num_cus=4, num_pairs=3, num_elements=1, cu_min_rate=cu_rate, d2d_min_rate=d2d_rate
    )
    channels = draw_direct_channels(scenario, np.random.default_rng(seed), 20, (-40, 100))
    allocation = allocate_powers(
        estimate_direct_snr(channels, scenario), torch.tensor([[2, -1, 0]] * 20), scenario
    )
    metrics = score(channels, D2DDecision.from_links(None, allocation, scenario), scenario)
    assert metrics["admitted_pairs"].equal((allocation.block[:, 4:] >= 0).sum(1))
    assert (
        metrics["served_se"] <= score_exact_allocation(channels, scenario)["served_se"] + 1e-9
    ).all()
