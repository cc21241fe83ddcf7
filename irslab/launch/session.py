"""A connection to Ray: the cluster that the user names, or an embedded one."""

import logging
import os
import secrets
import socket
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray.exceptions import AuthenticationError

from irslab.errors import IrslabError
from irslab.launch.loopback import literal_address, private_ray
from irslab.launch.orphans import ending_agents
from irslab.launch.ray_private import get_ray_address_from_environment, parse_address, worker
from irslab.logs import suppress_library_logs
from irslab.uris import contains_secret

OBJECT_STORE_BYTES = 2**28  # only rollouts of remote runners pass through it
CONNECT_TIMEOUT_S = 10
STDERR = 2


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Uses the Ray that is running, else the cluster at `address` or `RAY_ADDRESS`, else starts one
    on loopback, with a token of its own and no statistics, and stops it after the block.
    """
    with quiet(), ExitStack() as stack:
        if not ray.is_initialized():
            if (address := resolve_address(address)) == "local":
                stack.enter_context(private_ray(secrets.token_hex(32)))
                stack.callback(ray.shutdown)
                _init(address, include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES)
                stack.enter_context(ending_agents(worker.global_worker.node))
            else:
                stack.callback(ray.shutdown)
                _connect(address)
        yield


@contextmanager
def without_ray() -> Iterator[None]:
    """For RLlib in this process alone. Even then it would look for an outside address."""
    with quiet(), nullcontext() if ray.is_initialized() else private_ray(secrets.token_hex(32)):
        yield


def resolve_address(address: str | None) -> str:
    """Return `address`, else `RAY_ADDRESS`, else "local". Raise if it contains credentials."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if "@" in address or contains_secret(address):
        raise IrslabError("address: it contains credentials; set RAY_AUTH_TOKEN instead")
    return address


def is_own_ray(address: str | None = None) -> bool:
    """Whether `ray_session` gives a Ray that this process started. That is this machine alone."""
    return (
        bool(worker.global_worker.node.head)
        if ray.is_initialized()
        else resolve_address(address) == "local"
    )


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _init(address: str, **options: Any) -> None:
    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)


def _connect(address: str) -> None:
    try:
        found = get_ray_address_from_environment(address, None) if address == "auto" else address
        if "://" in found or not (endpoint := parse_address(found)):
            raise ValueError("write HOST:PORT; from outside the cluster, use `ray job submit`")
        # Ray itself would go on trying for minutes.
        socket.create_connection(endpoint, CONNECT_TIMEOUT_S).close()
        _init(literal_address(found))
    except (OSError, AuthenticationError, ValueError) as error:
        raise IrslabError(f"cannot join Ray at {address}: {str(error).splitlines()[0]}") from None


@contextmanager
def without_stderr() -> Iterator[None]:
    """For what Ray's C++ side prints, which no Python setting reaches."""
    kept = os.dup(STDERR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), STDERR)
        yield
    finally:
        os.dup2(kept, STDERR)
        os.close(kept)


@contextmanager
def quiet() -> Iterator[None]:
    """Hides what Ray says about deprecations, timings and lost processes. Failures reach us as
    errors.
    """
    with (
        suppress_library_logs(logging.ERROR),
        warnings.catch_warnings(),
        patch.object(worker, "print_to_stdstream", lambda *args, **kwargs: None),
    ):
        warnings.filterwarnings("ignore", module=r"(ray|optuna|gymnasium)\b")
        yield
