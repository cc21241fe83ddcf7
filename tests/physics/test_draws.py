"""Draw streams: correlation between draws, independence of streams, and channel knowledge."""

import copy
from itertools import combinations, product

import pytest
import torch

from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.physics.link import power_gain

MODES = ["fixed", "independent", "correlated"]
D2D_SCENARIO = load_scenario(num_cus=2, num_pairs=3, num_elements=4)
MISO_SCENARIO = load_scenario("miso-geometric", num_antennas=2, num_users=3, num_elements=4)
IMPERFECT = {
    "knowledge": {"error_db": -10, "ageing_correlation": 0.9},
    "surface": {"phase_noise_kappa": 5},
}


def collect_tensors(draws):
    known = {f"known {name}": tensor for name, tensor in draws.known.get_tensors().items()}
    return (
        draws.true.get_tensors() | known | {"noise": draws.phase_error_rad, "layout": draws.layout}
    )


def assert_tensors_close(first, second):
    """Vectorised and scalar kernels may round the last bits of a small channel differently."""
    for name, tensor in first.items():
        scale = tensor.abs().max().item()
        torch.testing.assert_close(tensor, second[name], rtol=1e-5, atol=1e-6 * scale)


def measure_correlation(first, second):
    """Return the correlation coefficient over the draws, averaged over the entries."""
    first, second = first - first.mean(0), second - second.mean(0)
    norms = (power_gain(first).mean(0) * power_gain(second).mean(0)).sqrt()
    return ((first * second.conj()).mean(0).real / norms).mean().item()


@pytest.mark.parametrize("system", [D2D_SCENARIO, MISO_SCENARIO], ids=["d2d", "miso"])
@pytest.mark.parametrize(("layouts", "fading"), list(product(MODES, MODES)))
def test_draws_do_not_depend_on_chunking_or_on_a_restart(system, layouts, fading):
    scenario = system.replace(layouts=layouts, fading=fading, draws_per_layout=3, **IMPERFECT)
    expected = collect_tensors(DrawStream(scenario, 5, num_envs=2).take(8))
    stream = DrawStream(scenario, 5, num_envs=2)
    parts = [collect_tensors(stream.take(steps)) for steps in (1, 3)]
    state = copy.deepcopy(stream.get_state())
    parts.append(collect_tensors(stream.take(4)))
    assert_tensors_close(
        expected, {name: torch.cat([part[name] for part in parts]) for name in expected}
    )
    restarted = DrawStream(scenario, 5, num_envs=2)
    restarted.set_state(state)
    torch.testing.assert_close(collect_tensors(restarted.take(4)), parts[-1], rtol=0, atol=0)


def test_seeds_purposes_workers_and_envs_have_distinct_draws():
    scenario, samples = D2D_SCENARIO.replace(**IMPERFECT), []
    for seed, purpose, worker in product([0, 1, 2], ["train", "validation", "test"], [0, 1, 2]):
        stream = DrawStream(scenario, seed, purpose, worker=worker, num_envs=2)
        noise = stream.take(3).phase_error_rad
        fading = stream.normals["fading"].take(3, stream.device)["bs_cu"]
        samples.append((stream.sites["cu"].plane_m.real, noise, fading))
    for source in zip(*samples, strict=True):
        rows = torch.cat(source)
        assert len(rows.unique(dim=0)) == len(rows)


@pytest.mark.parametrize(("mode", "expected"), list(zip(MODES, [1, 0, 0.8], strict=True)))
def test_fading_has_the_autocorrelation_of_its_mode(mode, expected):
    scenario = D2D_SCENARIO.replace(layouts="fixed", fading=mode, fading_correlation=0.8)
    steps = DrawStream(scenario, num_envs=500).take(12).true.tx_cu.unflatten(0, (12, 500))
    steps = steps / power_gain(steps).mean((0, 1)).sqrt()
    for lag in (1, 3):
        actual = (steps[lag:] * steps[:-lag].conj()).real.mean().item()
        assert actual == pytest.approx(expected**lag, abs=0.02)
    assert power_gain(steps).mean((1, 2, 3)).tolist() == pytest.approx([1] * 12, abs=0.07)


