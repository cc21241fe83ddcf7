"""A study's trained policies on a channel file: quality and decision time beside `joint`.

    python -m benchmarks.policies STUDY_DIR CHANNELS.npz [--compile]

Shares are of `run_reference_search` in CHANNELS.expected.npz if there is one, else of a new search.
With `--compile`, the time for one draw is also given compiled.
"""

import argparse
import statistics
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.d2d_solvers import run_adam_search
from benchmarks.frontier import print_header, print_row, run, stored
from benchmarks.miso_solvers import run_reference_search
from irslab.analysis.bootstrap import ratio
from irslab.analysis.sampling import Sample
from irslab.errors import IrslabError
from irslab.evaluation import load_policy
from irslab.evaluation.constant import ConstantAction
from irslab.evaluation.methods import SOLVERS
from irslab.physics.scoring import score
from irslab.physics.system import Method

EFFORTS = (0.005, 0.01, 0.015, 0.02, 0.025, 0.03, 0.035, 0.04, 0.05, 0.06, 0.08, 0.1)
REPEATS = 9


def scores(method: Method, channels: Any, scenario: Any) -> np.ndarray:
    decision = method(channels, scenario, np.random.default_rng(0))
    return score(channels, decision, scenario)[scenario.score].numpy()


def time_ms(method: Method, channels: Any, scenario: Any) -> float:
    return statistics.median(run(method, channels, scenario).time_ms for _ in range(REPEATS))


def sample(by_seed: list[np.ndarray]) -> Sample:
    seed, draw = (index.ravel() for index in np.indices(np.shape(by_seed)))
    return Sample(values=np.ravel(by_seed), seed=seed, block=draw, draw=draw)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", type=Path)
    parser.add_argument("channels", type=Path)
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    channels, scenario = case = stored(arguments.channels)
    if (expected := arguments.channels.with_suffix(".expected.npz")).exists():
        reference = np.load(expected)["reference_search"]
    else:
        reference = scores(
            run_adam_search if scenario.system == "d2d" else run_reference_search, *case
        )

    joints = [partial(SOLVERS[scenario.system]["joint"], effort=effort) for effort in EFFORTS]
    frontier = [
        (scores(joint, *case).mean(), time_ms(joint, channels[:1], scenario), time_ms(joint, *case))
        for joint in joints
    ]
    policies = defaultdict(list)
    for path in sorted(arguments.study.rglob("policy.safetensors")):
        policy = load_policy(path)
        policies[policy.experiment.name].append(policy)

    times = "ms, one draw", "ms a draw, batched", "`joint` as good: the same two"
    print_header(
        "Learner", "Allocation", "Seeds", "Share (95% interval)", "Constant", "Untrained", *times
    )
    for name, seeds in policies.items():
        try:
            trained = [scores(policy, *case) for policy in seeds]
        except IrslabError:
            continue  # it runs only at the size that it was trained at
        share, low, high = ratio(sample(trained), sample([reference]))
        untrained = np.mean([scores(policy.build_untrained(), *case) for policy in seeds])
        constant = ConstantAction(seeds[0].experiment.env, seeds[0].record.constant)
        forms = [seeds[0], seeds[0].compiled()] if arguments.compile else seeds[:1]
        as_good = [spent for mean, *spent in frontier if mean >= np.mean(trained)]
        print_row(
            name,
            seeds[0].experiment.env.allocation,
            len(seeds),
            f"{share:.1%} ({100 * low:.1f} to {100 * high:.1f})",
            f"{scores(constant, *case).mean() / reference.mean():.1%}",
            f"{untrained / reference.mean():.1%}",
            ", ".join(f"{time_ms(each, channels[:1], scenario):.1f}" for each in forms),
            f"{time_ms(seeds[0], *case):.3f}",
            "{:.1f}, {:.3f}".format(*as_good[0]) if as_good else "more",
        )
    print(
        "\njoint:", ", ".join(f"{m / reference.mean():.1%} in {t:.3f} ms" for m, _, t in frontier)
    )


if __name__ == "__main__":
    main()
