"""The conditions under which a Ray that irslab starts addresses nothing but this machine."""

import inspect
import os
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from irslab.launch.ray_private import (
    AuthenticationTokenLoader,
    Config,
    is_localhost,
    parse_address,
    ray_constants,
    services,
)

PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this means: listen on loopback
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    # With statistics off, Ray's API server would still report that they are off.
    "RAY_USAGE_STATS_REPORT_URL": "nowhere:",
}

_start_api_server = services.start_api_server


@contextmanager
def private_ray(token: str | None = None) -> Iterator[None]:
    """Ray nodes that this process starts within the block listen on loopback, send no statistics,
    and ask for `token`: by default, the user's own.
    """
    try:
        with (
            patch.dict(os.environ, PRIVATE | ({"RAY_AUTH_TOKEN": token} if token else {})),
            patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # read when Ray was imported
            patch.object(services, "start_api_server", _start_private_api_server),
        ):
            _reread_authentication()
            yield
    finally:
        _reread_authentication()


def literal_address(address: str) -> str:
    """Ray's clients replace 127.0.0.1 by the machine's outside address, where a private head does
    not listen. They leave this spelling of it alone.
    """
    host, port = parse_address(address)
    return f"[::ffff:127.0.0.1]:{port}" if is_localhost(host) and host != "::1" else address


def _reread_authentication() -> None:
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _start_private_api_server(*args: Any, **kwargs: Any) -> tuple[str | None, Any]:
    """This process asks cloud metadata addresses where it runs, unless its home folder has a
    bootstrap file. It alone gets such a home: what a job writes to `~` must reach the user's.
    """
    given = inspect.signature(_start_api_server).bind(*args, **kwargs).arguments
    if given["include_dashboard"] is False:
        return None, None  # statistics would be its only job
    home = Path(given["session_dir"]) / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    variables = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ):
        variables["RAY_AUTH_TOKEN_PATH"] = str(Path.home() / ".ray" / "auth_token")
    with patch.dict(os.environ, variables):
        return _start_api_server(*args, **kwargs)
