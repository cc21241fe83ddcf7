"""The classical D2D solvers, by name.

Their functions are named after the methods, since results label a function by its `__name__`.
"""

from irslab.physics.system import Method
from irslab.solvers.d2d.baselines import all_random, at_random_phases, no_irs
from irslab.solvers.d2d.exhaustive import exhaustive
from irslab.solvers.d2d.fp import solve_fp
from irslab.solvers.d2d.joint import joint
from irslab.solvers.d2d.one_to_one.schemes import scheme_1, scheme_2

SOLVERS: dict[str, Method] = {
    "random": all_random,
    "random-phases": at_random_phases,
    "no-irs": no_irs,
    "scheme-1": scheme_1,
    "scheme-2": scheme_2,
    "fp": solve_fp,
    "joint": joint,
    "exhaustive": exhaustive,
}
