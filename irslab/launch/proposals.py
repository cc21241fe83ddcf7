"""Optuna's next point. It follows from the seed, the trial's number and the trials that ended."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from irslab.config.study import Range

RANDOM_TRIALS = 6  # before Optuna trusts its model

Point = dict[str, Any]


def propose(
    space: Mapping[str, Range], scored: Iterable[tuple[Point, float]], seed: int, number: int
) -> Point:
    """Optuna starts afresh for each trial, so an interruption has no state of it to lose."""
    own_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=own_seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    distributions = {key: _distribution(space[key]) for key in sorted(space)}
    for point, score in scored:
        # Optuna takes no lists as choices, so it chooses their indices.
        coded = {
            key: each.choice.index(point[key]) if each.choice else point[key]
            for key, each in space.items()
        }
        study.add_trial(optuna.create_trial(params=coded, distributions=distributions, value=score))
    coded = study.ask(distributions).params
    return {
        key: each.choice[coded[key]] if each.choice else coded[key] for key, each in space.items()
    }


def _distribution(values: Range) -> BaseDistribution:
    if values.choice:
        return CategoricalDistribution(range(len(values.choice)))
    low, high = values.corners
    return FloatDistribution(low, high, log=values.log_uniform is not None)
