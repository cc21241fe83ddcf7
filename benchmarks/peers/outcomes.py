"""Wall time to a result, as a user waits for it: start-up included."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

IRSLAB = [sys.executable, "-m", "irslab"]
TRIALS, TRIAL_STEPS = 32, 30_000
# DDPG's general settings, not those that were searched for bids on rates.
GENERAL_DDPG = {"lr": 3.5e-3, "critic_lr": 6e-3, "discount": 0.96, "exploration": 0.23}
GENERAL_DDPG |= {"critic_reads_bid": False, "actor_warmup_updates": 0}
TRIAL = {
    "env": {"allocation": "solver", "irs_action": "beams"},
    "learner": GENERAL_DDPG,
    "budget": {"steps": TRIAL_STEPS},
}


def search_rate() -> float:
    """Trials a minute of `irslab tune`, with no early stopping."""
    from irslab.config.files import yaml_bytes

    space = {"learner.lr": {"log_uniform": [1e-3, 4e-3]}}
    search = {"trials": TRIALS, "early_stopping": False, "space": space}
    with tempfile.TemporaryDirectory() as out:
        file = Path(out) / "search.yaml"
        file.write_bytes(yaml_bytes(TRIAL | {"search": search}))
        return 60 * TRIALS / _seconds([*IRSLAB, "tune", str(file), "--out", out], check=True)


def bare_rate() -> float:
    """The same trainings and validations on two processes, with no Ray running and no files."""
    started = time.perf_counter()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.map(_bare_trial, range(TRIALS), chunksize=1)
    return 60 * TRIALS / (time.perf_counter() - started)


def _bare_trial(_: int) -> None:
    from irslab.config.experiment import load_experiment
    from irslab.evaluation import TrainedPolicy
    from irslab.evaluation.task import Task
    from irslab.rllib_configs import algorithm_config

    experiment = load_experiment(TRIAL)
    config, settings = algorithm_config(experiment), experiment.learner
    runner = config.runner_type(config=config, env_creator=config.env)
    module = config.get_multi_rl_module_spec(spaces=runner.get_spaces())
    learner = config.learner_type(config=config, module_spec=module)
    learner.build()
    runner.module, validation = (
        learner.networks,
        Task.from_experiment(experiment).build_draw_set("validation"),
    )
    for stop in [*range(0, TRIAL_STEPS, settings.steps_per_iteration), TRIAL_STEPS]:
        while learner.steps < stop:
            learner.update(runner.sample(exploration=settings.exploration))
        validation.compute_mean_score(
            TrainedPolicy(experiment, learner.networks.policy.state_dict())
        )


def help_seconds() -> float:
    return _seconds([*IRSLAB, "--help"], check=True)


def error_seconds() -> float:
    with tempfile.TemporaryDirectory() as out:
        file = Path(out) / "bad.yaml"
        file.write_text("learner: {batch_sise: 3}\n")
        return _seconds([*IRSLAB, "train", str(file), "--out", out], check=False)


def _seconds(command: list[str], check: bool) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=check, capture_output=True)
    return time.perf_counter() - started
