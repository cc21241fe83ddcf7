"""Node mobility. Horizontal positions and velocities are complex, x + jy, in float64."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

from irslab.config.geometry import Nodes
from irslab.config.plugins import load_plugin, wrap_plugin_errors
from irslab.config.scenario import Scenario
from irslab.errors import IrslabError
from irslab.physics.placement import is_inside, sample_region

SETTING = "time.movement"

Normals = Mapping[str, Float[Tensor, "S U 3"]]


class MobilityState(NamedTuple):
    """The positions and velocities of the U nodes of one role.

    Attributes:
        remaining_m: The distance to each node's waypoint. It is infinite without waypoints.
    """

    position_m: Complex[Tensor, "S U"]
    velocity_m_per_s: Complex[Tensor, "S U"]
    remaining_m: Float[Tensor, "S U"]


class Movers(NamedTuple):
    """The argument of a custom `time.movement`: the U nodes of one role, in each of S episodes.

    Attributes:
        normals: Unit Gaussians that are independent between slots, and equal for every method.
    """

    role: str
    time_s: float
    position_m: Float[Tensor, "S U 2"]
    velocity_m_per_s: Float[Tensor, "S U 2"]
    normals: Float[Tensor, "S U 3"]


def initialize_mobility(
    positions_m: Mapping[str, Tensor], normals: Normals, scenario: Scenario
) -> dict[str, MobilityState]:
    """Return each role's state in slot 0: at `time.speed_m_per_s`, in a uniform direction."""
    remaining_m = 0.0 if scenario.time.movement == "random-waypoint" else math.inf
    nodes, states = scenario.nodes, {}
    for role, position_m in positions_m.items():
        velocity = _sample_velocity(normals[_get_leader(role, nodes[role], scenario)], scenario)
        states[role] = MobilityState(
            position_m.to(velocity), velocity, torch.full_like(velocity.real, remaining_m)
        )
    return states


def advance_nodes(
    states: Mapping[str, MobilityState], normals: Normals, slot: int, scenario: Scenario
) -> dict[str, MobilityState]:
    """Return each role's state in the slot after `slot`.

    With a built-in movement, a node that is placed near a moving one, as a receiver is near its
    transmitter, has the same velocity.
    """
    if scenario.time.has_custom_movement:
        return {
            role: _apply_custom_movement(role, state, normals[role], slot, scenario)
            for role, state in states.items()
        }
    nodes = scenario.nodes
    groups: dict[str, dict[str, MobilityState]] = {}
    for role, state in states.items():
        groups.setdefault(_get_leader(role, nodes[role], scenario), {})[role] = state
    next_states: dict[str, MobilityState] = {}
    for leader, group in groups.items():
        next_states |= _move_group(leader, group, normals[leader], scenario)
    return {role: next_states[role] for role in states}


def _get_leader(role: str, nodes: Nodes, scenario: Scenario) -> str:
    """Return the role whose velocity the `nodes` of `role` have."""
    is_leader = nodes.placement.shape or scenario.has_stationary_anchor(nodes)
    return role if is_leader else str(nodes.near)


def _sample_velocity(normals: Tensor, scenario: Scenario) -> Complex[Tensor, "S U"]:
    direction = torch.complex(normals[..., 1].double(), normals[..., 2].double()).sgn()
    return scenario.time.speed_m_per_s * direction


def _move_group(
    leader: str, group: Mapping[str, MobilityState], normals: Tensor, scenario: Scenario
) -> dict[str, MobilityState]:
    """Return the next states of the roles in `group`, which all move as `leader` does.

    A step that would take a node out of its region is reversed. If the reverse step would too, the
    nodes keep their positions for this slot and get a new direction.
    """
    time, nodes = scenario.time, scenario.nodes
    position_m, velocity, remaining_m = group[leader]
    if has_waypoints := time.movement == "random-waypoint":
        to_waypoint_m = sample_region(nodes[leader].placement, normals.double()) - position_m
        has_arrived = remaining_m < time.step_m
        velocity = torch.where(has_arrived, time.speed_m_per_s * to_waypoint_m.sgn(), velocity)
        remaining_m = torch.where(has_arrived, to_waypoint_m.abs(), remaining_m) - time.step_m

    def is_feasible(step_m: Tensor) -> Bool[Tensor, "S U"]:
        are_inside = torch.ones_like(remaining_m, dtype=torch.bool)
        for role, state in group.items():
            region = nodes[role].placement if nodes[role].placement.shape else nodes[role].boundary
            if region is not None and region.shape != "positions":
                are_inside &= is_inside(state.position_m + step_m, region)
        return are_inside

    step_m = velocity * time.slot_s
    if not (can_advance := is_feasible(step_m)).all():
        can_reverse = is_feasible(-step_m)
        step_m = torch.where(can_advance, step_m, -step_m * can_reverse)
        new_velocity = (-velocity).where(can_reverse, _sample_velocity(normals, scenario))
        velocity = velocity.where(can_advance, new_velocity)
        remaining_m = remaining_m * can_advance if has_waypoints else remaining_m
    return {
        role: MobilityState(state.position_m + step_m, velocity, remaining_m)
        for role, state in group.items()
    }


def _apply_custom_movement(
    role: str, state: MobilityState, normals: Tensor, slot: int, scenario: Scenario
) -> MobilityState:
    import_path, slot_s = scenario.time.movement, scenario.time.slot_s
    position_m, last_velocity = (torch.view_as_real(part.clone()) for part in state[:2])
    with wrap_plugin_errors(SETTING, import_path):
        movers = Movers(role, slot * slot_s, position_m, last_velocity, normals.double())
        result = torch.as_tensor(load_plugin(import_path)(movers, scenario))
    if result.shape != last_velocity.shape or result.is_complex() or not result.isfinite().all():
        raise IrslabError(
            f"{SETTING}: {import_path} must return finite real velocities of shape "
            f"{tuple(last_velocity.shape)}, and returned {result.dtype} of shape "
            f"{tuple(result.shape)}"
        )
    velocity = torch.complex(*result.to(last_velocity).unbind(-1))
    return MobilityState(state.position_m + velocity * slot_s, velocity, state.remaining_m)
