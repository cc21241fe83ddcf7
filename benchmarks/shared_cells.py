"""Shared blocks and the published set-ups: solvers, rules and trained policies, on one thread.

    python -m benchmarks.shared_cells [--channels DENSE.npz] [--policies RUN ...] [--parts ...]

`--channels` is a file of d2d-dense with the arrays of both links. Without it, draws are simulated.
"""

import argparse
import resource
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.frontier import drawn, print_header, print_lines, print_row, run, stored
from benchmarks.shared_reference import run_reference_search
from irslab.config import D2DScenario, load_scenario
from irslab.config.env import EnvSettings
from irslab.evaluation import TrainedPolicy, load_policy
from irslab.evaluation.constant import ConstantAction
from irslab.evaluation.methods import SOLVERS
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.d2d.rates import D2DDecision
from irslab.physics.draws import DrawStream
from irslab.physics.links import compute_interference_mask
from irslab.physics.system import Method
from irslab.solvers.d2d.sharing.problem import Problem
from irslab.solvers.d2d.sharing.steps import Marginals
from irslab.solvers.network_estimate import NetworkEstimate

D2D, MISO = SOLVERS["d2d"], SOLVERS["miso"]
DENSE_DRAWS, TINY_DRAWS, PUBLISHED_DRAWS = 32, 48, 1000
TINY = {"num_cus": 2, "num_pairs": 3, "num_elements": 3, "surface.phase_bits": 1}
TINY_CHANGES = [
    {},
    {"link": "uplink", "num_antennas": 2, "pairs_per_block": 2},
    {"cu_min_rate": 6, "d2d_min_rate": 4},
    {"num_pairs": 4, "num_elements": 0},
    {"num_cus": 0, "num_blocks": 2, "cell_radius_m": 100},
]
LARGE = {"num_cus": 10, "num_pairs": 200, "num_antennas": 16, "num_elements": 256}
EXPONENTS = (1, 1.25, 1.5, 1.75, 2, 2.5)


def apply_power_rule(
    channels: D2DChannels,
    scenario: D2DScenario,
    _: np.random.Generator,
    steps: int,
    exponent: float,
) -> D2DDecision:
    """From full power on one block, iterate `power *= (marginal utility / cost)^exponent`.

    Each pair needs only the values in the `interference` observation.
    """
    problem = Problem.from_estimate(
        NetworkEstimate.from_channels(channels.double(), scenario), scenario
    )
    state = problem.create_state(
        None, torch.zeros(len(channels), scenario.num_pairs, dtype=torch.long)
    )
    gain, interference_mask, power = (
        problem.compute_effective(state).gain,
        compute_interference_mask(state.block),
        state.power,
    )
    for _step in range(steps):
        marginals = Marginals.from_gains(gain, power, interference_mask, problem.weights)
        ratio = (
            marginals.utility
            * gain.diagonal(dim1=1, dim2=2)
            / marginals.compute_cost(gain * interference_mask)
        )
        power = (power * ratio**exponent).clamp(1e-9, 1)
    return replace(state, power=power).decision(scenario)


def tune_power_rule(steps: int) -> tuple[str, Method]:
    scenario = load_scenario("d2d-adhoc")
    validation = DrawStream(scenario, purpose="validation").take(200).true
    rules = {
        exponent: partial(apply_power_rule, steps=steps, exponent=exponent)
        for exponent in EXPONENTS
    }
    best = max(rules, key=lambda exponent: run(rules[exponent], validation, scenario).score)
    return f"power rule, {steps} steps, exponent {best:g}", rules[best]


def add_constant_baselines(policies: list[TrainedPolicy], preset: str) -> dict[str, Method]:
    methods: dict[str, Method] = {}
    for policy in policies:
        if policy.experiment.scenario != load_scenario(preset):
            continue
        name = f"{policy.experiment.name}, seed {policy.experiment.seed}"
        methods[name] = policy
        methods[f"{name}: constant"] = ConstantAction(policy.experiment.env, policy.record.constant)
    return methods


def compare_methods(title: str, methods: dict[str, Method], reference: str, case: tuple) -> None:
    print(f"\n{title}: {len(case[0])} draws; shares are of {reference}")
    outcomes = {name: run(method, *case) for name, method in methods.items()}
    print_lines({name: [("", outcome)] for name, outcome in outcomes.items()}, outcomes[reference])


def run_dense_benchmark(arguments: argparse.Namespace) -> None:
    methods = {name: D2D[name] for name in ("random", "random-phases", "no-irs", "fp")}
    methods |= {"reference": run_reference_search, "joint, 0.1": partial(D2D["joint"], effort=0.1)}
    for link in ("downlink", "uplink"):
        case = drawn(DENSE_DRAWS, "d2d-dense", link=link)
        if arguments.channels:
            case = stored(arguments.channels, case[1])
        compare_methods(f"d2d-dense, {link}", methods | {"joint": D2D["joint"]}, "reference", case)


def run_tiny_benchmark(_: argparse.Namespace) -> None:
    print_header("Change", "`exhaustive`", "`joint`", "Share")
    for change in TINY_CHANGES:
        case = drawn(TINY_DRAWS, "d2d", **TINY | {"pairs_per_block": None} | change)
        optimal_se, joint_se = (run(D2D[name], *case).score for name in ("exhaustive", "joint"))
        print_row(change, f"{optimal_se:.2f}", f"{joint_se:.2f}", f"{joint_se / optimal_se:.2%}")


def run_published_benchmark(arguments: argparse.Namespace) -> None:
    methods = {"all on": D2D["random"], "fp": D2D["fp"], "joint": D2D["joint"]}
    methods |= dict([tune_power_rule(12)]) | add_constant_baselines(arguments.policies, "d2d-adhoc")
    compare_methods("d2d-adhoc", methods, "fp", drawn(PUBLISHED_DRAWS, "d2d-adhoc"))
    compare_methods("miso-3d", dict(MISO), "joint", drawn(PUBLISHED_DRAWS, "miso-3d"))


def run_policies_benchmark(arguments: argparse.Namespace) -> None:
    methods = {name: D2D[name] for name in ("no-irs", "fp", "joint")}
    methods |= {"joint, 0.1": partial(D2D["joint"], effort=0.1)}
    settings = EnvSettings(irs_action="rates", allocation="solver", slots=48)
    methods["equal weights, the solver allocates"] = ConstantAction(settings, (0.0, 0.0))
    methods |= add_constant_baselines(arguments.policies, "d2d-dense")
    compare_methods("d2d-dense", methods, "joint", drawn(200, "d2d-dense"))


def run_large_benchmark(_: argparse.Namespace) -> None:
    for link in ("downlink", "uplink"):
        methods = {name: D2D[name] for name in ("no-irs", "fp", "joint")}
        compare_methods(
            f"{LARGE}, {link}", methods, "joint", drawn(2, "d2d-dense", link=link, **LARGE)
        )
    print(f"Peak so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


def main() -> None:
    parts = {
        "large": run_large_benchmark,
        "dense": run_dense_benchmark,
        "tiny": run_tiny_benchmark,
        "published": run_published_benchmark,
        "policies": run_policies_benchmark,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--channels", type=Path)
    parser.add_argument("--policies", nargs="*", type=load_policy, default=[])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
