"""Detect a policy's training and validation draws among its test draws, and exclude them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from irslab.config.scenario import Scenario
from irslab.errors import IrslabError
from irslab.evaluation.draw_set import DrawSet
from irslab.evaluation.policy import TrainedPolicy
from irslab.results.channel_files import fingerprint, num_draws
from irslab.results.channel_splits import HELD_OUT_DIVISOR
from irslab.results.fingerprints import are_among
from irslab.results.repeated_draws import find_blank_draws, find_seen_draws


def is_trained_on_files(policy: TrainedPolicy) -> bool:
    """Return whether the training draws came from channel files."""
    return bool((policy.record.facts or {}).get("channels"))


def list_training_scenarios(policy: TrainedPolicy) -> list[Scenario]:
    """Return the policy's scenario, then one for each entry of its `mix`."""
    scenario, mix = policy.experiment.scenario, (policy.record.facts or {}).get("mix", ())
    return [scenario, *(scenario.replace(**changes) for changes in mix)]


def exclude_training_draws(policy: TrainedPolicy, test_draws: DrawSet) -> DrawSet:
    """Return `test_draws` without the draws of the policy's training and validation files."""
    if not is_trained_on_files(policy):
        return test_draws
    if policy.record.fingerprints is not None:
        return exclude_by_fingerprint(
            test_draws, policy.record.fingerprints, policy.experiment.name
        )
    if test_draws.stored is None:
        raise IrslabError(
            "channels: this run trained on files and stores no fingerprints of their draws, so "
            "simulated draws cannot be checked against them; set channels to a file"
        )
    return _exclude_draws(
        test_draws, _find_leaked_by_hash(policy, test_draws), policy.experiment.name
    )


def exclude_by_fingerprint(
    test_draws: DrawSet, fingerprints: np.ndarray, learner_name: str
) -> DrawSet:
    """Return `test_draws` without copies of the draws that have `fingerprints`."""
    is_blank = np.zeros(test_draws.count, bool)
    if test_draws.stored is not None:
        is_blank = find_blank_draws(test_draws.scenario.usual_arrays(test_draws.stored))[
            : test_draws.count
        ]
    is_leaked = find_seen_draws(test_draws.compute_fingerprints(), is_blank, fingerprints)
    return _exclude_draws(test_draws, is_leaked, learner_name)


def _exclude_draws(test_draws: DrawSet, is_leaked: np.ndarray, learner_name: str) -> DrawSet:
    if is_leaked.all():
        raise IrslabError(
            f"{learner_name} was trained or chosen on all {test_draws.count} of these draws; "
            "use other test channels"
        )
    return replace(test_draws, left_out=is_leaked) if is_leaked.any() else test_draws


def is_per_channel_policy(policy: TrainedPolicy, test_draws: DrawSet) -> bool:
    """Return whether `test_draws` has a fixed channel of the policy's scenario or of its `mix`."""
    if is_trained_on_files(policy):
        return False
    return contains_fixed_channel(
        test_draws, list_training_scenarios(policy), policy.record.fingerprints
    )


def contains_fixed_channel(
    test_draws: DrawSet,
    scenarios: Sequence[Scenario],
    stored_fingerprints: np.ndarray | None = None,
) -> bool:
    """Return whether `test_draws` has the channel of any fixed-channel scenario in `scenarios`.

    A stored scenario's plug-ins must not be imported, so such a scenario is matched by its
    settings, or by the `stored_fingerprints` of its channel.
    """
    fixed_scenarios = [scenario for scenario in scenarios if scenario.has_one_channel]
    if not fixed_scenarios:
        return False
    if test_draws.stored is None and test_draws.scenario in fixed_scenarios:
        return True
    fingerprints = [] if stored_fingerprints is None else [stored_fingerprints]
    fingerprints += [
        DrawSet(scenario, 1).compute_fingerprints()
        for scenario in fixed_scenarios
        if not scenario.world_plugins
    ]
    return bool(
        fingerprints
        and are_among(test_draws.compute_fingerprints(), np.concatenate(fingerprints)).any()
    )


def _find_leaked_by_hash(policy: TrainedPolicy, test_draws: DrawSet) -> np.ndarray:
    """Mask the splits whose hash the policy stores. This matches only the unmodified file."""
    assert test_draws.stored is not None and policy.record.facts is not None
    hashes = {policy.record.facts[key] for key in ("channels", "validation_channels")}
    draw_count = num_draws(test_draws.stored)
    boundaries = [
        draw_count - split_count * (draw_count // HELD_OUT_DIVISOR) for split_count in (2, 1, 0)
    ]
    is_leaked = np.zeros(draw_count, bool)
    for split in [
        *(slice(boundary) for boundary in boundaries),
        slice(*boundaries[:2]),
        slice(*boundaries[1:]),
    ]:
        if fingerprint({name: array[split] for name, array in test_draws.stored.items()}) in hashes:
            is_leaked[split] = True
    return is_leaked[: test_draws.count]
