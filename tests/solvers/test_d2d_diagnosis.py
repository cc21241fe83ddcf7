import re

import pytest
import torch
from hypothesis import given, settings

from irslab.config import load_scenario
from irslab.physics.draws import DrawStream
from irslab.systems.d2d.diagnosis import diagnose
from tests.cells import cells


def diagnose_preset(preset="d2d", **changes):
    scenario = load_scenario(preset, **changes)
    diagnosis = diagnose(scenario, DrawStream(scenario).take(16).true)
    return diagnosis, " ".join(diagnosis.format_sentences())


def test_default_scenario_gains_from_the_irs():
    diagnosis, text = diagnose_preset()
    assert diagnosis.cu_outage < 0.05 and diagnosis.admissible_pairs > 0.95
    assert 1.1 * diagnosis.no_irs_se < diagnosis.search_se < diagnosis.se_bound
    assert "nothing" not in text and "weaker" not in text and "thermal" not in text


def test_paper_preset_has_cu_outage_and_negligible_irs_gain():
    diagnosis, text = diagnose_preset("d2d-paper")
    assert diagnosis.cu_outage > 0.2
    assert diagnosis.se_bound == pytest.approx(diagnosis.no_irs_se, rel=0.01)
    assert "-144 dBm/Hz" in text and "next to nothing" in text
    assert f"{-diagnosis.median_reflection_db:.0f} dB weaker" in text


def test_explanation_depends_on_the_channels():
    _, text = diagnose_preset(
        propagation={"irs_exponent": 4.5}, panel={"facing_deg": None}, num_pairs=12
    )
    assert "lower hop loss" in text and "at most 10 of the 12" in text
    assert "thermal" not in text


def test_zero_channels_are_reported():
    scenario = load_scenario(num_elements=20)
    diagnosis = diagnose(scenario, DrawStream(scenario).take(2).true.map(torch.zeros_like))
    assert diagnosis.cu_outage == 1 and diagnosis.admissible_pairs == 0
    assert "No link can be served" in diagnosis.format_sentences()[-1]


def test_diagnosis_omits_absent_cus_and_irs():
    diagnosis, text = diagnose_preset("d2d-adhoc", num_pairs=10)
    assert "CU" not in text and "There is no IRS" in text
    assert 0 < diagnosis.search_se < diagnosis.se_bound


@settings(max_examples=15)
@given(cells())
def test_diagnosis_is_finite_for_any_scenario(scenario):
    diagnosis = diagnose(scenario, DrawStream(scenario).take(2).true)
    assert not re.search(r"\b(nan|inf)\b", " ".join(diagnosis.format_sentences()))
    assert max(diagnosis.no_irs_se, diagnosis.search_se) <= diagnosis.se_bound + 1e-9
