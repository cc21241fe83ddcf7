"""D2D methods on a channel file, as shares of the reference search that is stored beside it.

    python -m benchmarks.reference_shares CHANNELS.npz [RUN...]

`reference_search` is read from CHANNELS.expected.npz. The runs' own env also gets a rule that
learns nothing: each pair bids against the interference that it would cause on each block.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch

from irslab.envs.wrappers import build_wrapper
from irslab.evaluation import evaluate, load_policy
from irslab.evaluation.external import ExternalAgents
from irslab.results.channel_files import load_channels
from irslab.spec import AgentSpec

SOLVERS = ("random", "random-phases", "scheme-2", "no-irs", "fp", "scheme-1", "joint")
BID_PER_LEAK = -0.2  # a leak of 1 is 20 dB above the noise


def bid_against_leaks(observations: np.ndarray, spec: AgentSpec) -> np.ndarray:
    """Return zero for each agent's own entries, and block bids that fall with the leak."""
    leak = spec.split(observations)["block_leak"][..., 0]
    own = np.zeros((*leak.shape[:2], spec.own_actions))
    return np.concatenate([own, (BID_PER_LEAK * leak).clip(-0.99, 0)], -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("channels", type=Path)
    parser.add_argument("policies", nargs="*", type=load_policy)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    reference = np.load(arguments.channels.with_suffix(".expected.npz"))["reference_search"].mean()

    def print_share(name, method, columns=("served_se",)):
        table = evaluate(method, channels=arguments.channels)
        shares = ", ".join(f"{key} {table[key].mean() / reference:.2%}" for key in columns)
        print(f"{name}: {shares}, {table['decision_ms'].mean():.2g} ms a draw", flush=True)

    for solver in SOLVERS:
        print_share(solver, solver)
    for policy in arguments.policies:
        name = f"{policy.experiment.name}, seed {policy.experiment.seed}"
        print_share(name, policy, ("served_se", "constant_score", "untrained_score"))
    if arguments.policies:
        policy = arguments.policies[0]
        spec = build_wrapper(
            load_channels(arguments.channels, None, None).scenario, policy.env
        ).spec
        rule = ExternalAgents("least leak", partial(bid_against_leaks, spec=spec), policy.env)
        print_share(rule.name, lambda channels, scenario, rng: rule(channels, scenario))


if __name__ == "__main__":
    main()