@pytest.mark.parametrize(
    ("mode", "min_distance_m", "max_distance_m"),
    [("fixed", 0, 1e-3), ("independent", 400, 500), ("correlated", 5, 30)],
)
def test_layouts_have_the_displacement_of_their_mode(mode, min_distance_m, max_distance_m):
    stream = DrawStream(D2D_SCENARIO.replace(layouts=mode), num_envs=300)
    stream.take(2)
    before, after = stream.sites["cu"].plane_m.chunk(2)
    assert min_distance_m <= (after - before).abs().mean() <= max_distance_m


def test_layout_is_constant_for_draws_per_layout():
    stream = DrawStream(D2D_SCENARIO.replace(draws_per_layout=2), num_envs=2)
    draws = stream.take(3)
    assert draws.layout.tolist() == [0, 1, 0, 1, 2, 3]
    for first, second in combinations(range(6), 2):
        has_same_positions = (
            stream.sites["cu"].plane_m[first].allclose(stream.sites["cu"].plane_m[second])
        )
        assert has_same_positions == (draws.layout[first] == draws.layout[second])
        assert not draws.true.bs_cu[first].equal(draws.true.bs_cu[second])


def test_fixed_draws_depend_only_on_fixed_seed():
    fixed = D2D_SCENARIO.replace(layouts="fixed", fading="fixed")
    training_channel = DrawStream(fixed, 1, "train", worker=2).take().true.bs_cu
    assert DrawStream(fixed, 9, "test").take().true.bs_cu.equal(training_channel)
    assert not DrawStream(fixed.replace(fixed_seed=1), 1).take().true.bs_cu.equal(training_channel)


@pytest.mark.parametrize("scenario", [D2D_SCENARIO, MISO_SCENARIO], ids=["d2d", "miso"])
def test_knowledge_and_hardware_do_not_change_the_true_channels(scenario):
    ideal, imperfect = (
        DrawStream(variant).take(4) for variant in (scenario, scenario.replace(**IMPERFECT))
    )
    for name, true in ideal.true.get_tensors().items():
        assert true.equal(getattr(imperfect.true, name)) and true.equal(getattr(ideal.known, name))
        assert not true.equal(getattr(imperfect.known, name))
    assert ideal.phase_error_rad is None


@pytest.mark.parametrize("from_file", [False, True])
def test_estimation_error_has_its_stated_power(from_file):
    scenario = D2D_SCENARIO.replace(
        layouts="fixed", panel={"facing_deg": None}, knowledge={"error_db": -10}
    )
    stored = DrawStream(scenario).take(4000).true.numpy() if from_file else None
    draws = DrawStream(scenario, stored=stored).take(4000)
    for name, true in draws.true.get_tensors().items():
        error = getattr(draws.known, name) - true
        ratio = power_gain(error).mean(0) / power_gain(true).mean(0)
        assert ratio.flatten().tolist() == pytest.approx([0.1] * ratio.numel(), rel=0.1)
        assert measure_correlation(error, true) == pytest.approx(0, abs=0.04)


def test_ageing_decorrelates_the_fading_and_keeps_the_line_of_sight():
    scenario = D2D_SCENARIO.replace(
        layouts="fixed", panel={"facing_deg": None}, knowledge={"ageing_correlation": 0.7}
    )
    draws = DrawStream(scenario).take(4000)
    for name, true in draws.true.get_tensors().items():
        known, gain = getattr(draws.known, name), power_gain(true).mean(0)
        assert measure_correlation(known, true) == pytest.approx(0.7, abs=0.02)
        assert (power_gain(known).mean(0) / gain).mean().item() == pytest.approx(1, abs=0.04)
        assert (power_gain((known - true).mean(0)) / gain).max() < 0.003


def test_estimate_of_an_absent_direct_path_is_zero():
    assert not DrawStream(load_scenario("miso", **IMPERFECT)).take(2).known.bs_user.any()


def test_stream_cycles_through_stored_channels():
    stored = DrawStream(D2D_SCENARIO).take(3).true.numpy()
    stream = DrawStream(D2D_SCENARIO, stored=stored, num_envs=2)
    replayed = torch.cat([stream.take(steps).true.tx_cu for steps in (1, 2)])
    assert (replayed.numpy() == stored["tx_cu"][[0, 1, 2, 0, 1, 2]]).all()
