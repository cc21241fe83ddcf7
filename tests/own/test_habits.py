"""What users of RLlib and Tune do without thinking: standard settings, callbacks, TensorBoard."""

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from irslab.errors import IrslabError
from irslab.launch.single import train
from irslab.launch.study import tune
from irslab.learners import DDPGConfig, DQNConfig, PPOConfig
from tests.launch.logs import forward_logs
from tests.own import mine
from tests.own.rig import DDPG, MINE, small, small_data

pytestmark = pytest.mark.usefixtures("embedded", "short_search")
DIARY = {"type": f"{MINE}:Diary", "key": "a-secret"}


def test_standard_settings_are_ours_however_they_are_set():
    wanted = DDPGConfig().training(discount=0.5, batch_size=32, num_envs=3, lr=0.01).settings
    built = DDPGConfig().training(gamma=0.5, train_batch_size_per_learner=32, lr=0.01)
    assert built.env_runners(num_envs_per_env_runner=3).settings == wanted
    standard = {"gamma": 0.5, "train_batch_size": 32, "num_envs_per_env_runner": 3, "lr": 0.01}
    assert DDPGConfig().update_from_dict(DDPGConfig().to_dict() | standard).settings == wanted
    assert DDPGConfig().update_from_dict(built.to_dict()).settings == wanted
    assert (built.gamma, built.lr, built["train_batch_size"]) == (0.5, 0.01, 32)
    ppo = PPOConfig().training(lambda_=0.5, clip_param=0.1, num_epochs=3).settings
    assert (ppo.gae_lambda, ppo.clip, ppo.epochs) == (0.5, 0.1, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.rl_module(model_config={"fcnet_hiddens": [8]}), "is 'hidden'"),
        (lambda config: config.training(replay_buffer_config={}), "is 'buffer_size'"),
        (lambda config: config.update_from_dict({"num_epochs": 3}), "num_epochs: DQN has no such"),
        (lambda config: config.update_from_dict({"epsilon": 0.1}), "is 'exploration'"),
        (lambda config: config.env_runners(batch_mode="complete_episodes"), "is 'rollout_slots'"),
        (lambda config: config.evaluation(evaluation_interval=1), "custom_evaluation_function"),
        (lambda config: config.callbacks(on_episode_end=print), "take on_sample_end"),
        (lambda config: config.training(gamma=0.5, discount=0.9), "name the same setting"),
    ],
)
def test_a_standard_setting_that_would_be_ignored_is_refused(change, message):
    with pytest.raises(IrslabError, match=message):
        change(DQNConfig().environment("CartPole-v1")).build_algo()


def test_rllibs_callbacks_hear_of_samples_and_results(heard, tmp_path):
    config = DQNConfig().environment("CartPole-v1").callbacks(mine.Listener)
    config.env_runners(num_envs_per_env_runner=2, rollout_fragment_length=5)
    config.reporting(min_sample_timesteps_per_iteration=30).build_algo().train()
    train(small(learner=DDPG | {"callbacks": [f"{MINE}:Listener"]}), tmp_path)
    assert heard == [30, 128, 128]


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: {each.step: each.value for each in events.Scalars(tag)}
        for tag in events.Tags()["scalars"]
    }, len(events.Scalars(events.Tags()["scalars"][0]))


def test_tensorboard_has_each_point_once_after_resuming(tmp_path):
    for steps in (200, 512):
        train(small(learner=DDPG, budget={"steps": steps}), tmp_path)
    curve, (found, points) = pd.read_parquet(tmp_path / "curve.parquet"), scalars(tmp_path)
    assert points == len(curve) == 5
    assert found["train/validation_score"] == pytest.approx(
        dict(zip(curve.steps, curve.validation_score, strict=True))
    )
    tested = pd.read_parquet(tmp_path / "draws.parquet").served_se.mean()
    assert found["test/served_se"] == pytest.approx({512: tested})


def test_tunes_callbacks_follow_a_single_run_and_their_keys_are_not_stored(heard, tmp_path):
    train(small(learner=DDPG, callbacks=[DIARY, "csv"]), tmp_path)
    assert [kind for kind, *_ in heard] == ["start", *["result"] * 4, "end"]
    assert heard[0][2]["learner"]["batch_size"] == 16 and heard[-1][1:] == (
        "DDPG, seed 0",
        "a-secret",
    )
    assert pd.read_csv(tmp_path / "logs/progress.csv").timesteps_total.tolist() == [
        0,
        128,
        256,
        256,
    ]
    assert not any(b"a-secret" in path.read_bytes() for path in tmp_path.rglob("*.*"))


def test_a_sweep_shows_method_seed_and_values_everywhere(heard, tmp_path):
    sweep = {"methods": ["ddpg", "no-irs"], "seeds": [4], "values": {"scenario.num_elements": [6]}}
    lines = []
    with forward_logs(lines.append):
        tune(small_data(learner=DDPG, sweep=sweep, callbacks=[DIARY]), tmp_path)
    folders = sorted((tmp_path / "runs").iterdir())
    assert [each.name[:-11] for each in folders] == [
        "DDPG_seed=4_num_elements=6",
        "no-irs_num_elements=6",
    ]
    titles = {"DDPG, seed 4, num_elements 6", "no-irs, num_elements 6"}
    assert all(any(f"{title}: finished" in line for line in lines) for title in titles)
    assert {title for kind, title, _ in heard if kind == "end"} == titles
    for folder, title in zip(folders, sorted(titles), strict=True):
        last = [news for kind, own, news in heard if (kind, own) == ("result", title)][-1]
        assert [last["test"]["served_se"]] == pytest.approx(
            list(scalars(folder)[0]["test/served_se"].values())
        )


def test_a_callbacks_fault_loses_no_run(tmp_path):
    data = small_data(learner=DDPG, sweep={"seeds": [0, 1]}, callbacks=[f"{MINE}:Slip"])
    with pytest.raises(IrslabError, match=r"callbacks: .*Slip raised KeyError"):
        tune(data, tmp_path)
    assert len(list(tmp_path.glob("runs/*/draws.parquet"))) == 2
