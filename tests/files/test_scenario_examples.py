import re
from pathlib import Path

import pytest

from irslab.config import load_scenario
from irslab.config.base import flatten
from irslab.config.propagation import LinkSettings
from irslab.config.systems import SYSTEMS
from irslab.physics.draws import DrawStream
from irslab.results.channel_files import fit_scenario, read_channels, write_channels

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", sorted(ROOT.glob("envs/*.yaml")), ids=lambda path: path.name)
def test_each_example_draws_channels_that_survive_a_file(path, tmp_path):
    scenario = load_scenario(path)
    if scenario.is_online:  # a file holds static draws
        scenario = path = scenario.parse(scenario.model_dump(exclude={"time", "traffic"}))
    drawn = DrawStream(scenario).take(3).true.numpy()
    write_channels(tmp_path / "drawn.mat", drawn)
    stored = read_channels(tmp_path / "drawn.mat")
    assert fit_scenario(path, stored) == scenario.for_file()
    replayed = DrawStream(scenario, stored=stored).take(3).true.numpy()
    assert all((replayed[name] == drawn[name]).all() for name in drawn)


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_manual_lists_every_setting(system):
    manual = (ROOT / "docs/scenarios.md").read_text(encoding="utf-8")
    keys = [*flatten(load_scenario(system).dump()), *LinkSettings.model_fields]
    keys = [re.sub(r"^(cus|transmitters|receivers|users)\.", "", key) for key in keys]  # one table
    assert [key for key in keys if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("name", ["d2d-dense", "d2d-adhoc", "miso-3d"])
def test_a_preset_is_its_plain_settings(name):
    path = ROOT / f"envs/{name}.yaml"
    assert "preset:" not in path.read_text(encoding="utf-8")
    assert load_scenario(path) == load_scenario(name)
