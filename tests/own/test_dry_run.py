"""A user's fault is one line that names it, before Ray starts and before anything is written."""

import pytest

from irslab.errors import IrslabError
from irslab.launch import single, study
from tests.own.rig import DDPG, MINE, PPO, small, small_data


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    for module in (single, study):
        monkeypatch.setattr(module, "ray_session", lambda address: pytest.fail("Ray was started"))


FAULTS = [
    (
        "learner.network",
        "OneOutput",
        r"OneOutput returned torch.float32 \(3, 3, 1\) .* not .*\(3, 3, 8\)",
    ),
    ("learner.network", "Paired", "Paired returned tuple"),
    ("learner.network", "no_module", "no_module gave list, not a torch.nn.Module"),
    ("learner.network", "RateOnly", "RateOnly: as a critic it ignores the action"),
    ("learner.network", "Missing", "cannot import .*Missing"),
    (
        "env.observation",
        "agents_first",
        r"agents_first returned the shape \(3, 4, 1\), not \(4, 3\)",
    ),
    ("env.observation", "raw_channel", "raw_channel, as 'link', returned complex numbers"),
    ("env.observation", "nothing", "nothing returned NoneType, not a tensor"),
    ("env.observation", "late_sinr", r"late_sinr raised AttributeError at .*mine.py, line \d+"),
    ("env.reward", "nothing", "nothing returned NoneType, not a tensor"),
    ("scenario.objective", "one_number", r"one_number returned the shape \(\), not \(3,\)"),
    ("scenario.objective", "log_of_zero", "log_of_zero returned NaN or infinity"),
    ("learner.algorithm", "Attention", "Attention is no subclass of RLlib's Algorithm"),
]


@pytest.mark.parametrize(("key", "name", "message"), FAULTS)
def test_a_plugin_that_returns_the_wrong_thing(key, name, message, tmp_path):
    with pytest.raises(IrslabError, match=message):
        single.train(small(learner=DDPG, **{key: f"{MINE}:{name}"}), tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"sweep": {"methods": ["joint"]}, "scenario.objective": f"{MINE}:one_number"},
            "one_number",
        ),
        ({"sweep": {"methods": [f"{MINE}:nothing"]}}, "is not a D2DDecision"),
        ({"callbacks": [f"{MINE}:Listener"]}, "go under learner.callbacks"),
        ({"callbacks": [f"{MINE}:Diary"]}, "Diary raised TypeError.*key"),
        ({"callbacks": ["wand"]}, "did you mean 'wandb'"),
        ({"learner.callbacks": [f"{MINE}:Diary"]}, "go under 'callbacks'"),
        ({"learner.callbacks": [f"{MINE}:EpisodeListener"]}, "take on_sample_end"),
        ({"learner": PPO | {"network": f"{MINE}:Attention", "network_options.depth": 2}}, "depth"),
        ({"learner": {"network": f"{MINE}:Attention", "hidden": [8]}}, "hidden: has no effect"),
        ({"learner.network_options.width": 8}, "needs a network of your own"),
        ({"learner.gamma": 0.9}, "irslab's setting for it is 'discount'"),
        ({"learner.train_batch_size": 32}, "irslab's setting for it is 'batch_size'"),
        ({"learner.num_env_runners": 1}, "resources.env_runners"),
        ({"learner.algorithm": "sac"}, "write 'rllib:SAC'"),
        ({"learner.algorithm": "rllib:ppo"}, "did you mean 'rllib:PPO'"),
        ({"learner.algorithm": "rllib:CQL"}, "learns from recorded data"),
        ({"learner.algorithm": "rllib:DQN", "env.allocation": "agents"}, r"each of the 5\^8"),
    ],
    ids=str,
)
def test_a_study_that_cannot_run(changes, message, tmp_path):
    with pytest.raises(IrslabError, match=message):
        study.tune(small_data(**changes), tmp_path / "study")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gama": 0.9}, "did you mean 'gamma'"),
        ({"gamma": "high"}, "gamma: input should be like 0.99"),
        ({"discount": 0.9}, "RLlib's setting for it is 'gamma'"),
        ({"num_sgd_iter": 2}, "RLlib's setting for it is 'num_epochs'"),
        ({"model": {"fcnet_hiddens": [8]}}, "RLlib's setting for it is 'model_config'"),
        ({"model_config": {"fcnet_hidden": [8]}}, "did you mean 'fcnet_hiddens'"),
        ({"seed": 3}, "outside this section"),
        ({"evaluation_interval": 1}, "validation_draws"),
        ({"minibatch_size": 10_000}, "minibatch_size"),
    ],
    ids=str,
)
def test_a_stock_setting_that_would_not_work(settings, message, tmp_path):
    with pytest.raises(IrslabError, match=message):
        single.train(small(learner={"algorithm": "rllib:PPO"} | settings), tmp_path / "run")
