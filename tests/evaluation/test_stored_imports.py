"""No stored file causes an import, wherever it names a module."""

import json
import sys
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
import torch

from irslab.config.evaluation import Evaluation
from irslab.config.experiment import load_experiment, overlay
from irslab.errors import IrslabError
from irslab.evaluation import TrainedPolicy, evaluate
from irslab.evaluation.export import export_channels
from irslab.launch.checkpoint import load_checkpoint
from irslab.storage.directory import Directory

pytestmark = pytest.mark.usefixtures("short_search")

SCENARIO = {"num_cus": 2, "num_pairs": 2, "num_elements": 4}
STOCK = {"algorithm": "rllib:SAC", "model_config": {"fcnet_hiddens": [4]}}
POLICY = "./policy.safetensors"


@pytest.fixture(autouse=True)
def untrusted_package(tmp_path, monkeypatch):
    (tmp_path / "untrusted").mkdir()
    for name in ("__init__", "module"):
        (tmp_path / f"untrusted/{name}.py").write_text("def f(*args, **kwargs): ...")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("untrusted.module", None)
    assert sys.modules.pop("untrusted", None) is None


def write_policy(learner, edit_settings):
    """Write an untrained policy whose stored settings are `edit_settings(settings)`."""
    experiment = load_experiment(
        scenario=SCENARIO, learner=learner, validation_draws=2, env={"irs_action": "beams"}
    )
    Path(POLICY).write_bytes(TrainedPolicy(experiment, {}).build_untrained().to_bytes())
    with safetensors.safe_open(POLICY, "pt") as file:
        header = json.loads(file.metadata()["irslab"])
    header["settings"] = edit_settings(header["settings"])
    tensors = safetensors.torch.load(Path(POLICY).read_bytes())
    safetensors.torch.save_file(tensors, POLICY, {"irslab": json.dumps(header)})


@pytest.mark.parametrize(
    "changes",
    [
        {"learner.callbacks": ["untrusted:f"]},
        {"learner.callbacks_on_train_result": "untrusted:f"},
        {"learner.callbacks_on_episode_end": {"nested": "untrusted.module:f"}},
        {"learner.learner_class": "untrusted:f"},
        {"learner.env_runner_cls": "untrusted:f"},
        {"learner.replay_buffer_config.type": "untrusted.module.f"},
        {"learner.input_": "untrusted:Env-v0"},
        {"env.reward": "untrusted:f"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_policy_is_scored_without_its_training_code(changes):
    write_policy(STOCK, lambda settings: overlay(settings, changes))
    assert len(evaluate(POLICY, draws=2, out="out")) == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"learner.algorithm": "untrusted:f"},
        {"learner.rl_module": "untrusted.module:f"},
        {"learner.model_config.fcnet_activation": "untrusted:f"},
        {"env.observation": "untrusted:f"},
        {"scenario.system": "untrusted:f"},
        {"scenario.objective": "untrusted:f"},
        {"scenario.propagation.path_loss": "untrusted.module:f"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_policy_that_needs_code_is_rejected_without_trust(changes):
    write_policy(STOCK, lambda settings: overlay(settings, changes))
    with pytest.raises(IrslabError, match=r"would import untrusted.*--trust untrusted"):
        evaluate(POLICY, draws=2)


@pytest.mark.parametrize(("section", "key"), [("scenario", "system"), ("learner", "algorithm")])
def test_import_path_shadowed_by_a_dotted_key_is_not_imported(section, key):
    shadowed = {key: "untrusted:f", f"{key}.x": 1}
    write_policy({}, lambda settings: settings | {section: settings[section] | shadowed})
    with pytest.raises(IrslabError, match=r"policy\.safetensors"):
        evaluate(POLICY, draws=2)


def test_lazy_attribute_of_an_imported_module_is_not_resolved(monkeypatch):
    lazy_module = type(sys)("lazy")
    lazy_module.__getattr__ = lambda name: __import__("untrusted") if name == "System" else None
    monkeypatch.setitem(sys.modules, "lazy", lazy_module)
    write_policy({}, lambda settings: overlay(settings, {"scenario.system": "lazy:System"}))
    with pytest.raises(IrslabError, match="would import lazy:System"):
        evaluate(POLICY, draws=2)


def test_hashing_an_unused_plugin_does_not_import_its_package():
    changes = {"scenario.time.movement": "untrusted.module:f"}
    write_policy({}, lambda settings: overlay(settings, changes))
    export_channels("channels.npz", Evaluation.of(SCENARIO, draws=2))
    assert len(evaluate(POLICY, channels="channels.npz", out="out")) == 2
    code_hashes = json.loads(Path("out/run.json").read_text())["content"]["code"]

    Path("untrusted/module.py").write_text("def f(): return 1")
    evaluate(POLICY, channels="channels.npz", out="edited")
    assert json.loads(Path("edited/run.json").read_text())["content"]["code"] != code_hashes


def test_checkpoint_with_a_pickled_global_is_rejected():
    import untrusted.module

    torch.save({"format_version": 2, "progress": untrusted.module.f}, "checkpoint.pt")
    del sys.modules["untrusted"], sys.modules["untrusted.module"]
    with pytest.raises(IrslabError, match="damaged"):
        load_checkpoint(Directory("."))
