"""Served SE against time: the D2D solvers beside a reference search, on one thread.

    python -m benchmarks.d2d_solvers [CHANNELS.npz ...] [--efforts 0.1 1] [--figure FILE]

Without files, it draws channels from the `d2d` preset at two sizes.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.frontier import drawn, plot, print_lines, run, stored
from irslab.config import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.surface import draw_random_phases
from irslab.solvers.d2d import SOLVERS, joint
from irslab.solvers.d2d.bound import upper_bound
from irslab.solvers.d2d.decide import decide
from irslab.solvers.d2d.one_to_one.allocation import SnrEstimate, compute_expected_se
from irslab.solvers.network_estimate import NetworkEstimate
from irslab.solvers.starts import select_best_candidates

SIMULATED_SETS = [(10, 10, 100), (25, 35, 20)]  # CUs, pairs, draws
SHORTER_SEARCHES = [(1, 100), (1, 500)]  # starts, steps
BASELINES = ("random", "random-phases", "no-irs", "scheme-2", "fp")
FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "d2d-solvers.png"


def run_adam_search(
    channels: D2DChannels,
    scenario: D2DScenario,
    rng: np.random.Generator,
    starts: int = 8,
    steps: int = 500,
) -> D2DDecision:
    """Run Adam on the phases, through the exact allocation. The defaults are the reference."""
    shape = len(channels), starts, scenario.num_elements
    estimate = NetworkEstimate.from_channels(channels.to_single(), scenario).map(
        lambda tensor: tensor.repeat_interleave(starts, 0)
    )
    phases_rad = draw_random_phases(shape, rng, channels.device).float().requires_grad_()

    def evaluate_phases() -> torch.Tensor:
        snr_estimate = SnrEstimate.from_estimate(
            estimate, phases_rad.flatten(0, 1), scenario.surface
        )
        return compute_expected_se(snr_estimate, scenario).view(shape[:2])

    optimiser = torch.optim.Adam([phases_rad], lr=0.5, maximize=True)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        evaluate_phases().sum().backward()
        optimiser.step()
        decay.step()
    with torch.no_grad():
        return decide(
            channels, select_best_candidates(phases_rad, evaluate_phases())[:, 0], scenario
        )


def compare_solvers(
    channels: D2DChannels, scenario: D2DScenario, efforts: list[float], axes: Axes
) -> None:
    run_adam_search(
        channels[:1], scenario, np.random.default_rng(0), steps=1
    )  # torch's lazy imports
    measure = partial(run, channels=channels, scenario=scenario)
    reference = measure(run_adam_search)
    shorter = [
        (f"{starts} x {steps}", measure(partial(run_adam_search, starts=starts, steps=steps)))
        for starts, steps in SHORTER_SEARCHES
    ]
    searches = {
        "Adam": [*shorter, ("reference", reference)],
        "joint": [(f"{effort:g}", measure(partial(joint, effort=effort))) for effort in efforts],
        "scheme-1": [("", measure(SOLVERS["scheme-1"]))],
    }
    baselines = {name: [("", measure(SOLVERS[name]))] for name in BASELINES}
    print_lines(baselines | searches, reference)
    print(f"Upper bound: {upper_bound(channels, scenario).mean():.1f}")
    plot(axes, searches, reference)  # the baselines score too low for these axes
    axes.set_title(
        f"{scenario.num_cus} CUs, {scenario.num_pairs} pairs, {scenario.num_elements} elements; "
        f"{len(channels)} draws"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("channels", nargs="*", type=Path)
    parser.add_argument("--efforts", nargs="+", type=float, default=[0.03, 0.05, 0.1, 0.3, 1, 10])
    parser.add_argument("--figure", type=Path, default=FIGURE)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sets = [stored(path) for path in arguments.channels] or [
        drawn(draws, "d2d", num_cus=cus, num_pairs=pairs) for cus, pairs, draws in SIMULATED_SETS
    ]
    figure = Figure(figsize=(5.2 * len(sets), 4), layout="constrained")
    for index, (channels, scenario) in enumerate(sets, 1):
        compare_solvers(
            channels, scenario, arguments.efforts, figure.add_subplot(1, len(sets), index)
        )
    figure.savefig(arguments.figure, dpi=130)


if __name__ == "__main__":
    main()
