import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from irslab.config.evaluation import Evaluation
from irslab.config.experiment import load_experiment
from irslab.errors import IrslabError
from irslab.evaluation import TrainedPolicy, evaluate, load_policy
from irslab.evaluation.export import export_channels
from irslab.physics.draws import DrawStream

pytestmark = pytest.mark.usefixtures("short_search")

SMALL = {"num_cus": 3, "num_pairs": 2, "num_elements": 6}
LARGER = {"num_cus": 4, "num_pairs": 5, "num_elements": 9}
NORMALISED = {"whiten": True, "batch_norm": True}
SIDE_EFFECT_MODULE = (
    "from pathlib import Path\nPath('imported').touch()\ndef plugin(*arguments): ..."
)


def build_perturbed_policy(**changes):
    """Return a policy with noise added to every initial weight and running moment."""
    initial = TrainedPolicy(load_experiment({"scenario": SMALL} | changes), {}).build_untrained()
    generator = torch.Generator().manual_seed(0)
    perturbed = {
        name: value + 0.1 * torch.randn(value.shape, generator=generator).to(value.dtype)
        for name, value in initial.weights.items()
    }
    return TrainedPolicy(initial.experiment, perturbed)


def write_run(policy, directory):
    directory.mkdir()
    (directory / "policy.safetensors").write_bytes(policy.to_bytes())
    return directory


def has_same_decisions(policy, other_policy):
    scenario = policy.experiment.scenario
    channels = DrawStream(scenario).take(4).known
    first, second = (method(channels, scenario).numpy() for method in (policy, other_policy))
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    "changes",
    [
        {"learner": NORMALISED},
        {"learner": NORMALISED | {"algorithm": "dqn", "policies": "independent"}},
        {"learner": {"algorithm": "q-learning"}},
        {"learner": {"algorithm": "model-based"}, "scenario": "miso"},
        {"learner": {"preset": "miso-paper"}, "env": {"preset": "miso-paper"}, "scenario": "miso"},
    ],
    ids=["ddpg", "dqn", "q-learning", "model-based", "miso-paper"],
)
def test_reloaded_policy_makes_identical_decisions(changes, tmp_path):
    policy = build_perturbed_policy(**changes)
    (tmp_path / "mine.safetensors").write_bytes(policy.to_bytes())
    assert has_same_decisions(policy, load_policy(tmp_path / "mine.safetensors"))
    assert not has_same_decisions(policy, policy.build_untrained())


@pytest.mark.parametrize("moment", ["whitener.mean", "running_mean"])
def test_normaliser_statistics_are_stored_and_used(moment):
    policy = build_perturbed_policy(learner=NORMALISED)
    stored = safetensors.torch.load(policy.to_bytes())
    zeroed = {name: value * (moment not in name) for name, value in stored.items()}
    assert not has_same_decisions(policy, TrainedPolicy(policy.experiment, zeroed))


def test_run_supplies_its_scenario_labels_and_untrained_score(tmp_path):
    policy = build_perturbed_policy(name="Mine", env={"allocation": "solver"})
    table = evaluate(write_run(policy, tmp_path / "run"), draws=3, out=tmp_path / "out")
    assert np.load(tmp_path / "out/decisions.npz")["phases_rad"].shape == (3, 6)
    labels = table.loc[0, ["method", "protocol", "allocation", "learning"]].tolist()
    assert labels == ["Mine", "policy", "solver", "model-free"]
    untrained = evaluate(policy.build_untrained(), draws=3)["served_se"]
    assert table["untrained_score"].tolist() == untrained.tolist() != table["served_se"].tolist()


