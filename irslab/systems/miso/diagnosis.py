"""An estimate of the IRS's gain in a downlink scenario, for `irslab check`."""

from dataclasses import dataclass, replace

import numpy as np

from irslab.config.miso import MisoScenario
from irslab.physics.miso.channels import MisoChannels
from irslab.physics.scoring import score
from irslab.physics.surface import draw_random_phases
from irslab.solvers.miso.effective import apply_phases
from irslab.solvers.miso.joint import joint

EFFORT = 0.2
NEGLIGIBLE_GAIN = 0.01  # as a fraction of the sum rate
NEGLIGIBLE_SE = 0.01  # bit/s/Hz


@dataclass(frozen=True)
class MisoDiagnosis:
    """Means over the draws.

    Attributes:
        served_users: The number of users that are served at the optimised phases.
        no_irs_se, random_phases_se, optimized_se: Weighted sum rates, in bit/s/Hz.
        has_no_path: Whether all effective channels are zero, so that no power would help.
    """

    num_users: int
    served_users: float
    no_irs_se: float
    random_phases_se: float
    optimized_se: float
    has_no_path: bool

    def format_sentences(self) -> list[str]:
        """Return the diagnosis as sentences for the user."""
        if self.optimized_se < NEGLIGIBLE_SE:
            hint = "check power_db, noise_db and the distances"
            if self.has_no_path:
                hint = "they have neither a direct path nor a reflected one"
            return [
                f"Even with optimised phases, the sum rate is {self.optimized_se:.2g} bit/s/Hz.",
                f"The users receive almost no power: {hint}.",
            ]
        return [
            f"With exact channels, the sum rate is {self.no_irs_se:.2f} bit/s/Hz with no IRS, "
            f"{self.random_phases_se:.2f} with random phases and {self.optimized_se:.2f} with "
            f"the phases from `joint` at effort {EFFORT}.",
            self._describe_irs_gain(),
            f"That search serves {self.served_users:.1f} of the {self.num_users} users on average.",
        ]

    def _describe_irs_gain(self) -> str:
        if self.optimized_se < (1 + NEGLIGIBLE_GAIN) * self.no_irs_se:
            return (
                f"The IRS adds less than {NEGLIGIBLE_GAIN:.0%}, so there is little to learn about "
                "its phases. Move it nearer the users or the base station, or add elements."
            )
        phase_gain = f"{self.optimized_se / self.random_phases_se - 1:.0%} over random phases"
        if self.no_irs_se < NEGLIGIBLE_GAIN * self.optimized_se:
            return f"The users depend on the IRS, and optimised phases add {phase_gain}."
        irs_gain = self.optimized_se / self.no_irs_se - 1
        return f"Optimised phases add {irs_gain:.0%} over the direct path alone, and {phase_gain}."


def diagnose(scenario: MisoScenario, channels: MisoChannels) -> MisoDiagnosis:
    """Return the sum rates with no IRS, with random phases and with optimised phases.

    Args:
        scenario: Its phase quantisation and amplitude loss apply, and its phase noise does not.
        channels: Treated as true and exactly known.
    """
    exact = scenario.made_certain()
    channels, rng = channels.double(), np.random.default_rng(0)
    random_rad = draw_random_phases(channels.bs_irs.shape[:2], rng, channels.device)
    _, random_effective = apply_phases(channels, random_rad, exact)
    # The same search in all three cases: a better selection of users must not count for the IRS.
    direct_only = replace(channels, bs_irs=0 * channels.bs_irs)
    no_irs, random_phases, optimized = (
        score(case, joint(case, exact, np.random.default_rng(0), effort=EFFORT), exact)
        for case in (direct_only, replace(direct_only, bs_user=random_effective), channels)
    )
    return MisoDiagnosis(
        num_users=scenario.num_users,
        served_users=scenario.num_users * (1 - optimized["outage"].mean().item()),
        no_irs_se=no_irs["sum_se"].mean().item(),
        random_phases_se=random_phases["sum_se"].mean().item(),
        optimized_se=optimized["sum_se"].mean().item(),
        has_no_path=not (
            channels.bs_user.any() or channels.build_network().compute_mean_reflected().any()
        ),
    )
