import sys

import pytest


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Return a function that writes the plug-in module `mine` in the current directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        sys.modules.pop("mine", None)
        (tmp_path / "mine.py").write_text(source)

    yield write
    sys.modules.pop("mine", None)