def test_shared_set_policy_runs_at_other_sizes(tmp_path):
    policy = build_perturbed_policy(learner={"policies": "shared", "network": "set"})
    evaluate(policy, LARGER, draws=2, out=tmp_path)
    assert np.load(tmp_path / "decisions.npz")["block"].shape == (2, 5)


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        ({"policies": "independent"}, {"scenario": LARGER}, "only at .*num_cus 3, num_pairs 2"),
        ({"policies": "central"}, {"scenario": LARGER}, "only at the size it was trained at"),
        ({"algorithm": "q-learning"}, {"scenario": LARGER}, "only at the size it was trained at"),
        ({}, {"scenario": "miso"}, "a d2d policy cannot run on miso"),
        ({}, {"effort": 2}, "effort: a trained policy has no such setting"),
    ],
)
def test_incompatible_request_is_rejected_before_output_is_created(
    learner, options, message, tmp_path
):
    with pytest.raises(IrslabError, match=message):
        evaluate(build_perturbed_policy(learner=learner), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("system", [SMALL, {"preset": "miso"}], ids=["d2d", "miso"])
def test_ideal_surface_policy_is_scored_on_a_non_ideal_surface(system):
    policy = build_perturbed_policy(scenario=system, env={"allocation": "solver"})
    non_ideal = system | {
        "surface": {"phase_bits": 1, "min_amplitude": 0.2, "phase_noise_kappa": 5}
    }
    ideal, lossy = (
        evaluate(policy, scenario, draws=16)["sum_se"] for scenario in (None, non_ideal)
    )
    assert 0 < lossy.mean() < ideal.mean()


def test_scoring_needs_no_ray_and_unpickles_nothing(tmp_path):
    script = """
import sys
sys.modules["ray"] = None
from irslab.evaluation import evaluate
import pandas
def reject_unpickling(event, arguments):
    assert event != "pickle.find_class", arguments
sys.addaudithook(reject_unpickling)
evaluate(sys.argv[1], draws=1)
"""
    directory = write_run(build_perturbed_policy(), tmp_path / "run")
    (directory / "checkpoint.pt").write_bytes(b"cbuiltins\nprint\n.")
    subprocess.run([sys.executable, "-c", script, directory], check=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"scenario": "d2d"}, {"channels": "channels.npz"}, {"effort": 2}, {"out": "out"}],
    ids=str,
)
@pytest.mark.parametrize("has_custom_path_loss", [False, True])
@pytest.mark.parametrize("name", ["run", "mine:plugin"])
def test_untrusted_run_directory_imports_nothing(
    name, has_custom_path_loss, options, write_module, tmp_path
):
    write_module(SIDE_EFFECT_MODULE)
    export_channels("channels.npz", Evaluation.of(SMALL, draws=2))
    scenario = SMALL | {
        "propagation": {"path_loss": "mine:plugin" if has_custom_path_loss else None}
    }
    policy = build_perturbed_policy(
        name="mine:plugin", scenario=scenario, env={"reward": "mine:plugin"}
    )
    (write_run(policy, tmp_path / name) / "mine.py").write_text(SIDE_EFFECT_MODULE)
    needs_path_loss = has_custom_path_loss and not {"scenario", "channels"} & set(options)
    if needs_path_loss or "effort" in options:
        with pytest.raises(IrslabError, match=r"would import mine:plugin|no such setting"):
            evaluate(name, draws=2, **options)
    else:
        assert len(evaluate(name, draws=2, **options)) == 2
    assert not (tmp_path / "imported").exists()


def build_policy_file(**header):
    return safetensors.torch.save({"weight": torch.zeros(1)}, {"irslab": json.dumps(header)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x80\x04 a pickle", "is not an irslab policy"),
        (safetensors.torch.save({"weight": torch.zeros(1)}), "is not an irslab policy"),
        (build_policy_file(format_version=1, settings=3), "is not an irslab policy"),
        (build_policy_file(format_version=99, settings={}), "has format version 99"),
        (build_policy_file(format_version=3, settings={"seed": -1}), "policy.safetensors: seed: "),
        (build_policy_file(format_version=3, settings={}), "weights are not those of the network"),
    ],
    ids=["pickle", "foreign", "header", "version", "settings", "weights"],
)
def test_invalid_policy_file_is_rejected(content, message, tmp_path):
    (tmp_path / "policy.safetensors").write_bytes(content)
    with pytest.raises(IrslabError, match=message):
        evaluate(tmp_path)
