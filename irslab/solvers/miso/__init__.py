"""Classical methods for the multi-user MISO downlink.

Each takes the known channels, the scenario and a random generator, and returns a `MisoDecision`.
"""

from irslab.physics.system import Method
from irslab.solvers.miso import alternating, baselines, fp, joint, zero_forcing

SOLVERS: dict[str, Method] = {
    "random-phases": baselines.solve_random_phases,
    "no-irs": baselines.solve_no_irs,
    "wmmse": alternating.solve_wmmse,
    "fp-zf": zero_forcing.solve_fp_zf,
    "fp": fp.solve_fp,
    "joint": joint.joint,
}
