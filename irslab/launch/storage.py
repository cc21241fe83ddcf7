"""Where results go: a place that outlasts the job, and that every node sees."""

import os
import secrets
import socket
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from irslab.config.experiment import Resources
from irslab.errors import IrslabError, reject_secrets
from irslab.launch.session import live_nodes, ray_session, resolve_address
from irslab.results.manifest import MANIFEST
from irslab.results.ownership import reject_managed_directory
from irslab.storage.directory import Directory, Location
from irslab.storage.disk import partial_name
from irslab.uris import is_uri

STORAGE_VARIABLE = "IRSLAB_STORAGE"
UPLOAD_MARK = "working_dir_files"  # Ray unpacks an uploaded working directory below such a folder
ADVICE = "give --out or resources.storage as a shared path or a URI"


def output_folder(out: Location, resources: Resources, address: str | None) -> Directory:
    """A relative `out` lies under `resources.storage`, if that is set.

    Ray deletes an uploaded working directory, so a folder in one moves to `IRSLAB_STORAGE`, or
    failing that, on a cluster of one node, to `~/irslab`.
    """
    address = resolve_address(address)
    reject_secrets(out, "out")
    reject_secrets(os.environ.get(STORAGE_VARIABLE), STORAGE_VARIABLE)
    is_relative = not is_uri(out) and not Path(str(out)).expanduser().is_absolute()
    storage = resources.storage
    folder = Directory(storage) / str(out) if storage and is_relative else Directory(out)
    reject_managed_directory(folder)
    parts = Path(folder.path).parts
    if not (folder.is_local and UPLOAD_MARK in parts):
        return folder
    if not (storage := os.environ.get(STORAGE_VARIABLE)):
        with ray_session(address):
            if len(live_nodes()) > 1:
                raise IrslabError(
                    f"{folder} is in Ray's temporary copy of the working directory, and the "
                    f"cluster has several nodes; {ADVICE}"
                )
    within_upload = parts[parts.index(UPLOAD_MARK) + 2 :]
    return Directory(storage or Path.home() / "irslab") / "/".join(within_upload)


def check_shared(folder: Directory) -> None:
    """Each node must see what this one writes, or its runs would be lost with it."""
    nodes = live_nodes()
    if len(nodes) == 1:
        return
    name = partial_name(f"probe-{secrets.token_hex(8)}")
    sees = ray.remote(num_cpus=0)(Directory.has)
    folder.write(name, b"probe")
    try:
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
        seen = ray.get([sees.options(scheduling_strategy=at).remote(folder, name) for at in places])
    finally:
        folder.remove(name)
    if not all(seen):
        blind = nodes[seen.index(False)]["NodeManagerAddress"]
        raise IrslabError(f"node {blind} cannot see {folder}; {ADVICE}")


def require_seen(study: Directory) -> None:
    """As `check_shared`, on a node that may have joined since."""
    if not study.has(MANIFEST):
        raise IrslabError(f"node {socket.gethostname()} cannot see {study}; {ADVICE}")
