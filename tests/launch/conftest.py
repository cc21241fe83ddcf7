import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from irslab.launch.session import ray_session
from irslab.launch.single import train
from tests.launch.rig import Project, tiny


@pytest.fixture(scope="module")
def project():
    """Also the current folder, and the place of Ray's files. Its sockets need a short path."""
    # A shell's background job ignores Ctrl-C, and would pass that on to our commands.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="", dir="/tmp", ignore_cleanup_errors=True) as root,
        pytest.MonkeyPatch.context() as patch,
    ):
        project = Project(Path(root))
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            patch.delenv(name)
        patch.setenv("RAY_TMPDIR", root)
        patch.setattr(sys, "path", list(sys.path))
        patch.chdir(project.folder)
        yield project
        project.close()
        sys.modules.pop("plugins", None)


@pytest.fixture(scope="module")
def embedded(project):
    """One embedded Ray for a whole module. `train` and `tune` use the one that is running."""
    with ray_session():
        yield


@pytest.fixture(scope="module")
def unbroken(project):
    """The folder of a run that nothing disturbed, for any changes to the tiny experiment."""
    folders = {}

    def run(**changes):
        if (key := repr(changes)) not in folders:
            folders[key] = project.root / f"unbroken-{len(folders)}"
            train(tiny(**changes), folders[key])
        return folders[key]

    return run
