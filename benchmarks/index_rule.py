"""Tune the parameters of `index-rule` on validation episodes, by the cross-entropy method.

python -m benchmarks.index_rule [SCENARIO] [--generations 14]

It starts from `TUNED_INDEX`. `Rule(IndexMetric(*parameters))` is a method that `evaluate` takes.
"""

import argparse
from dataclasses import astuple

import numpy as np
import torch

from irslab.config import load_scenario
from irslab.evaluation.episodes import evaluate_method
from irslab.physics.draws import DrawStream
from irslab.solvers.d2d.scheduling.rules import TUNED_INDEX, IndexMetric, Rule

INITIAL_STD = np.array([0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.2, 0.2, 0.1, 0.06])
POPULATION_SIZE, ELITE_COUNT, EPISODE_COUNT = 24, 6, 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenario", nargs="?", default="d2d-online")
    parser.add_argument("--generations", type=int, default=14)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    scenario, rng = load_scenario(arguments.scenario), np.random.default_rng(0)
    stream = DrawStream(scenario, purpose="validation")
    mean, std = np.array(astuple(TUNED_INDEX)), INITIAL_STD
    for generation in range(arguments.generations):
        episodes = stream.take(EPISODE_COUNT)  # new in each generation, to avoid overfitting
        candidates = np.vstack([mean, rng.normal(mean, std, (POPULATION_SIZE - 1, len(mean)))])
        with torch.inference_mode():
            rules = (Rule(IndexMetric(*parameters.tolist())) for parameters in candidates)
            lost_shares = [
                evaluate_method(rule, episodes, scenario, rng).metrics["lost_share"].mean()
                for rule in rules
            ]
        elite = candidates[np.argsort(lost_shares)[:ELITE_COUNT]]
        std = np.maximum(np.sqrt(np.mean((elite - mean) ** 2, 0)), INITIAL_STD / 8)
        mean = elite.mean(0)
        summary = f"lost share {lost_shares[0]:.2%} at the mean, {min(lost_shares):.2%} at best"
        print(f"{generation}: {summary}; next mean {mean.round(2)}")


if __name__ == "__main__":
    main()
