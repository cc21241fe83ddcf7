import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from irslab.config import load_scenario
from irslab.config.evaluation import Evaluation
from irslab.errors import IrslabError
from irslab.evaluation import draw_set, evaluate
from irslab.evaluation.export import export_channels
from irslab.evaluation.methods import SOLVERS
from irslab.solvers.d2d.baselines import no_irs

SMALL = {
    "d2d": {"preset": "d2d", "num_cus": 3, "num_pairs": 2, "num_elements": 4},
    "miso": {
        "preset": "miso",
        "num_antennas": 3,
        "num_elements": 5,
        "direct_path": True,
        "user_weights": [0.7, 0.3],
    },
}
NON_IDEAL = {
    "surface": {"phase_bits": 2, "min_amplitude": 0.2, "phase_noise_kappa": 50},
    "knowledge": {"error_db": -20, "ageing_correlation": 0.99},
}
EVERY_SOLVER = [(system, name) for system in SOLVERS for name in SOLVERS[system]]
METRIC_COLUMNS = ["sum_se", "outage", "jain_fairness", "transmit_power_w", "energy_efficiency"]


def compute_d2d_rates(channels, decisions, scenario):
    """Return the rates of one draw from equations (1) and (2), link by link."""
    phi = np.exp(1j * decisions["phases_rad"]) if "phases_rad" in decisions else 0

    def compute_gain(direct, outbound, inbound):
        return abs(direct + (outbound * phi * inbound).sum()) ** 2

    h, cu_w, d2d_w = channels, decisions["cu_power_w"], decisions["d2d_power_w"]
    noise_w, sinrs = np.full(scenario.num_cus, scenario.noise_w), []
    for m, k in enumerate(decisions["block"]):
        if k >= 0:
            noise_w[k] += d2d_w[m] * compute_gain(h["tx_cu"][m, k], h["irs_cu"][k], h["tx_irs"][m])
            interference_w = cu_w[k] * compute_gain(h["bs_rx"][m], h["irs_rx"][m], h["bs_irs"])
            signal_w = d2d_w[m] * compute_gain(h["tx_rx"][m], h["irs_rx"][m], h["tx_irs"][m])
            sinrs.append(signal_w / (interference_w + scenario.noise_w))
    for k in range(scenario.num_cus):
        sinrs.append(
            cu_w[k] * compute_gain(h["bs_cu"][k], h["irs_cu"][k], h["bs_irs"]) / noise_w[k]
        )
    return np.log2(1 + np.array(sinrs))


def compute_miso_rates(channels, decisions, scenario):
    phi = np.exp(1j * decisions["phases_rad"]) if "phases_rad" in decisions else 0
    links = channels["bs_user"] + (channels["irs_user"] * phi) @ channels["bs_irs"]
    power_w = abs(links @ decisions["beamformer"]) ** 2
    sinrs = power_w.diagonal() / (power_w.sum(1) - power_w.diagonal() + scenario.noise_w)
    return np.log2(1 + sinrs) * scenario.user_weights


def drop_timings(table):
    return table.drop(columns="decision_ms")


@pytest.mark.parametrize(("system", "name"), EVERY_SOLVER)
def test_files_match_the_schema_and_decisions_reproduce_the_rates(system, name, tmp_path):
    evaluate(name, SMALL[system], draws=3, out=tmp_path)
    table = pd.read_parquet(tmp_path / "draws.parquet")
    columns = {"draw": "i", "layout": "i", "method": "O", "protocol": "O", "decision_ms": "f"}
    columns |= dict.fromkeys(METRIC_COLUMNS, "f") | {"fingerprint": "i"}
    if system == "d2d":
        columns |= {"served_se": "f", "cu_se": "f", "d2d_se": "f", "admitted_pairs": "i"}
        arrays = {
            "phases_rad": ((3, 4), "float64"),
            "block": ((3, 2), "int64"),
            "cu_power_w": ((3, 3), "float64"),
            "d2d_power_w": ((3, 2), "float64"),
        }
    else:
        arrays = {"phases_rad": ((3, 5), "float64"), "beamformer": ((3, 3, 2), "complex128")}
    if name in ("no-irs", "scheme-2"):
        del arrays["phases_rad"]
    assert {key: dtype.kind for key, dtype in table.dtypes.items()} == columns
    assert table["draw"].tolist() == [0, 1, 2]
    assert set(table["method"]) == {name}
    decisions = dict(np.load(tmp_path / "decisions.npz"))
    assert {key: (array.shape, array.dtype) for key, array in decisions.items()} == arrays

    export_channels(tmp_path / "channels.npz", Evaluation.of(SMALL[system], draws=3))
    channels = dict(np.load(tmp_path / "channels.npz"))
    compute_rates = compute_d2d_rates if system == "d2d" else compute_miso_rates
    for draw, stored in enumerate(table["sum_se"]):
        draw_channels = {key: array[draw].astype(complex) for key, array in channels.items()}
        decision = {key: array[draw] for key, array in decisions.items()}
        assert compute_rates(
            draw_channels, decision, load_scenario(SMALL[system])
        ).sum() == pytest.approx(stored)


