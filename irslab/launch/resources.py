"""What a run asks of the cluster, whether that can be met, and waiting until it is."""

import json
import logging
import math
import time
from collections.abc import Callable, Sequence
from functools import lru_cache

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.util.placement_group import placement_group, remove_placement_group

from irslab.config.experiment import Resources
from irslab.errors import IrslabError
from irslab.launch.ray_private import _internal_kv_get, ray_constants
from irslab.launch.session import is_own_ray, live_nodes

logger = logging.getLogger(__name__)

# How long a cluster may show no sign of growing, before a request counts as one that never fits.
PATIENCE_S = 30
EMPTY_PATIENCE_S = 900  # while it has no CPUs at all
POLL_S = 1
LOG_INTERVAL_S = 30

Bundles = Sequence[dict[str, float]]
Room = Callable[[], int]
"""How many trials may run, or wait to, just now."""


def bundles(resources: Resources) -> list[dict[str, float]]:
    """One run's needs: the learner, then each remote runner."""
    learner = {"CPU": resources.cpus} | ({"GPU": resources.gpus} if resources.gpus else {})
    return [learner, *([{"CPU": 1.0}] * resources.env_runners)]


def capacity(needs: Bundles) -> int:
    """How many runs with these needs the live nodes have room for at once."""
    nodes = [node["Resources"] for node in live_nodes()]
    firsts = sum(min(int(node.get(kind, 0) / n) for kind, n in needs[0].items()) for node in nodes)
    return min(firsts, int(_cpus(nodes) / _cpus(needs)))


def room_for(needs: Sequence[Bundles], limit: int | None) -> Room:
    """As many as fit; on a cluster one more, which waits for the next node and so asks for it."""
    spare = 0 if is_own_ray() else 1

    @lru_cache(maxsize=1)
    def room_at(second: int) -> int:
        return limit or max(map(capacity, needs)) + spare

    return lambda: room_at(int(time.monotonic()))


def _cpus(amounts: Bundles) -> float:
    return sum(each.get("CPU", 0) for each in amounts)


def describe_needs(needs: Bundles) -> str:
    """What a run asks for, beside what the cluster has."""
    nodes = [node["Resources"] for node in live_nodes()]
    cpus, gpus = (max(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
    runners = f", and {_cpus(needs):g} CPUs in all with resources.env_runners" * (len(needs) > 1)
    return (
        f"a run asks for cpus {needs[0]['CPU']:g} and gpus {needs[0].get('GPU', 0):g} on one "
        f"node{runners}; the most that a node has is {cpus:g} and {gpus:g}, and "
        f"{ray.available_resources().get('CPU', 0):g} of {_cpus(nodes):g} CPUs are free"
    )


def wait_for_room(needs: Bundles) -> None:
    """Returns once the cluster has nodes for one such run. Raises if it never will have.

    Meanwhile a placement group waits too, since that is the demand which an autoscaler sees.
    """
    if capacity(needs):
        return
    if is_own_ray():
        raise IrslabError(f"resources: {describe_needs(needs)}")
    demand, grown, last_log_time = placement_group(list(needs)), time.monotonic(), -math.inf
    try:
        known = {node["NodeID"] for node in live_nodes()}
        while not capacity(needs):
            now, nodes = time.monotonic(), {node["NodeID"] for node in live_nodes()}
            if nodes - known or is_launching():
                known, grown = nodes, now
            if now - grown > (
                PATIENCE_S if ray.cluster_resources().get("CPU") else EMPTY_PATIENCE_S
            ):
                raise IrslabError(
                    f"resources: {describe_needs(needs)}; no other node is on its way"
                )
            if now - last_log_time > LOG_INTERVAL_S:
                logger.info("Waiting for nodes: %s", describe_needs(needs))
                last_log_time = now
            time.sleep(POLL_S)
    finally:
        remove_placement_group(demand)


def is_launching() -> bool:
    """Whether an autoscaler, of either of Ray's two versions, is starting nodes."""
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    older = json.loads(_internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS) or "{}")
    report = older.get("autoscaler_report") or {}
    return bool(
        status.pending_launches
        or status.pending_nodes
        or report.get("pending_launches")
        or report.get("pending_nodes")
    )
