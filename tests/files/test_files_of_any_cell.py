"""Channel files hold what a cell needs, and one that does not is refused."""

import numpy as np
import pytest
from hypothesis import given, settings

from irslab.config import load_scenario
from irslab.config.evaluation import Evaluation
from irslab.envs import parallel_env
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.evaluation.export import export_channels
from irslab.physics.draws import DrawStream
from irslab.results.channel_files import load_channels
from tests.cells import cells

UPLINK = {"preset": "d2d-dense", "link": "uplink"}


@pytest.fixture
def dense(data):
    return dict(np.load(data / "d2d-dense.npz"))


@pytest.fixture
def saved(tmp_path):
    def save(arrays):
        np.savez(tmp_path / "own.npz", **arrays)
        return tmp_path / "own.npz"

    return save


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@settings(max_examples=20)
@given(scenario=cells(rough=False))
def test_any_cell_survives_a_file(tmp_path_factory, suffix, scenario):
    path = tmp_path_factory.mktemp("cell") / f"drawn{suffix}"
    export_channels(path, Evaluation.of(scenario, draws=6))
    fitted, stored, _ = load_channels(path, None, scenario)
    assert fitted == scenario.for_file()
    np.testing.assert_equal(stored, DrawStream(scenario).take(6).true.numpy())


@pytest.mark.parametrize(
    ("scenario", "absent"),
    [
        ("d2d-dense", "tx_other_rx"),
        ("d2d-dense", "bs_rx"),
        ("d2d-dense", "tx_irs"),
        (UPLINK, "tx_bs"),
        (UPLINK, "cu_rx"),
    ],
)
def test_a_needed_array_is_never_made_up(dense, saved, scenario, absent):
    path = saved({name: each for name, each in dense.items() if name != absent})
    with pytest.raises(IrslabError, match=absent):
        evaluate("random", scenario, channels=path)
    with pytest.raises(IrslabError, match=absent):
        parallel_env(scenario, channels=path)


def test_a_direct_path_that_the_scenario_asks_for_is_never_made_up(saved):
    path = saved({"bs_irs": np.ones((2, 4, 3)), "irs_user": np.ones((2, 5, 4))})
    assert len(evaluate("random-phases", "miso", channels=path)) == 2
    with pytest.raises(IrslabError, match="bs_user"):
        evaluate("random-phases", "miso-3d", channels=path)


def test_what_the_scenario_does_not_need_is_ignored(data, dense, saved):
    expected = evaluate("random", "d2d-dense", channels=data / "d2d-dense.npz").sum_se
    np.einsum("smm->sm", dense["tx_other_rx"])[...] = np.nan
    path = saved(dense | {"tx_bs": np.full(3, np.nan), "cu_rx": np.array(["text"])})
    assert evaluate("random", "d2d-dense", channels=path).sum_se.equals(expected)


def test_a_file_of_pairs_alone_needs_no_scenario(dense, saved):
    path = saved({name: dense[name] for name in ("tx_rx", "tx_other_rx")})
    scenario = load_channels(path, None, None).scenario
    assert (scenario.num_cus, scenario.num_elements, scenario.block_limit) == (0, 0, 20)


def test_the_options_of_a_cell_leave_its_other_draws_as_they_were():
    plain = load_scenario(num_cus=3, num_pairs=4)
    before = DrawStream(plain).take(5).true.numpy()
    after = DrawStream(plain.replace(pairs_per_block=None, num_blocks=5)).take(5).true.numpy()
    assert after.pop("tx_other_rx").any()
    np.testing.assert_equal(after, before)


def test_decisions_hold_unit_beams_on_a_downlink_alone(data, tmp_path):
    for name, scenario in {"down": "d2d-dense", "up": UPLINK}.items():
        evaluate("random", scenario, channels=data / "d2d-dense.npz", out=tmp_path / name)
    beams = np.load(tmp_path / "down/decisions.npz")["beamformer"]
    assert beams.shape == (4, 5, 4) and np.allclose(np.linalg.norm(beams, axis=-1), 1)
    assert "beamformer" not in np.load(tmp_path / "up/decisions.npz")