@pytest.mark.parametrize(("system", "name"), EVERY_SOLVER)
def test_every_solver_respects_phase_quantisation(system, name, tmp_path):
    table = evaluate(name, SMALL[system] | NON_IDEAL, draws=2, out=tmp_path)
    assert (table["sum_se"] > 0).all()
    quarters = np.load(tmp_path / "decisions.npz").get("phases_rad", 0) / (np.pi / 2)
    assert quarters == pytest.approx(np.round(quarters), abs=1e-5)


def test_seed_determines_the_table():
    first, repeated, other = (evaluate("random", draws=4, seed=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(drop_timings(first), drop_timings(repeated), check_exact=True)
    assert not np.isin(other["sum_se"], first["sum_se"]).any()


def test_methods_get_equal_draws_and_mutating_them_has_no_effect():
    received_channels = []

    def mutate_channels(channels, scenario, rng):
        decision = no_irs(channels, scenario, rng)
        received_channels.append(channels.tx_rx.clone())
        channels.tx_rx.mul_(rng.uniform(10, 20))
        return decision

    table = evaluate(mutate_channels, draws=4, name="no-irs")
    pd.testing.assert_frame_equal(
        drop_timings(table), drop_timings(evaluate("no-irs", draws=4)).assign(protocol="own method")
    )
    evaluate(mutate_channels, draws=6)
    assert received_channels[0].equal(received_channels[1][:4])


def test_chunk_size_does_not_change_the_files(tmp_path, monkeypatch):
    unchunked = evaluate("no-irs", draws=5, out=tmp_path / "unchunked")
    monkeypatch.setattr("irslab.solvers.starts.WORKING_BYTES", 2 * load_scenario().draw_bytes)
    monkeypatch.setattr(draw_set, "ROW_GROUP", 4)
    chunked = evaluate("no-irs", draws=5, out=tmp_path / "chunked")
    assert pq.ParquetFile(tmp_path / "chunked/draws.parquet").num_row_groups == 2
    pd.testing.assert_frame_equal(drop_timings(unchunked), drop_timings(chunked))
    blocks = [
        np.load(tmp_path / name / "decisions.npz")["block"] for name in ("unchunked", "chunked")
    ]
    assert np.array_equal(*blocks)


def test_channel_file_sets_the_sizes_and_reproduces_the_reference_optimum(data, tmp_path):
    table = evaluate("no-irs", channels=data / "d2d-25x35x50.npz", out=tmp_path)
    expected = np.load(data / "d2d-25x35x50.expected.npz")["best_without_irs"]
    assert table["served_se"].to_numpy() == pytest.approx(expected, rel=1e-6)
    scenario = json.loads((tmp_path / "run.json").read_text())["settings"]["scenario"]
    assert (scenario["num_cus"], scenario["num_pairs"]) == (25, 35)


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("system", SMALL)
def test_exported_channels_reproduce_the_scenario_scores(system, suffix, tmp_path):
    file = tmp_path / f"channels{suffix}"
    export_channels(file, Evaluation.of(SMALL[system], draws=3, seed=7))
    simulated = evaluate("random-phases", SMALL[system], draws=3, seed=7)
    loaded = evaluate("random-phases", SMALL[system], channels=file, seed=7)
    pd.testing.assert_frame_equal(drop_timings(simulated), drop_timings(loaded))


def test_oversized_export_error_states_the_memory(tmp_path):
    with pytest.raises(IrslabError, match=r"draws: 100,000,000 would need [\d,.]+ GiB"):
        export_channels(tmp_path / "channels.npz", Evaluation(draws=10**8))


def test_directory_with_other_results_is_not_modified(tmp_path):
    evaluate("no-irs", draws=2, out=tmp_path)
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(IrslabError, match="holds other settings"):
        evaluate("random", draws=2, out=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_rejected_request_does_not_block_the_directory(tmp_path):
    with pytest.raises(IrslabError, match=r"8\^50"):
        evaluate("exhaustive", out=tmp_path)
    assert len(evaluate("exhaustive", SMALL["d2d"], draws=1, out=tmp_path)) == 1
