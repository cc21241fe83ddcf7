"""Results are pooled and paired by content, and errors name the invalid plug-in or file."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch

from irslab.analysis import load, paired, summary
from irslab.analysis.report import write_report
from irslab.config import load_scenario
from irslab.config.evaluation import Evaluation
from irslab.config.experiment import load_experiment
from irslab.envs import parallel_env, vector_env
from irslab.errors import IrslabError
from irslab.evaluation import TrainedPolicy, evaluate, load_policy
from irslab.evaluation.export import export_channels
from irslab.physics.draws import DrawStream
from irslab.results.fingerprints import are_among, draw_fingerprints, unified
from irslab.results.tables import read_table
from irslab.solvers.d2d import SOLVERS
from irslab.storage.directory import Directory

SMALL = {"num_cus": 3, "num_pairs": 2, "num_elements": 6}
CUSTOM_PATH_LOSS = SMALL | {"propagation": {"path_loss": "mine:gain"}}


def test_fingerprint_is_robust_to_rounding_and_distinguishes_draws():
    channels = DrawStream(load_scenario()).take(2000).true.numpy()
    rng, fingerprints = np.random.default_rng(0), draw_fingerprints(channels)
    rounded = {k: v * (1 + 2e-5 * rng.standard_normal(v.shape)) for k, v in channels.items()}
    rounded_fingerprints = draw_fingerprints(rounded)
    assert (rounded_fingerprints != fingerprints).any()
    assert are_among(rounded_fingerprints, fingerprints).all()
    assert len(set(unified(np.r_[fingerprints, rounded_fingerprints]))) == 2000
    attenuated = draw_fingerprints(channels | {"tx_cu": 0.9 * channels["tx_cu"]})
    assert not are_among(attenuated, fingerprints).any()


def decide_randomly(channels, scenario, rng):
    return SOLVERS["random"](channels, scenario, np.random.default_rng())


def test_seeds_of_a_custom_learner_are_pooled_and_not_a_solver(tmp_path):
    for seed in range(3):
        evaluate(decide_randomly, SMALL, name="Mine", training_seed=seed, out=tmp_path / str(seed))
    assert summary(load(tmp_path)).share.isna().all()
    solver_score = evaluate("no-irs", SMALL, out=tmp_path / "solver").served_se.mean()
    row = summary(load(tmp_path)).set_index("method").loc["Mine"]
    assert (row.seeds, row.protocol) == (3, "policy")
    assert row.share == pytest.approx(row.score / solver_score)


def test_seeds_with_partly_unmatched_draws_are_not_paired(tmp_path):
    for seed in range(2):
        evaluate(decide_randomly, SMALL, training_seed=seed, seed=seed, out=tmp_path / str(seed))
    evaluate("no-irs", SMALL, out=tmp_path / "solver")
    assert paired(load(tmp_path)).empty


def test_custom_method_is_not_the_reference_solver(tmp_path):
    evaluate(decide_randomly, SMALL, draws=5, out=tmp_path)
    (row,) = summary(load(tmp_path)).itertuples()
    assert row.protocol == "own method"
    assert np.isnan(row.share)


def test_draws_of_an_edited_path_loss_are_paired_only_if_equal(write_module, tmp_path):
    source = "def gain(distance_m, exponent):\n    return {} * distance_m ** -exponent\n{}"
    for name, edit in {"no-irs": (1, ""), "scheme-2": (1, "X = 1"), "random": (9, "")}.items():
        write_module(source.format(*edit))
        evaluate(name, CUSTOM_PATH_LOSS, draws=5, out=f"out/{name}")
    table = paired(load("out"), "no-irs", by="scenario.code")
    assert (table.method.tolist(), table.draws.tolist()) == (["scheme-2"], [5])


def test_draws_of_an_unseeded_path_loss_are_not_paired(write_module):
    write_module("import torch\ndef gain(d, exponent):\n    return torch.rand_like(d) / d**2")
    for name in ("no-irs", "random"):
        evaluate(name, CUSTOM_PATH_LOSS, draws=5, out=f"out/{name}")
    assert paired(load("out")).empty


def test_path_loss_generator_is_seeded_by_the_layout(write_module):
    write_module("def gain(d, exponent, rng):\n    return rng.random(d.shape) / d.numpy() ** 2")
    long_scores, short_scores = (
        evaluate("no-irs", CUSTOM_PATH_LOSS, draws=draws).served_se for draws in (9, 4)
    )
    assert long_scores[:4].tolist() == pytest.approx(short_scores.tolist(), rel=1e-4)
    write_module("def gain(d, exponent):\n    return 0.5 / d.numpy() ** 2")
    assert (evaluate("no-irs", CUSTOM_PATH_LOSS, draws=4).served_se != short_scores).all()


def test_reward_generator_is_seeded_by_the_env_seed(write_module):
    write_module("def reward(outcome, scenario, rng):\n    return rng.random(outcome.block.shape)")
    env, rewards = parallel_env(SMALL, reward="mine:reward"), []
    for seed in (1, 1, 2):
        env.reset(seed=seed)
        rewards.append(env.step(dict.fromkeys(env.agents, np.zeros(9)))[1])
    assert rewards[0] == rewards[1] != rewards[2]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("-20 - 10 * exponent * d.log10()", r"negative values; .*10 \*\* \(gain_db / 10\)"),
        ("20 + 10 * exponent * d.log10()", r"grow with distance; .*-loss_db"),
        ("1e-6", r"returned the shape \(1,\)"),
        ("d / 0", "not finite"),
        ("d.nothing", r"path_loss: mine:gain raised AttributeError at .*line 2"),
    ],
)
def test_invalid_path_loss_error_names_the_cause(write_module, body, message):
    write_module(f"def gain(d, exponent):\n    return {body}")
    with pytest.raises(IrslabError, match=message):
        evaluate("no-irs", CUSTOM_PATH_LOSS, draws=2)


@pytest.mark.parametrize(
    "layout_settings",
    [{"draws_per_layout": 50}, {"layouts": "correlated", "layout_correlation": 0.9}],
)
@pytest.mark.parametrize("file", ["a.npz", "a.mat"])
def test_export_preserves_the_interval_of_correlated_draws(layout_settings, file, tmp_path):
    export_channels(tmp_path / file, Evaluation.of(SMALL | layout_settings))
    evaluate("no-irs", SMALL | layout_settings, out=tmp_path / "simulated")
    evaluate("no-irs", channels=tmp_path / file, out=tmp_path / "loaded")
    simulated, loaded = (summary(load(tmp_path / name)).loc[0] for name in ("simulated", "loaded"))
    assert [loaded.low, loaded.high] == pytest.approx([simulated.low, simulated.high])


def test_export_pairs_with_its_source_draws(tmp_path):
    export_channels(tmp_path / "a.npz", Evaluation.of(SMALL, draws=9, seed=4))
    evaluate("no-irs", SMALL, draws=6, seed=4, out=tmp_path / "simulated")
    evaluate("random", channels=tmp_path / "a.npz", out=tmp_path / "loaded")
    assert paired(load(tmp_path)).draws.tolist() == [6]


def test_bit_flip_never_changes_a_table_silently(tmp_path):
    evaluate("no-irs", SMALL, draws=40, out=tmp_path)
    file, directory = tmp_path / "draws.parquet", Directory(tmp_path)
    original_bytes, expected, error_count = file.read_bytes(), read_table(directory, file.name), 0
    for bit in np.random.default_rng(0).integers(8 * len(original_bytes), size=600):
        flipped = bytearray(original_bytes)
        flipped[bit // 8] ^= 1 << bit % 8
        file.write_bytes(flipped)
        try:
            assert read_table(directory, file.name).to_pydict() == expected.to_pydict()
        except IrslabError as error:
            assert str(file) in str(error)
            error_count += 1
    assert error_count > 100


def test_corrupt_weights_are_rejected(tmp_path):
    policy = TrainedPolicy(load_experiment(scenario=SMALL), {}).build_untrained()
    file = tmp_path / "mine.safetensors"
    content = bytearray(policy.to_bytes())
    content[-4] ^= 1
    file.write_bytes(content)
    with pytest.raises(IrslabError, match=r"mine\.safetensors is damaged"):
        load_policy(file)
    weights = safetensors.torch.load(policy.to_bytes())
    weights["network.head.bias"][0] = float("nan")
    file.write_bytes(TrainedPolicy(policy.experiment, weights).to_bytes())
    with pytest.raises(IrslabError, match=r"network\.head\.bias contain NaN"):
        load_policy(file)


def test_out_of_range_channels_are_rejected(data, tmp_path):
    arrays = dict(np.load(data / "d2d-10x10x50.npz"))
    np.savez(tmp_path / "a.npz", **arrays | {"tx_cu": np.full(arrays["tx_cu"].shape, 1e200)})
    with pytest.raises(IrslabError, match=r"a\.npz: tx_cu holds 1e\+200"):
        evaluate("joint", channels=tmp_path / "a.npz")


@pytest.mark.parametrize(("count", "message"), [(0, "positive integer"), (10**7, "GiB of memory")])
def test_vector_env_rejects_invalid_num_envs(count, message):
    with pytest.raises(IrslabError, match=f"num_envs: .*{message}"):
        vector_env(num_envs=count)


@pytest.mark.parametrize("text", ['{"status": "ok"}', "[1]", '{"format_version": 7}', "not JSON"])
def test_foreign_run_json_is_skipped(text, data, tmp_path):
    shutil.copytree(data / "format-1/joint", tmp_path / "joint")
    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign/run.json").write_text(text)
    assert len(load(tmp_path).records) == 1
    (tmp_path / "joint/run.json").write_text(text)
    with pytest.raises(IrslabError, match=r"joint/run\.json"):
        load(tmp_path)


def test_format_1_run_keeps_its_score_and_compares_with_new_runs(data, tmp_path):
    for name in ("ddpg", "joint"):
        shutil.copytree(data / "format-1" / name, tmp_path / name)
    stored = summary(load(tmp_path)).set_index("method").loc["DDPG"]
    assert np.isnan(stored.constant)
    rescored = evaluate(tmp_path / "ddpg", out=tmp_path / "rescored")
    assert rescored.served_se.mean() == pytest.approx(stored.score, rel=2e-3)
    assert stored.score > 1.2 * rescored.constant_score.mean() > 1.2 * stored.untrained
    shutil.rmtree(tmp_path / "rescored")
    evaluate("no-irs", load_policy(tmp_path / "ddpg").experiment.scenario, out=tmp_path / "new")
    (table,) = write_report(tmp_path, tmp_path / "report").summaries.values()
    assert table.share.tolist() == pytest.approx((table.score / table.score.max()).tolist())
    assert table.method.tolist() == ["DDPG", "joint", "no-irs"]
    assert json.loads((tmp_path / "ddpg/run.json").read_text())["format_version"] == 1


def test_format_1_run_excludes_its_training_draws(data):
    run, file = data / "format-1/on-file", data / "format-1/on-file.npz"
    assert evaluate(run, channels=file).draw.tolist() == [18, 19]
    for scenario in (None, load_policy(run).experiment.scenario):
        with pytest.raises(IrslabError, match="channels: this run"):
            evaluate(run, scenario)
