import re
from pathlib import Path

import numpy as np
import pytest

from irslab.analysis import load, summary
from irslab.config import load_scenario
from irslab.envs import batched_env
from irslab.errors import IrslabError
from irslab.evaluation import evaluate

MANUAL = Path(__file__).parents[2] / "docs/commands.md"

TEMPLATE = """
from dataclasses import replace
from irslab.solvers.d2d.baselines import at_random_phases

def method(channels, scenario, rng):
    decision = at_random_phases(channels, scenario, rng)
    if len(channels) == 2:
        return decision
    {last_chunk}
"""


def test_manual_example_outperforms_random_phases(write_module):
    write_module(re.search(r"```python\n(# mine.py.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    method = re.search(r"--method (mine:\w+)", MANUAL.read_text())[1]
    custom, baseline = (evaluate(name, draws=20)["served_se"] for name in (method, "random-phases"))
    assert custom.mean() > baseline.mean()


@pytest.mark.parametrize(
    ("last_chunk", "message"),
    [
        ("return 1 / 0", r"mine:method raised ZeroDivisionError at .*mine\.py, line 9"),
        ("return decision[:, 0, 0]", r"raised IndexError at .*mine\.py, line 9"),
        ("return None", "is not a D2DDecision"),
        ("return replace(decision, block=decision.block * 0)", r"two pairs on one block \(C4\)"),
        ("return replace(decision, cu_power_w=decision.cu_power_w + 1)", r"\(C5\)"),
        (
            "return replace(decision, phases_rad=decision.phases_rad / 0)",
            "phases_rad that is not finite",
        ),
        (
            "return replace(decision, phases_rad=decision.phases_rad.numpy())",
            "phases_rad as a tensor",
        ),
        ("return replace(decision, phases_rad=None)", "phases_rad for only some draws"),
        ("return (", "raised SyntaxError"),
    ],
)
def test_error_in_last_chunk_names_the_cause_and_stores_nothing(
    last_chunk, message, write_module, tmp_path, monkeypatch
):
    monkeypatch.setattr("irslab.solvers.starts.WORKING_BYTES", 2 * load_scenario().draw_bytes)
    write_module(TEMPLATE.format(last_chunk=last_chunk))
    with pytest.raises(IrslabError, match=message):
        evaluate("mine:method", draws=3, out="out")
    assert [path.name for path in tmp_path.glob("out/*") if path.name != ".lock"] == []


def test_interrupted_rerun_keeps_the_stored_results(write_module, tmp_path):
    write_module(TEMPLATE.format(last_chunk="return decision"))
    evaluate("mine:method", draws=3, out="out")
    original_files = {path: path.read_bytes() for path in tmp_path.glob("out/*")}
    write_module(TEMPLATE.format(last_chunk="raise KeyboardInterrupt"))
    with pytest.raises(KeyboardInterrupt):
        evaluate("mine:method", draws=3, out="out")
    assert {path: path.read_bytes() for path in tmp_path.glob("out/*")} == original_files


@pytest.mark.parametrize("first_parameter", ["channels", "channels: KnownToTypeCheckersAlone"])
def test_effort_is_passed_to_a_custom_method(write_module, first_parameter):
    write_module(
        f"def method({first_parameter}, scenario, rng, effort=1):\n    raise ValueError(effort)"
    )
    with pytest.raises(IrslabError, match=r": 2\.5$"):
        evaluate("mine:method", draws=1, effort=2.5)


def test_lost_share_of_the_constant_action_is_reported_with_its_outage(short_search, tmp_path):
    scenario = {"num_cus": 2, "num_pairs": 3, "num_elements": 0, "cu_min_rate": 50}
    scenario |= {"time.slots": 8, "traffic": {"packets_per_slot": 0.5, "deadline_slots": 2}}
    env = batched_env(scenario, 1)
    evaluate(
        lambda observations: np.zeros((len(observations), *env.action_shape[1:])),
        env=env,
        draws=2,
        out=tmp_path,
    )
    (row,) = summary(load(tmp_path)).itertuples()
    assert (row.outage, row.constant_outage) == (1, 1)  # no CU can reach this minimum rate
