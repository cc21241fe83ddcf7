"""Compare the MISO solvers with a reference search, on one thread.

    python -m benchmarks.miso_solvers [CHANNELS.npz] [--parts speed soundness hardware size]

Without a file, `speed` draws its channels from the `miso` preset. The other parts always draw.
"""

import argparse
import resource
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.frontier import drawn, plot, print_header, print_lines, print_row, run, stored
from irslab.config import MisoScenario
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.miso.rates import MisoDecision, compute_sum_rate
from irslab.physics.surface import draw_random_phases
from irslab.solvers.miso import SOLVERS
from irslab.solvers.miso.beamforming import run_wmmse
from irslab.solvers.miso.effective import apply_phases, compute_effective_by_start
from irslab.solvers.miso.joint import joint
from irslab.solvers.miso.uplink import find_wmmse_fixed_point
from irslab.solvers.starts import select_best_candidates

FIGURE_PATH = Path(__file__).parents[1] / "docs" / "figures" / "miso-solvers.png"
EFFORTS = (0.005, 0.02, 0.05, 0.2, 1, 3, 10)
BASELINES = ("random-phases", "wmmse", "fp-zf")
SOUNDNESS: dict[str, dict[str, Any]] = {
    **{f"P = {power_db} dB": {"power_db": power_db} for power_db in (-20, -10, 0, 10, 30)},
    "Direct path, 0 dB": {"direct_path": True, "power_db": 0},
    "Weights 4, 2, 1, 1, 0.5, 0.1, 0, 0": {"user_weights": [4, 2, 1, 1, 0.5, 0.1, 0, 0]},
    "K = 12, M = 4": {"num_users": 12, "num_antennas": 4},
    "K = 3, M = 8": {"num_users": 3},
    "N = 4": {"num_elements": 4},
    "`miso-geometric`": {"preset": "miso-geometric"},
    "The same, no direct path": {"preset": "miso-geometric", "direct_path": False},
}
HARDWARE: dict[str, dict[str, Any]] = {
    **{f"{bits}-bit phases": {"phase_bits": bits} for bits in (1, 2, 3)},
    "Least amplitude 0.2": {"min_amplitude": 0.2},
}


def run_reference_search(
    channels: MisoChannels,
    scenario: MisoScenario,
    rng: np.random.Generator,
    start_count: int = 8,
    step_count: int = 200,
) -> MisoDecision:
    """Return the best start of Adam on the phases, differentiated through two WMMSE sweeps."""
    single, shape = channels.to_single(), (len(channels), start_count, scenario.num_elements)
    phases_rad = draw_random_phases(shape, rng, channels.device).float().requires_grad_()

    def compute_sum_rates() -> torch.Tensor:
        effective = compute_effective_by_start(single, phases_rad, scenario.surface)
        return compute_sum_rate(effective, run_wmmse(effective, scenario, 2), scenario)

    adam = torch.optim.Adam([phases_rad], lr=0.3)
    for decay in (1 + np.cos(np.pi * np.arange(step_count) / step_count)) / 2:
        adam.param_groups[0]["lr"] = decay * adam.defaults["lr"]
        (phases_rad.grad,) = torch.autograd.grad(-compute_sum_rates().sum(), phases_rad)
        adam.step()
    with torch.no_grad():
        return build_wmmse_decision(
            channels, select_best_candidates(phases_rad, compute_sum_rates())[:, 0], scenario
        )


def solve_for_ideal_surface(
    channels: MisoChannels, scenario: MisoScenario, rng: np.random.Generator
) -> MisoDecision:
    """Return the phases of `joint` for an ideal surface, and a beamformer for the real one."""
    ideal = scenario.replace(surface={"phase_bits": None, "min_amplitude": 1})
    phases_rad = joint(channels, ideal, rng).phases_rad
    assert phases_rad is not None
    return build_wmmse_decision(channels, phases_rad, scenario)


def build_wmmse_decision(
    channels: MisoChannels, phases_rad: torch.Tensor, scenario: MisoScenario
) -> MisoDecision:
    phases_rad, effective = apply_phases(channels.double(), phases_rad, scenario)
    return MisoDecision(phases_rad, find_wmmse_fixed_point(effective, scenario))


def measure_speed(channels: MisoChannels, scenario: MisoScenario, figure_path: Path) -> None:
    run_reference_search(channels[:1], scenario, np.random.default_rng(0), step_count=1)  # warm-up
    measure = partial(run, channels=channels, scenario=scenario)
    reference = measure(run_reference_search)
    lines = {
        "reference search": [("", reference)],
        "joint": [(f"{effort:g}", measure(partial(joint, effort=effort))) for effort in EFFORTS],
        **{name: [("", measure(SOLVERS[name]))] for name in BASELINES},
    }
    print_lines(lines, reference)
    del lines["random-phases"]  # far below the others
    figure = Figure(figsize=(6, 4), layout="constrained")
    sizes = f"M = {scenario.num_antennas}, K = {scenario.num_users}, N = {scenario.num_elements}"
    title = f"{sizes}; {len(channels)} draws; labels are efforts"
    plot(figure.add_subplot(title=title), lines, reference)
    figure.savefig(figure_path, dpi=130)


def measure_soundness() -> None:
    methods = {name: SOLVERS[name] for name in (*BASELINES, "joint")}
    print_header("Change to `miso`", "Reference", *methods)
    for name, changes in SOUNDNESS.items():
        case = drawn(24, **{"preset": "miso"} | changes)
        reference = run(run_reference_search, *case).score
        ratios = (run(method, *case).score / reference for method in methods.values())
        print_row(name, f"{reference:.2f}", *(f"{ratio:.2%}" for ratio in ratios))


def measure_hardware() -> None:
    methods = [solve_for_ideal_surface, SOLVERS["wmmse"], SOLVERS["fp-zf"], joint]
    print_header("Surface", "joint for an ideal surface", "wmmse", "fp-zf", "joint")
    for name, surface in HARDWARE.items():
        case = drawn(50, "miso", surface=surface)
        print_row(name, *(f"{run(method, *case).score:.2f}" for method in methods))


def measure_scaling() -> None:
    print_header("N, with M = K = 64", *BASELINES, "joint")
    for num_elements in (10, 30, 64, 200):
        case = drawn(6, "miso", num_antennas=64, num_users=64, num_elements=num_elements)
        outcomes = (run(SOLVERS[name], *case) for name in (*BASELINES, "joint"))
        print_row(
            num_elements, *(f"{score:.1f} in {time_ms:.0f} ms" for score, time_ms in outcomes)
        )
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


def main() -> None:
    tables = {
        "soundness": measure_soundness,
        "hardware": measure_hardware,
        "size": measure_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("channels", nargs="?", type=Path)
    parser.add_argument("--parts", nargs="+", choices=["speed", *tables])
    parser.add_argument("--figure", type=Path, default=FIGURE_PATH)
    options = parser.parse_args()
    torch.set_num_threads(1)
    case = stored(options.channels) if options.channels else drawn(100, "miso")
    parts = {"speed": partial(measure_speed, *case, options.figure), **tables}
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
