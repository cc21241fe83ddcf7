import pytest

from irslab import memory
from irslab.envs import vector_env
from irslab.errors import IrslabError


@pytest.mark.parametrize(("limit", "fits"), [("max\n", True), (f"{2**27}\n", False)])
def test_a_containers_limit_counts(limit, fits, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(memory, "LIMIT_FILES", [tmp_path / "memory.max", tmp_path / "absent"])
    if fits:
        assert vector_env(num_envs=2000).num_envs == 2000
    else:
        with pytest.raises(IrslabError, match=r"GiB of memory, and there is 0\.1"):
            vector_env(num_envs=2000)
