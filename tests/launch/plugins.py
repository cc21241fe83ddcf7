"""A user's plug-ins, which the tests copy into a project's folder.

`reward` is the served SE. It also springs a trap that a test has set: it tells the test which
process it is in, and stands still there, so that a fault strikes at a known point of the work.
"""

import json
import os
import time
import traceback
from pathlib import Path

import ray
import torch

from irslab.envs.rewards import compute_served_reward
from irslab.solvers.d2d import SOLVERS

HERE = Path(__file__).parent
TRAP, CAUGHT, NODES = HERE / "trap.json", HERE / "caught", HERE / "nodes"

calls_since_set = 0


def reward(outcome, scenario):
    if ray.is_initialized():
        node = ray.get_runtime_context().get_node_id()
        if NODES.exists():
            (NODES / node).touch()
        _check_trap(node)
    return compute_served_reward(outcome, scenario)


def broken_reward(outcome, scenario):
    """Finite, but its square is not."""
    return compute_served_reward(outcome, scenario) * 1e36


def team_total(outcome, scenario):
    return compute_served_reward(outcome, scenario).sum(-1)


def remote_slip(outcome, scenario):
    """Fails in a remote runner, once that has been built."""
    if "sample_from" in (frame.name for frame in traceback.extract_stack()):
        raise ZeroDivisionError("a slip of the user's")
    return compute_served_reward(outcome, scenario)


def solver(channels, scenario, rng):
    return SOLVERS["no-irs"](channels, scenario, rng)


def broken_solver(channels, scenario, rng):
    """Passes the dry run, and fails in a trial."""
    if ray.is_initialized():
        raise ZeroDivisionError("a slip of the user's")
    return solver(channels, scenario, rng)


def _check_trap(node):
    global calls_since_set
    try:
        trap = json.loads(TRAP.read_text())
        if trap["node"] not in (None, node) or not any(Path(trap["in"]).glob(trap["after"])):
            return
        calls_since_set += 1
        if calls_since_set < trap["calls"]:
            return
        calls_since_set = 0
        TRAP.unlink()
    except FileNotFoundError:  # none is set, or another process has sprung it
        return
    if trap["in_write"]:
        torch.save = _save_half
    else:
        _stand_still()


def _save_half(state, stream):
    stream.write(b"half a checkpoint")
    stream.flush()
    _stand_still()


def _stand_still():
    note = HERE / f"pid-{os.getpid()}"
    note.write_text(str(os.getpid()))
    note.rename(CAUGHT)
    while CAUGHT.exists():
        time.sleep(0.05)
