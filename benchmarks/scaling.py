"""CPU time of everyday work on each preset, and at ten times its sizes. Imports are not counted.

python -m benchmarks.scaling [WORD ...]  # only the rows that have these words
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.frontier import print_header, print_row
from irslab.analysis.report import write_report
from irslab.config.evaluation import Evaluation
from irslab.config.experiment import load_experiment
from irslab.evaluation import TrainedPolicy, evaluate
from irslab.evaluation.check import check_scenario
from irslab.evaluation.draw_set import DrawSet
from irslab.launch.session import ray_session
from irslab.rllib_configs import algorithm_config

LARGER = {
    "d2d": {"num_pairs": 100, "num_elements": 500},
    "d2d-dense": {"num_pairs": 200, "num_antennas": 40, "num_elements": 500},
    "d2d-adhoc": {"num_pairs": 500},
    "d2d-online": {"num_pairs": 200, "num_antennas": 10, "num_elements": 500, "time.slots": 1000},
}
ROWS = {
    f"`{preset}`" + "".join(f", `{key}` {size:,}" for key, size in change.items()): (preset, change)
    for preset, sizes in LARGER.items()
    for change in [{}, *({key: size} for key, size in sizes.items())]
}
TITLES = "Training, ms a step", "Policy, ms", "Solver, ms", "`check`, s", "`report`, s", "Peak MiB"
DRAWS, ONLINE_DRAWS, TRAINED_SLOTS = 8, 2, 8


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def row(preset: str, change: dict[str, Any]) -> list[str]:
    """The solver is `joint` at effort 0.1, or `m-lwdf`. Times to score are for a draw or a slot."""
    torch.set_num_threads(1)
    learner = {"steps_per_iteration": 1, "warmup_steps": 0, "rollout_slots": TRAINED_SLOTS}
    experiment = load_experiment(scenario={"preset": preset, **change}, learner=learner)
    cell, policy = experiment.scenario, TrainedPolicy(experiment, {}).build_untrained()
    draws = ONLINE_DRAWS if cell.is_online else DRAWS
    solver = {"method": "m-lwdf"} if cell.is_online else {"method": "joint", "effort": 0.1}
    with tempfile.TemporaryDirectory() as scratch, ray_session():
        algorithm, out = algorithm_config(experiment).build_algo(), Path(scratch)
        algorithm.train()
        training_ms = 1e3 * seconds(algorithm.train) / (algorithm.learner.steps / 2)
        policy_ms = 1e3 * seconds(lambda: DrawSet(cell, draws).compute_mean_score(policy))
        solver_ms = evaluate(scenario=cell, draws=draws, out=out, **solver).decision_ms.mean()
        times = [
            training_ms,
            policy_ms / (draws * (cell.time.slots or 1)),
            solver_ms,
            seconds(lambda: check_scenario(Evaluation.of(cell))),
            seconds(lambda: write_report(out, out / "report")),
        ]
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [*(f"{each:.3g}" for each in times), f"{peak_mib:,.0f}"]


def main() -> None:
    print_header("Scenario", *TITLES)
    for name in (name for name in ROWS if all(word in name for word in sys.argv[1:])):
        with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
            print_row(name, *fresh_process.apply(row, ROWS[name]))


if __name__ == "__main__":
    main()
