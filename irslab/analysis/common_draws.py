"""Restrict the methods of one comparison to the test draws that all of them were scored on."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from irslab.analysis.grouping import Cell, partition
from irslab.analysis.runs import FIXED_SEED, Run, draw_ids

# Grouping by one of these settings asks for rows on different draws.
DRAW_SETTINGS = (FIXED_SEED, "test_seed", "draws", "test_draws")


def get_comparison_key(cell: Cell) -> Hashable:
    """Return a key that is equal for the cells whose scores may be compared with each other."""
    draw_settings = tuple(cell.group.get(key) for key in DRAW_SETTINGS)
    return cell.first.scenario_id, cell.first.is_outdated, draw_settings


def restrict_to_common_draws(cells: Sequence[Cell]) -> list[Cell]:
    """Return the cells in the same order, each comparison restricted to its common draws.

    No seed of a method is ever dropped. A cell for which that leaves no common draws keeps its
    draws, and is marked with `has_other_draws`.
    """
    restricted: dict[Cell, Cell] = {}
    for comparison in partition(cells, get_comparison_key).values():
        if len({run.draw_ids.tobytes() for cell in comparison for run in cell.runs}) == 1:
            continue
        clusters = sorted(_cluster_by_draws(comparison), key=lambda cluster: -len(cluster[0]))
        for rank, (members, common_ids) in enumerate(clusters):
            for cell in members:
                restricted[cell] = replace(
                    restrict_cell(cell, common_ids), has_other_draws=rank > 0
                )
    return [restricted.get(cell, cell) for cell in cells]


def restrict_cell(cell: Cell, ids: np.ndarray) -> Cell:
    """Return `cell` with only the draws in `ids`, which must include at least one of them."""
    masks = {run: np.isin(run.draw_ids, ids) for run in cell.runs}
    runs = [_select_draws(run, mask) for run, mask in masks.items() if mask.any()]
    return replace(cell, runs=runs, unrestricted_runs=cell.all_runs)


def has_draws_of_all_seeds(ids: np.ndarray, cell: Cell) -> bool:
    """Return whether each seed of `cell` was scored on at least one of the draws in `ids`."""
    seeds = {run.seeds.method for run in cell.runs}
    return seeds == {run.seeds.method for run in cell.runs if np.isin(run.draw_ids, ids).any()}


def _cluster_by_draws(cells: Sequence[Cell]) -> list[tuple[list[Cell], np.ndarray]]:
    """Add each cell to the first cluster that it shares draws with. Return each with those ids."""
    clusters: list[tuple[list[Cell], np.ndarray]] = []
    for cell in sorted(cells, key=lambda cell: not cell.first.is_solver):
        ids = _find_balanced_ids(cell)
        for index, (members, cluster_ids) in enumerate(clusters):
            common_ids = np.intersect1d(cluster_ids, ids, assume_unique=True)
            if all(has_draws_of_all_seeds(common_ids, member) for member in (*members, cell)):
                clusters[index] = [*members, cell], common_ids
                break
        else:
            clusters.append(([cell], ids))
    return clusters


def _find_balanced_ids(cell: Cell) -> np.ndarray:
    """Return the cell's draw ids, less those that only one of two overlapping runs has."""
    all_ids = ids = draw_ids(cell.runs)
    distinct_sets = {run.draw_ids.tobytes(): run.draw_ids for run in cell.runs}
    for first, second in combinations(distinct_sets.values(), 2):
        if np.isin(first, second).any():
            ids = np.setdiff1d(ids, np.setxor1d(first, second))
    return ids if has_draws_of_all_seeds(ids, cell) else all_ids


def _select_draws(run: Run, mask: np.ndarray) -> Run:
    draws = {name: column[mask] for name, column in run.draws.items()}
    return replace(run, draws=draws, draw_ids=run.draw_ids[mask], blocks=run.blocks[mask])
