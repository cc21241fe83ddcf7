"""The same work on one core, on all cores and on a GPU, with the score that each gets.

python -m benchmarks.gpu [WORD ...]  # only the rows that have these words
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.frontier import print_header, print_row
from benchmarks.peers.stepping import PLAIN, rate
from benchmarks.peers.timing import per_second
from irslab.config.experiment import load_experiment
from irslab.config.files import load_scenario
from irslab.envs import batched_env
from irslab.evaluation import TrainedPolicy, evaluate
from irslab.launch.session import without_ray
from irslab.rllib_configs import algorithm_config

Result = tuple[float, float | None]  # steps or draws a second, and a mean score
PLACES = {"One core": ("cpu", 1), "All cores": ("cpu", os.cpu_count() or 1), "GPU": ("cuda", 1)}
SLOTS = 5


def stepping(scenario: Any, num_envs: int, device: str) -> Result:
    env = batched_env(scenario, num_envs, slots=SLOTS, device=device)
    plays = np.random.default_rng(0).uniform(-1, 1, (SLOTS, *env.action_shape)).astype(np.float32)
    env.reset(seed=0)
    score = env.step(plays[0])[-1][env.adapter.scenario.score].mean()
    return num_envs * rate(env, plays), score


def scoring(method: Any, scenario: Any, draws: int, device: str, **options: Any) -> Result:
    """All of `evaluate`, with drawing and scoring. A policy has its first weights."""
    if method == "policy":
        method = TrainedPolicy(load_experiment(scenario=scenario), {}).build_untrained()
    evaluate(method, scenario, draws=2, device=device, **options)
    started = time.perf_counter()
    rows = evaluate(method, scenario, draws=draws, device=device, **options)
    return draws / (time.perf_counter() - started), rows[load_scenario(scenario).score].mean()


def training(scenario: Any, device: str, **learner: Any) -> Result:
    replay = {} if learner.get("algorithm") == "ppo" else {"warmup_steps": 0}
    experiment = load_experiment(
        scenario=scenario,
        learner={"steps_per_iteration": 1} | replay | learner,
        resources={"gpus": int(device == "cuda")},
    )
    with without_ray():
        algorithm = algorithm_config(experiment).build_algo()

        def iteration() -> int:
            before = algorithm.learner.steps
            algorithm.train()
            return algorithm.learner.steps - before

        return per_second(iteration), None


LARGE = {"num_cus": 25, "num_pairs": 35, "num_elements": 500}
ROWS: dict[str, Callable[[str], Result]] = {
    "`batched_env`: `d2d`, 64": partial(stepping, "d2d", 64),
    "`batched_env`: `d2d`, 4,096": partial(stepping, "d2d", 4096),
    "`batched_env`: no IRS, 4,096": partial(stepping, PLAIN, 4096),
    "`batched_env`: `d2d-dense`, 1,024": partial(stepping, "d2d-dense", 1024),
    "`joint`: `d2d`, 512": partial(scoring, "joint", "d2d", 512),
    "`joint`: 25 x 35 x 500, 64": partial(scoring, "joint", LARGE, 64, effort=0.25),
    "`joint`: `d2d-dense`, 128": partial(scoring, "joint", "d2d-dense", 128, effort=0.25),
    "`joint`: `miso`, 256": partial(scoring, "joint", "miso", 256),
    "`m-lwdf`: `d2d-online`, 64": partial(scoring, "m-lwdf", "d2d-online", 64),
    "A policy: `d2d`, 1,024": partial(scoring, "policy", "d2d", 1024),
    "Training: default DDPG": partial(training, "d2d"),
    "Training: default PPO": partial(training, "d2d", algorithm="ppo"),
    "Training: DDPG, 256 x 256, batches of 1,024": partial(
        training, "d2d", hidden=[256, 256], critic_hidden=[256, 256], batch_size=1024
    ),
    "Training: DDPG, `d2d-dense`, graph": partial(training, "d2d-dense", network="graph"),
}


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, torch {torch.__version__}")
    print_header("A second", *PLACES, "GPU over the best CPU", "Its score over one core's")
    for name in (name for name in ROWS if all(word in name for word in sys.argv[1:])):
        results = []
        for device, threads in PLACES.values():
            torch.set_num_threads(threads)
            results.append(ROWS[name](device))
        rates, scores = zip(*results, strict=True)
        gain = f"{rates[-1] / max(rates[:-1]):.2g}x"
        agreement = "" if scores[0] is None else f"{scores[-1] / scores[0]:.5f}"
        print_row(name, *(f"{each:,.0f}" for each in rates), gain, agreement)


if __name__ == "__main__":
    main()
