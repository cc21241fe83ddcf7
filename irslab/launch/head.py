"""A local Ray head for `ray job submit`."""

import logging
import os
import signal
import socket
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from irslab.config.experiment import MAX_CPUS
from irslab.errors import IrslabError, reject_secrets
from irslab.launch.loopback import literal_address, private_ray
from irslab.launch.orphans import ending_agents
from irslab.launch.ray_private import (
    Node,
    RayParams,
    ensure_token_if_auth_enabled,
    read_ray_address,
    reset_ray_address,
    write_ray_address,
)
from irslab.launch.session import quiet, without_stderr
from irslab.launch.storage import STORAGE_VARIABLE

logger = logging.getLogger(__name__)

ENDINGS = {"SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"}  # Windows lacks the third, others the last


def run_head(port: int, dashboard_port: int, cpus: int | None) -> None:
    """Runs until interrupted. Jobs start in the current folder, with this Python first on PATH."""
    _check_port("port", port)
    _check_port("dashboard-port", dashboard_port)
    if port == dashboard_port:
        raise IrslabError("dashboard-port: must differ from port")
    if cpus is not None and not 1 <= cpus <= MAX_CPUS:
        raise IrslabError(f"cpus: must be at least 1 and at most {MAX_CPUS:,}, got {cpus}")
    reject_secrets(os.environ.get(STORAGE_VARIABLE), STORAGE_VARIABLE)
    variables = {
        STORAGE_VARIABLE: os.environ.get(STORAGE_VARIABLE, str(Path.cwd())),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    settings = RayParams(
        gcs_server_port=port,
        include_dashboard=True,
        dashboard_host="127.0.0.1",
        dashboard_port=dashboard_port,
        dashboard_agent_listen_port=0,
        num_cpus=cpus,
        no_monitor=True,
    )
    stopping = threading.Event()
    for name in signal.Signals.__members__.keys() & ENDINGS:
        signal.signal(signal.Signals[name], lambda *_: stopping.set())
    with quiet(), patch.dict(os.environ, variables), private_ray(), ExitStack() as stack:
        # `ray job submit` reads the user's token, so the head uses that one, made if need be.
        ensure_token_if_auth_enabled(create_token_if_missing=True)
        node = Node(settings, head=True, shutdown_at_exit=False)
        stack.callback(_stop, node)
        stack.enter_context(ending_agents(node))
        address = literal_address(node.gcs_address)
        stack.callback(_restore_address, address, read_ray_address())
        write_ray_address(address)
        logger.info("Ray is at %s, and takes jobs at http://%s", node.gcs_address, node.webui_url)
        logger.info(
            "In another terminal: ray job submit launch/tune_ddpg.py. Ctrl-C stops this head."
        )
        while not stopping.wait(1):
            if dead := node.dead_processes():
                raise IrslabError(f"Ray's {dead[0][0]} has died; see {node.get_logs_dir_path()}")


def _check_port(flag: str, port: int) -> None:
    if not 1024 <= port <= 65535:
        raise IrslabError(f"{flag}: must be from 1024 to 65535, got {port}")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise IrslabError(f"{flag}: {port} is in use; is a head running already?") from None


def _stop(node: Node) -> None:
    with without_stderr():  # gRPC reports the calls that this cancels
        node.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)


def _restore_address(address: str, previous_address: str | None) -> None:
    """Ray's clients would wait for a head that is no longer there."""
    if read_ray_address() == address:
        reset_ray_address()
        if previous_address not in (None, address):
            write_ray_address(previous_address)
