"""The diagnosis of a D2D scenario: CU outage, admissible pairs and the gain from the IRS."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from irslab.config.d2d import D2DScenario
from irslab.physics.d2d.channels import D2DChannels
from irslab.physics.link import compute_rate, is_rate_sufficient, power_gain
from irslab.physics.scoring import score
from irslab.solvers.d2d.bound import upper_bound
from irslab.solvers.d2d.joint import joint
from irslab.solvers.d2d.relaxation import sum_desired_gains
from irslab.solvers.d2d.selection import select_strategy
from irslab.solvers.network_estimate import NetworkEstimate

EFFORT = 0.1
HIGH_OUTAGE = 0.2
LOW_ADMISSIBLE_FRACTION = 0.5
NEGLIGIBLE_GAIN = 0.01
WEAK_REFLECTION_DB = -20


@dataclass(frozen=True)
class Diagnosis:
    """Means over the draws, except where a median is named. SEs are served SEs, in bit/s/Hz.

    Attributes:
        cu_outage: The fraction of CUs below their minimum rate with no interference and no IRS.
        median_cu_snr_db: With no IRS, at full power.
        admissible_pairs: See `ReuseStrategy.compute_admissible_fraction`.
        median_reflection_db: A desired link's maximum reflected gain over its direct gain.
        no_irs_se, search_se, se_bound: Of `no-irs`, of `joint` at `EFFORT`, and `upper_bound`.
    """

    scenario: D2DScenario
    cu_outage: float
    median_cu_snr_db: float
    admissible_pairs: float
    median_reflection_db: float
    no_irs_se: float
    search_se: float
    se_bound: float

    def format_sentences(self) -> list[str]:
        return [*self._describe_outage(), *self._describe_pairs(), *self._describe_irs()]

    def _describe_outage(self) -> list[str]:
        if not self.scenario.num_cus:
            return []
        sentences = [
            f"{self.cu_outage:.0%} of CUs miss their minimum rate of {self.scenario.cu_min_rate:g} "
            "bit/s/Hz even with no interference (no IRS, full power)."
        ]
        if self.cu_outage > HIGH_OUTAGE:
            sentences.append(
                f"The median CU's SNR is {self.median_cu_snr_db:z.1f} dB, with noise of "
                f"{self.scenario.noise_dbm_per_hz:g} dBm/Hz (thermal noise is -174) and a noise "
                f"figure of {self.scenario.noise_figure_db:g} dB. Less noise, "
                "more power, a smaller cell or a lower minimum rate would serve more of them."
            )
        return sentences

    def _describe_pairs(self) -> list[str]:
        scenario = self.scenario
        criterion = select_strategy(scenario).admission_criterion
        sentences = [f"{self.admissible_pairs:.0%} of pairs {criterion}."]
        if self.admissible_pairs < LOW_ADMISSIBLE_FRACTION:
            sentences.append("Most pairs stay silent without the IRS, under any block assignment.")
        if scenario.num_pairs > (capacity := scenario.blocks * scenario.block_limit):
            limit = "one pair" if scenario.block_limit == 1 else f"{scenario.block_limit} pairs"
            sentences.append(
                f"A block takes {limit}, so at most {capacity} of the {scenario.num_pairs} pairs "
                "can send."
            )
        return sentences

    def _describe_irs(self) -> list[str]:
        if self.se_bound == 0:
            return ["No link can be served, with or without the IRS."]
        bound = self._format_se(self.se_bound)
        if not self.scenario.num_elements:
            return [
                f"There is no IRS. A search finds a served SE of {self.search_se:.1f} bit/s/Hz, "
                f"and no method can exceed {bound}."
            ]
        sentences = [
            f"With no IRS the best served SE is {self.no_irs_se:.1f} bit/s/Hz. With it, a quick "
            f"search on exactly known channels finds {self._format_se(self.search_se)}, and no "
            f"method can exceed {bound}."
        ]
        threshold = (1 + NEGLIGIBLE_GAIN) * self.no_irs_se
        if self.se_bound < threshold:
            sentences.append(
                "The IRS does next to nothing here, so learning the phases has no benefit."
            )
        is_reflection_weak = -math.inf < self.median_reflection_db < WEAK_REFLECTION_DB
        if self.search_se < threshold and is_reflection_weak:
            sentences.append(
                f"Even with all {self.scenario.num_elements} elements aligned on one link, its "
                f"reflection is typically {-self.median_reflection_db:.0f} dB weaker than its "
                "direct path, because the losses of the two hops multiply. More elements, a "
                "lower hop loss or a surface nearer the users would strengthen it."
            )
        return sentences

    def _format_se(self, served_se: float) -> str:
        change = f" ({served_se / self.no_irs_se - 1:+.2%})" if self.no_irs_se else ""
        return f"{served_se:.1f}{change}"


def diagnose(scenario: D2DScenario, channels: D2DChannels) -> Diagnosis:
    """Return the diagnosis with `channels` taken as exact, and with no phase noise."""
    certain = scenario.made_certain()
    strategy = select_strategy(certain)
    estimate = NetworkEstimate.from_channels(channels.double(), certain)
    direct_snr = sum_desired_gains(power_gain(estimate.direct), scenario)
    reflected_snr = sum_desired_gains(estimate.compute_max_reflected().square(), scenario)
    cu_snr = direct_snr[:, : scenario.num_cus]
    is_in_outage = ~is_rate_sufficient(compute_rate(cu_snr), scenario.cu_min_rate)
    no_irs = searched = score(channels, strategy.decide(estimate, None), certain)
    if scenario.num_elements:
        decision = joint(channels, certain, np.random.default_rng(0), effort=EFFORT)
        searched = score(channels, decision, certain)
    admissible = strategy.compute_admissible_fraction(estimate, no_irs["admitted_pairs"])
    statistics = {
        "cu_outage": is_in_outage.double().mean(),
        "median_cu_snr_db": 10 * torch.log10(cu_snr.median()),
        "admissible_pairs": admissible,
        "median_reflection_db": 10 * torch.log10((reflected_snr / direct_snr).nanmedian()),
        "no_irs_se": no_irs["served_se"].mean(),
        "search_se": searched["served_se"].mean(),
        "se_bound": upper_bound(channels, scenario).mean(),
    }
    return Diagnosis(scenario, **{name: value.item() for name, value in statistics.items()})
