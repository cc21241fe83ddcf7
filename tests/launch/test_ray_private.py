"""What the launcher takes from Ray's private modules is still there, and is taken in one place."""

import inspect
import re

from irslab.launch import ray_private
from tests.launch.rig import REPOSITORY


def test_what_is_patched_still_exists():
    parameters = inspect.signature(ray_private.services.start_api_server).parameters
    assert {"include_dashboard", "session_dir"} <= parameters.keys()
    assert isinstance(ray_private.ray_constants.ENABLE_RAY_CLUSTER, bool)
    assert callable(ray_private.worker.print_to_stdstream)


def test_one_module_imports_private_names():
    importers = [
        path.name
        for path in (REPOSITORY / "irslab").rglob("*.py")
        if re.search(r"(from|import) ray[\w.]*\._", path.read_text(encoding="utf-8"))
    ]
    assert importers == ["ray_private.py"]
