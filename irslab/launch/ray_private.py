"""Every private name of Ray's that the launcher uses. Look here first after upgrading Ray."""

from ray._common.network_utils import is_localhost, parse_address
from ray._common.utils import reset_ray_address
from ray._private import ray_constants, services, worker
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.services import get_ray_address_from_environment
from ray._private.utils import read_ray_address, write_ray_address
from ray._raylet import AuthenticationTokenLoader, Config
from ray.experimental.internal_kv import _internal_kv_get

__all__ = [
    "AuthenticationTokenLoader",
    "Config",
    "Node",
    "RayParams",
    "_internal_kv_get",
    "ensure_token_if_auth_enabled",
    "get_ray_address_from_environment",
    "is_localhost",
    "parse_address",
    "ray_constants",
    "read_ray_address",
    "reset_ray_address",
    "services",
    "worker",
    "write_ray_address",
]
