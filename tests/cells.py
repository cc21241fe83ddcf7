"""Small D2D cells in which every option meets every other."""

from hypothesis import strategies as st

from irslab.config import load_scenario

RELEASED_CHANNELS = {
    "carrier_hz": 2e9,
    "panel": {"rows": 1, "facing_deg": None},
    "propagation": {"links": {"irs": {"model": "power-law"}}},
}
"""The channel model of formats 1 and 2, and of the reference sets other than `d2d-panel`."""
SURFACES = [{}, {"phase_bits": 1}, {"min_amplitude": 0.2}]
ROUGH = [
    {},
    {"knowledge": {"error_db": -15}},
    {"knowledge": {"ageing_correlation": 0.9}, "surface": {"phase_noise_kappa": 3}},
]


@st.composite
def cells(draw, rough=True):
    def one_of(*values):
        return draw(st.sampled_from(values))

    cus, pairs = one_of(2, 0, 1, 3), one_of(3, 1, 2, 5)
    scenario = load_scenario(
        num_cus=cus,
        num_pairs=pairs,
        num_elements=one_of(4, 0, 1, 7),
        num_antennas=one_of(1, 1, 2, 3),
        num_blocks=one_of(None, None, cus + 2),
        pairs_per_block=one_of(1, 2, None),
        link=one_of("downlink", "uplink"),
        pair_weights=one_of(None, None, None, [2, 0, 1, 1, 0.5][:pairs]),
        cu_min_rate=one_of(0.3, 0, 4) if cus else 0.3,
        d2d_min_rate=one_of(0.3, 0, 4),
        surface=one_of(*SURFACES),
    )
    return scenario.replace(**one_of(*ROUGH)) if rough else scenario
