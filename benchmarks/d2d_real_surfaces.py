"""Mean served SE on the true channel and hardware, for 200 draws of the `d2d` preset.

python -m benchmarks.d2d_real_surfaces
"""

import numpy as np
import torch

from irslab.config import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score
from irslab.solvers.d2d import SOLVERS, joint
from irslab.solvers.d2d.decide import decide

NUM_DRAWS = 200
NAMES = ("random-phases", "scheme-2", "no-irs", "scheme-1", "joint")
SETTINGS = [
    ("knowledge.error_db", None),
    ("surface.phase_bits", 1),
    ("surface.phase_bits", 2),
    ("surface.min_amplitude", 0.2),
    ("surface.phase_noise_kappa", 10),
    ("surface.phase_noise_kappa", 0.5),
    ("knowledge.error_db", -80),
    ("knowledge.error_db", -30),
    ("knowledge.error_db", -20),
    ("knowledge.error_db", -10),
    ("knowledge.ageing_correlation", 0.9),
]


def main() -> None:
    torch.set_num_threads(1)
    ideal = D2DScenario()
    print("setting", *NAMES, "ideal phases", "highest outage", sep=" | ")
    for key, value in SETTINGS:
        scenario = ideal.replace(**{key: value})
        draws = DrawStream(scenario).take(NUM_DRAWS)
        assert isinstance(draws.known, D2DChannels)
        made = [SOLVERS[name](draws.known, scenario, np.random.default_rng(0)) for name in NAMES]
        ideal_rad = joint(draws.known, ideal, np.random.default_rng(0)).phases_rad
        made.append(decide(draws.known, ideal_rad, scenario))
        scores = [score(draws.true, each, scenario, draws.phase_error_rad) for each in made]
        means = (f"{each['served_se'].mean():.1f}" for each in scores)
        worst = max(each["outage"].mean() for each in scores)
        print(f"`{key}: {value}`", *means, f"{worst:.1%}", sep=" | ")


if __name__ == "__main__":
    main()
