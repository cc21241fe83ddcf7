"""Compare online policies with the rules and solvers on the same test episodes, on one thread.

    python -m benchmarks.online OUT RUN...

Each run is scored in its training scenario, and with packets also with twice the pairs and blocks.
Results that are already in OUT are not computed again. `irslab report OUT` plots them.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from irslab.analysis import as_text, details, load, paired, summary
from irslab.analysis.grouping import partition
from irslab.config import D2DScenario
from irslab.evaluation import evaluate, load_policy
from irslab.evaluation.draw_set import DrawSet
from irslab.physics.d2d.rates import D2DDecision, build_d2d_links
from irslab.physics.link import power_gain
from irslab.physics.links import compute_interference_mask
from irslab.physics.report import Report
from irslab.solvers.d2d.scheduling.rules import RULES
from irslab.solvers.d2d.sharing.steps import Marginals
from irslab.solvers.network_estimate import NetworkEstimate

PACKET_EPISODES, RATE_EPISODES = 200, 30
TEXTBOOK_RULES = ["max-rate", "max-weight", "edf", "m-lwdf"]
EXPONENTS, MIN_POWERS = (1, 1.5, 2, 3), (1e-3, 1e-5)


def apply_local_power_rule(
    report: Report,
    memory: Any,
    scenario: D2DScenario,
    _: np.random.Generator,
    exponent: float,
    min_power: float,
) -> tuple[D2DDecision, Any]:
    """Apply `power *= (marginal benefit / marginal cost)^exponent` once per slot.

    It assumes one block with no CU. Like an agent, it uses the gains that the estimator predicts.
    """
    estimate = NetworkEstimate.from_channels(report.channels, scenario)
    mean, variance = estimate.compute_moments(None, scenario.surface)
    gain = power_gain(mean) + (0 if variance is None else variance)
    power = torch.ones_like(report.sinr) if memory is None else memory
    links = build_d2d_links(0 * power.long(), power[:, :0], power, scenario)
    mask = compute_interference_mask(links.block)
    marginals = Marginals.from_gains(gain, power, mask, torch.ones_like(power))
    ratio = marginals.utility * gain.diagonal(dim1=1, dim2=2) / marginals.compute_cost(gain * mask)
    power = (power * ratio**exponent).clamp(min_power, 1)
    return D2DDecision.from_links(None, links._replace(power=power), scenario), power


def build_baselines(scenario: D2DScenario) -> dict[str, Any]:
    if scenario.packet_traffic is not None:
        return {name: name for name in RULES}
    validation = replace(DrawSet(scenario, 16), purpose="validation")
    rules = [
        partial(apply_local_power_rule, exponent=exponent, min_power=min_power)
        for exponent, min_power in product(EXPONENTS, MIN_POWERS)
    ]
    return {
        "fp": "fp",
        "joint": "joint",
        "local rule": max(rules, key=validation.compute_mean_score),
    }


def iterate_scenario_sizes(scenario: D2DScenario) -> Iterator[tuple[str, D2DScenario]]:
    if scenario.packet_traffic is None:
        yield f"full-buffers-at-{scenario.time.speed_m_per_s:g}", scenario
    else:
        yield "packets", scenario
        yield (
            "packets-doubled",
            scenario.replace(num_cus=2 * scenario.num_cus, num_pairs=2 * scenario.num_pairs),
        )


def compare_methods(output_directory: Path, scenario: D2DScenario, methods: dict[str, Any]) -> None:
    episode_count = RATE_EPISODES if scenario.packet_traffic is None else PACKET_EPISODES
    for key, method in methods.items():
        if not (output_directory / key / "draws.parquet").exists():
            name = key.partition("@")[0]
            evaluate(method, scenario, draws=episode_count, name=name, out=output_directory / key)
    results = load(output_directory)
    means = summary(results).set_index("method")["score"]
    references = (
        ["fp"]
        if scenario.packet_traffic is None
        else [means[TEXTBOOK_RULES].idxmin(), "index-rule"]
    )
    print(f"\n{output_directory.name}")
    for table in (
        summary(results),
        details(results),
        *(paired(results, reference) for reference in references),
    ):
        print(as_text(table).to_string(index=False), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("policies", nargs="+", type=load_policy)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    policies_by_scenario = partition(
        arguments.policies, lambda policy: policy.experiment.scenario.model_dump_json()
    )
    for policies in policies_by_scenario.values():
        policies_by_name = {
            f"{policy.experiment.name}@{policy.experiment.seed}": policy for policy in policies
        }
        for title, scenario in iterate_scenario_sizes(policies[0].experiment.scenario):
            compare_methods(
                arguments.out / title, scenario, build_baselines(scenario) | policies_by_name
            )


if __name__ == "__main__":
    main()
