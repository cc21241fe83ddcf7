"""Which draws of different runs are the same draw, and so which runs met the same problem."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from irslab.analysis.grouping import partition
from irslab.analysis.runs import SCENARIO_CODE, Run, draw_ids
from irslab.results.fingerprints import unified
from irslab.results.repeated_draws import count_earlier_occurrences

OCCURRENCE_STRIDE = 0x2545F4914F6CDD1D  # odd, so that its multiples differ modulo 2**64


def identified(runs: Sequence[Run]) -> list[Run]:
    """The runs with their `draw_ids` and `blocks`, and one scenario wherever draws are shared."""
    finished = [run for run in runs if run.draws]
    channel_ids = _channel_ids(finished)
    done = {run: _with_ids(run, channel_ids[run]) for run in finished}
    scenarios = _common_scenarios(list(done.values()))
    return [_in_scenario(done.get(run, run), scenarios.get(run.scenario_id)) for run in runs]


def _channel_ids(runs: Sequence[Run]) -> dict[Run, np.ndarray]:
    """A number for each draw's true channels: its fingerprint.

    In a run without that column, a draw is known by its scenario, seeds and index, and takes the
    fingerprint that any other run has for that.
    """
    printed = [run for run in runs if "fingerprint" in run.draws]
    columns = [run.draws["fingerprint"] for run in printed]
    ends = np.cumsum([len(column) for column in columns])
    found = np.split(unified(np.concatenate(columns)), ends[:-1]) if printed else []
    ids = dict(zip(printed, found, strict=True))
    streams = partition(runs, lambda run: (run.scenario_id, *run.seeds[:2]))
    for stream, members in streams.items():
        if all(run in ids for run in members):
            continue
        known = _offset(stream) + np.arange(max(run.draws["draw"][-1] for run in members) + 1)
        for run in (run for run in members if run in ids):
            known[run.draws["draw"]] = ids[run]
        ids |= {run: known[run.draws["draw"]] for run in members if run not in ids}
    return ids


def _with_ids(run: Run, channel_ids: np.ndarray) -> Run:
    """Where channels are known only roughly, a draw is its channels and its errors.

    Unless the scenario has only one channel, each repetition of a channel is another draw.
    """
    facts, index, is_file = run.facts, run.draws["draw"], bool(run.settings["channels"])
    in_stream = _offset(run.seeds.test, is_file) + index
    has_one_channel = facts.modes == ["fixed"]
    if not has_one_channel:
        channel_ids = channel_ids + OCCURRENCE_STRIDE * count_earlier_occurrences(channel_ids)
    draw_ids = channel_ids if facts.is_certain else channel_ids ^ in_stream
    if has_one_channel:
        return replace(run, draw_ids=draw_ids, blocks=in_stream)
    related = run.draws["layout"] if is_file else index // facts.related_draws
    _, first, block = np.unique(related, return_index=True, return_inverse=True)
    return replace(run, draw_ids=draw_ids, blocks=channel_ids[first][block])


def _offset(*key: object) -> np.int64:
    """Where the numbering of a stream's draws starts, far from that of any other stream."""
    text = repr([sorted(part, key=str) if isinstance(part, frozenset) else part for part in key])
    return np.int64(int.from_bytes(hashlib.sha256(text.encode()).digest()[:7]))


def _common_scenarios(runs: Sequence[Run]) -> dict[frozenset, Run]:
    """For scenarios that are another's under a different description, a run of that other.

    A file may be an export of a scenario, or part of another file, and an edit to a path loss's
    module may leave its gains as they were. Then all the draws of one are among the other's.
    """
    common: dict[frozenset, Run] = {}
    for alike in partition(runs, _apart_from_channels).values():
        sources = partition(alike, lambda run: run.scenario_id).values()
        if len(sources) == 1 or not any(map(_is_elsewhere, alike)):
            continue
        draws = {own[0]: set(draw_ids(own).tolist()) for own in sources}
        ranked = sorted(draws, key=lambda run: (bool(run.settings["channels"]), -len(draws[run])))
        for rank, run in enumerate(ranked):
            for other in ranked[:rank] if _is_elsewhere(run) else ():
                if draws[run] <= draws[other] or draws[other] <= draws[run]:
                    common.setdefault(run.scenario_id, common.get(other.scenario_id, other))
    return common


def _is_elsewhere(run: Run) -> bool:
    """Whether the run's settings alone do not say what its channels are."""
    return bool(run.settings["channels"]) or SCENARIO_CODE in run.settings


def _apart_from_channels(run: Run) -> frozenset:
    """The scenario's settings, less those that only make its channels."""
    making = ("draws_per_layout", *run.facts.generating)
    making = ("channels", SCENARIO_CODE, *(f"scenario.{key}" for key in making))
    return frozenset(each for each in run.scenario_id if not each[0].startswith(making))


def _in_scenario(run: Run, other: Run | None) -> Run:
    if other is None:
        return run
    differences = {key for key, _ in run.scenario_id ^ other.scenario_id}
    if not run.settings["channels"] and differences != {SCENARIO_CODE}:
        return run
    own = {key: value for key, value in run.settings.items() if key not in run.scenario}
    return replace(run, settings=other.scenario | own)
