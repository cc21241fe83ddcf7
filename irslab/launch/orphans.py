"""Ray's agents would outlive a killed driver by a minute, trying to report its death."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil


@contextmanager
def ending_agents(node: Any) -> Iterator[None]:
    """Should this process be killed within the block, a watcher ends the agents of its `node`."""
    (raylet,) = node.all_processes["raylet"]
    agents = [str(child.pid) for child in psutil.Process(raylet.process.pid).children()]
    command = [sys.executable, "-P", __file__, *agents]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _watch(pids: list[str]) -> None:
    agents = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            agents.append(psutil.Process(int(pid)))
    sys.stdin.read()  # returns when the driver has died
    for agent in agents:
        with suppress(psutil.NoSuchProcess):
            agent.kill()  # psutil makes sure that the id has not passed to another process


if __name__ == "__main__":
    _watch(sys.argv[1:])
