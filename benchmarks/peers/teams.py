"""Multi-agent DDPG and PPO beside BenchMARL's: steps a second, and the wall time to a score."""

import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.peers.outcomes import IRSLAB
from benchmarks.peers.timing import SPAN_S

# For steps a second, both sides have shared flat actors and local critics, and make 16 updates of
# 64 steps (PPO: two epochs of four batches) for each rollout of 64 environments and 8 slots.
ENVS, ROLLOUT, HIDDEN = 64, 512, [64, 64]
PLAIN_ENV = {"irs_action": "beams", "reward_gain": True, "reward_scope": "agent"}
DEFAULT_ENV = {"irs_action": "rates", "irs_steps": 5, "reward_gain": True}

SHARE_OF_JOINT, VALIDATION_STEPS = 0.9, 5120
PATIENCE_S, SEARCH_S, TRIAL_S = 300, 400, 25
FOUND = Path(__file__).with_name("benchmarl_settings.json")


def our_rate(algorithm: str) -> float:
    from benchmarks.peers.training import rate_of

    learner = {"algorithm": algorithm, "network": "mlp", "critic": "local", "hidden": HIDDEN}
    learner |= {"steps_per_iteration": 8 * ROLLOUT}
    return rate_of({"env": PLAIN_ENV, "learner": learner}, "steps")


def _sizes(updates: int = 16, epochs: int = 2) -> dict[str, int]:
    return {
        "on_policy_n_envs_per_worker": ENVS,
        "off_policy_n_envs_per_worker": ENVS,
        "on_policy_collected_frames_per_batch": ROLLOUT,
        "off_policy_collected_frames_per_batch": ROLLOUT,
        "on_policy_minibatch_size": 128,
        "on_policy_n_minibatch_iters": epochs,
        "off_policy_train_batch_size": 64,
        "off_policy_n_optimizer_steps": updates,
        "off_policy_memory_size": 20_000,
    }


def benchmarl_rate(algorithm: str, interface: str) -> float:
    from benchmarks.peers.benchmarl_task import Cell, run

    times: list[float] = []

    def goes_on(_: Any) -> bool:
        times.append(time.perf_counter())
        return len(times) < 3 or times[-1] - times[1] < SPAN_S

    clipping = {"clip_grad_val": 1.0 if algorithm == "ppo" else None}
    run(algorithm, Cell(interface, PLAIN_ENV), HIDDEN, goes_on, **_sizes(), **clipping)
    return ROLLOUT * (len(times) - 2) / (times[-1] - times[1])


def goal() -> float:
    """The share of `joint`'s score on the validation draws."""
    from irslab.config.experiment import load_experiment
    from irslab.evaluation.task import Task
    from irslab.solvers.d2d import joint

    return SHARE_OF_JOINT * Task.from_experiment(load_experiment()).build_draw_set(
        "validation"
    ).compute_mean_score(joint)


def _age_s() -> float:
    return time.time() - psutil.Process().create_time()


def our_time(score: float, is_default: bool) -> tuple[float, float]:
    """Seconds until `irslab train` shows that score, and its best score. It trains the default
    learner, or the kind that BenchMARL's search chose, with that reward and discount.
    """
    from irslab.config.files import yaml_bytes

    data: dict[str, Any] = {"learner": {"steps_per_iteration": VALIDATION_STEPS}}
    if not is_default:
        point = json.loads(FOUND.read_text())
        data["env"] = {"reward_scope": point["reward_scope"]}
        data["learner"] |= {"algorithm": point["algorithm"], "discount": point["gamma"]}
        data["learner"] |= {"critic": "local"}
    with tempfile.TemporaryDirectory() as out:
        (file := Path(out) / "race.yaml").write_bytes(yaml_bytes(data))
        started, best = time.perf_counter(), 0.0
        command = [*IRSLAB, "train", str(file), "--out", f"{out}/run"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as training:
            for line in training.stdout or ():
                best = max([best, *map(float, re.findall(r"validation ([\d.]+)", line))])
                if best >= score:
                    training.kill()
                    break
        return time.perf_counter() - started, best


def benchmarl_time(score: float) -> tuple[float, float]:
    """As `our_time`, with the settings that `search` found. It gives up after `PATIENCE_S`."""
    best = _train(json.loads(FOUND.read_text()), score, PATIENCE_S - _age_s())
    return _age_s(), best


def _train(point: dict[str, Any], score: float, seconds: float) -> float:
    import torch
    from tensordict import TensorDict
    from torchrl.envs import ExplorationType, set_exploration_type

    from benchmarks.peers.benchmarl_task import GROUP, Cell, run
    from irslab.evaluation import validation_score

    env, scores = DEFAULT_ENV | {"reward_scope": point["reward_scope"]}, [0.0]
    deadline = time.perf_counter() + seconds

    def goes_on(experiment: Any) -> bool:
        @torch.no_grad()
        def act(observations: Any) -> Any:
            seen = TensorDict({"observation": observations}, observations.shape[:2])
            with set_exploration_type(ExplorationType.DETERMINISTIC):
                return experiment.policy(TensorDict({GROUP: seen}, len(seen)))[GROUP, "action"]

        is_over = time.perf_counter() > deadline
        if is_over or experiment.total_frames % VALIDATION_STEPS == 0:
            scores.append(validation_score(act, env=env))
        return not is_over and scores[-1] < score

    settings = _sizes(point["updates"], point["updates"] // 8) | {
        "lr": point["lr"],
        "gamma": point["gamma"],
        "polyak_tau": 0.09,
        "exploration_eps_init": point["noise"],
        "exploration_eps_end": point["noise"] / 2,
    }
    run(point["algorithm"], Cell("batched", env), [point["width"]] * 2, goes_on, **settings)
    return max(scores)


def search(score: float) -> dict[str, Any]:
    """Searches BenchMARL's settings for the least time to `score`, for about as long as our own
    search, `rllib_configs/ddpg_search.yaml`, takes on one core.
    """
    import optuna

    def trial(each: optuna.Trial) -> float:
        each.suggest_categorical("algorithm", ["ddpg", "ppo"])
        each.suggest_categorical("reward_scope", ["team", "agent"])
        each.suggest_categorical("width", [64, 256])
        each.suggest_categorical("updates", [8, 16, 32])
        each.suggest_float("lr", 1e-4, 1e-2, log=True)
        each.suggest_float("gamma", 0.0, 0.99)
        each.suggest_float("noise", 0.1, 0.6)
        started = time.perf_counter()
        shortfall = max(0, score - _train(each.params, score, TRIAL_S))
        return time.perf_counter() - started + shortfall

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=6))
    study.optimize(trial, timeout=SEARCH_S, catch=ValueError)  # a trial may diverge
    FOUND.write_text(json.dumps(study.best_params, indent=2) + "\n")
    return study.best_params
