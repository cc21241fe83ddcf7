from pathlib import Path

import pytest

from irslab.config import load_scenario
from irslab.config.files import read_yaml
from irslab.errors import IrslabError

CLEAN = """\
preset: d2d-paper
num_elements: 1000
noise_dbm_per_hz: -170
pair_distance_m: [10, 40]
propagation:
  gain_at_1m: 0.001
"""
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]\n" for level in range(60)
)


@pytest.fixture
def load(tmp_path):
    def write_and_load(content: str | bytes):
        path = tmp_path / "cell.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_scenario(path)

    return write_and_load


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        f"---\n# 28 °C\n{CLEAN}...",
        CLEAN.replace(": ", ":\t").replace("\n", "\t# note\n"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}").replace("-170", "\N{MINUS SIGN}170"),
        CLEAN.replace("0.001", "1e-3").replace("1000", "1e3"),
        CLEAN.replace("1000", "1_000"),
        CLEAN.replace("1000", "01000"),
        CLEAN.replace("1000", "'1000'").replace("0.001", '"1e-3"'),
        CLEAN.replace("[10, 40]", "[10,40]"),
        CLEAN.replace("[10, 40]", "\n- 10\n- 40"),
        CLEAN.replace("propagation:\n  ", "propagation."),
        CLEAN + "surface:\n  # phase_bits: 2\nknowledge: {}\n",
    ],
)
def test_files_as_people_type_them_give_the_same_scenario(load, typed):
    assert load(typed) == load_scenario(
        "d2d-paper",
        num_elements=1000,
        noise_dbm_per_hz=-170,
        pair_distance_m=(10, 40),
        propagation={"gain_at_1m": 0.001},
    )


def test_an_empty_section_keeps_the_values_of_the_preset(load):
    assert load("preset: d2d-paper\npropagation:\n").propagation.irs_exponent == 4


def test_dotted_keys_need_no_preset(load):
    assert load("surface.phase_bits: 2").surface.phase_bits == 2


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", "cell.yaml: holds no settings"),
        ("# preset: miso\n", "cell.yaml: holds no settings"),
        ("preset:miso\nnum_users: 2\n", "line 2: check the indentation"),
        ("surface:\n\tphase_bits: 2\n", "line 2: indent with spaces, not tabs"),
        (f"```yaml\n{CLEAN}```\n", "line 1: remove the ```"),
        (CLEAN + "num_elements: 5\n", 'line 7: found duplicate key "num_elements"'),
        ("pair_distance_m: [10, 40\nnum_cus: 3\n", "line 1 to 2: "),
        (f"{CLEAN}---\n{CLEAN}", "line 1 to 7: expected a single document"),
        ("# 28 °C\nnum_cus: 3".encode("cp1252"), "save it as UTF-8"),
        ("preset: miso\nuser_weights: [0,6, 0,4]", "line 2: this list seems to have commas"),
        ("cu_min_rate: 0,3", "cu_min_rate: input should be a number, got '0,3'; write decimals"),
        ("num_elements: 1,000", "thousands with no separator"),
        ("cu_power_dbm: 24 dBm", "leave out the unit"),
        ("surface: {phase_bits: None}", "write null"),
        ("num_cus: 2.5", "num_cus: input should be a valid integer"),
        ("num_pairs: 0", "num_pairs: input should be greater than or equal to 1"),
        ("num_cus: true", "num_cus: true or false is not a value"),
        ("num_cus:", "num_cus: has no value"),
        ("cell_radius_m: .nan", "cell_radius_m: input should be a finite number"),
        ("fixed_seed: 2026-13-01", "cell.yaml: month must be in 1..12"),
        ("layouts: FIXED", "layouts: input should be 'fixed'"),
        ("surface: 2", "surface: input should be indented lines"),
        ("irs_positions_m: [100, 0]", "irs_positions_m.0: input should be a list"),
        ("num_element: 5", "num_element: unknown key; did you mean 'num_elements'?"),
        ("Preset: miso", "did you mean 'preset'?"),
        ("preset: d2d_paper", "did you mean 'd2d-paper'?"),
        ("surface:\nphase_bits: 2", "phase_bits: unknown key; it belongs under 'surface:'"),
        ("surface: {phase_bit: 2}", "surface.phase_bit: unknown key; did you mean 'phase_bits'?"),
        ("num_elements: 1e9", "GiB of memory, and the limit is 2 GiB"),
        ("preset: {{ name }}", "cell.yaml: "),
        pytest.param(ALIAS_BOMB, "with its aliases expanded", id="alias bomb"),
        pytest.param("surface: &s {again: *s}", "with its aliases expanded", id="alias loop"),
        pytest.param("a:\n" + "- " * 1000, "nested too deeply", id="deep"),
        pytest.param("#" * (2**20 + 1), "1 MiB limit", id="long"),
    ],
)
def test_a_fault_is_one_line_that_names_its_place(load, typed, expected):
    with pytest.raises(IrslabError) as caught:
        load(typed)
    assert expected in str(caught.value) and "\n" not in str(caught.value)


def test_reading_runs_no_code(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(IrslabError, match="line 1: tags such as !!python are not read"):
        load("num_cus: !!python/object/apply:os.mkdir [ran]")
    Path("eager.py").write_text("open('ran', 'w').close()")
    load("propagation: {path_loss: 'eager:gain'}")
    assert not Path("ran").exists()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(IrslabError, match=r"absent\.yaml: No such file"):
        read_yaml(tmp_path / "absent.yaml")
