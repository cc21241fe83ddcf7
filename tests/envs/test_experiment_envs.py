"""An env made from an experiment is the env that the experiment's learner trains in."""

import numpy as np
import pytest

from irslab.config import load_scenario
from irslab.config.experiment import load_experiment
from irslab.config.files import yaml_bytes
from irslab.envs import batched_env, gym_env, parallel_env, vector_env
from irslab.errors import IrslabError, Notice
from irslab.evaluation import TrainedPolicy, evaluate
from irslab.evaluation.task import Task
from irslab.physics.draws import DrawStream

D2D = {"num_cus": 2, "num_pairs": 3, "num_elements": 4}
PACKETS = D2D | {"time.slots": 30, "traffic.packets_per_slot": 0.5}


@pytest.mark.parametrize("make_env", [parallel_env, gym_env, vector_env, batched_env])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scenario": D2D, "learner": {"algorithm": "dqn"}, "env": {"slots": 3}},
        {"scenario": "miso"},
        {"scenario": PACKETS},
    ],
)
def test_env_has_the_scenario_and_settings_of_the_experiment(make_env, settings, tmp_path):
    experiment, file = load_experiment(settings), tmp_path / "experiment.yaml"
    file.write_bytes(yaml_bytes(settings))
    for source in (settings, experiment, file, str(file)):
        adapter = make_env(experiment=source).adapter
        assert (adapter.scenario, adapter.settings) == (experiment.scenario, experiment.env)


def test_external_act_scores_like_the_built_in_policy(short_search):
    experiment = load_experiment(scenario=D2D, validation_draws=2)
    policy = TrainedPolicy(experiment, {}).build_untrained()
    env = batched_env(experiment=experiment, num_envs=2)
    external = evaluate(lambda observations: policy.act(observations), env=env, draws=3)
    assert external.irs_action[0] == "rates"
    assert external.served_se.tolist() == evaluate(policy, draws=3).served_se.tolist()


def test_keywords_override_the_settings_of_the_experiment():
    settings = parallel_env(experiment={"scenario": D2D}, slots=2).adapter.settings
    assert settings == load_experiment(scenario=D2D, env={"slots": 2}).env


def test_env_draws_only_from_the_training_split_of_a_channel_file(tmp_path):
    np.savez(tmp_path / "all.npz", **DrawStream(load_scenario(D2D)).take(20).true.numpy())
    settings = {"channels": {"train": str(tmp_path / "all.npz")}}
    adapter = batched_env(experiment=settings).adapter
    task = Task.from_experiment(load_experiment(settings))
    assert (adapter.scenario, adapter.settings) == (task.experiment.scenario, task.experiment.env)
    assert np.array_equal(adapter.channels["tx_rx"], np.load(tmp_path / "all.npz")["tx_rx"][:16])


def test_sweep_of_the_experiment_is_reported_as_not_applied():
    with pytest.warns(Notice, match="sweep and search are not applied"):
        parallel_env(experiment={"sweep": {"values": {"env.slots": [1, 2]}}})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenario": "miso"}, "scenario: cannot be combined with experiment"),
        ({"channels": "mine.npz"}, "channels: cannot be combined with experiment"),
        ({"history": 3}, "history: has no effect"),
        ({"alocation": "solver"}, "did you mean 'allocation'"),
        ({"experiment": "missing.yaml"}, "missing.yaml"),
        ({"experiment": {"num_cus": 3}}, "belongs under 'scenario:'"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(IrslabError, match=message):
        batched_env(**{"experiment": {}} | arguments)
