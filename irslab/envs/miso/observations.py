"""The observations of the MISO agents. `progress` runs from 0 to 1 over an episode."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.config.miso import MisoScenario
from irslab.envs.controller import declare_scalars, fill_like, flatten_state, log_scale
from irslab.envs.miso.state import MisoControllerState
from irslab.physics.link import power_gain
from irslab.physics.miso.rates import get_user_weights, scale_to_power
from irslab.physics.surface import quantise_phases

LOCAL_PARTS = declare_scalars(
    "gain gain_lead beam_loss rate rate_lead rate_change power weight progress antenna_load "
    "element_load"
)
COARSE_PARTS = declare_scalars("rate_lead rate_change progress")


def observe_local(state: MisoControllerState, progress: float) -> Float[Tensor, "S K O"]:
    """Return each user's `LOCAL_PARTS`. Gains are log SNRs at an equal share of the power."""
    scenario, num_users = state.scenario, state.scenario.num_users
    equal_share_snr = scenario.power_w / scenario.noise_w / num_users
    weights = get_user_weights(scenario, state.rates)
    matched_gain = log_scale(power_gain(state.effective).sum(-1) * equal_share_snr)
    beam_gain = log_scale(power_gain(state.desired_amplitude) * equal_share_snr)
    constants = (
        2 * progress - 1,
        math.log(num_users / scenario.num_antennas),
        math.log(4 * num_users / scenario.num_elements),
    )
    features = [
        matched_gain,
        4 * (matched_gain - matched_gain.mean(-1, keepdim=True)),
        4 * (matched_gain - beam_gain),
        state.rates / 10,
        *_compute_rate_differences(state),
        log_scale(state.beam_power_w / scenario.power_w * num_users),
        (weights / weights.mean() - 1).expand_as(matched_gain),
        *(fill_like(matched_gain, value) for value in constants),
    ]
    return torch.stack(features, -1)


def observe_coarse(state: MisoControllerState, progress: float) -> Float[Tensor, "S K 3"]:
    """Return each user's `COARSE_PARTS`, scaled so that the integer part is a bin index."""
    deviation, change = _compute_rate_differences(state)
    return torch.stack([2 + deviation, 2 + 2 * change, fill_like(deviation, 4 * progress)], -1)


def _compute_rate_differences(state: MisoControllerState) -> tuple[Tensor, Tensor]:
    """Return each user's rate minus the mean over the users, and minus its previous rate."""
    rates = state.rates
    previous_rates = rates if state.previous_rates is None else state.previous_rates
    return rates - rates.mean(-1, keepdim=True), rates - previous_rates


def observe_global(state: MisoControllerState) -> Float[Tensor, "S O"]:
    """Return the MISO paper's state, in the order of `list_global_parts`.

    Each power is split into the contributions of the real and the imaginary part.
    """
    scenario = state.scenario
    beams = torch.view_as_real(state.beamformer) / scenario.power_w**0.5
    received_snr = torch.view_as_real(state.effective @ state.beamformer) ** 2 / scenario.noise_w
    phases_rad = quantise_phases(state.phases_rad, scenario.surface)
    hops = list(state.known.get_tensors().values())[: 2 + scenario.direct_path]
    return flatten_state(
        [
            beams.square().sum(1),
            log_scale(received_snr),
            beams,
            torch.stack([phases_rad.cos(), phases_rad.sin()], -1),
            *(torch.view_as_real(scale_to_power(hop, hop[0].numel())) for hop in hops),
        ]
    )


def list_global_parts(scenario: MisoScenario) -> dict[str, int]:
    """Return the name and the size of each part of `observe_global`."""
    num_antennas, num_users = scenario.num_antennas, scenario.num_users
    complex_sizes = {
        "transmit_power": num_users,
        "received_power": num_users**2,
        "beamformer": num_antennas * num_users,
        "coefficients": scenario.num_elements,
        "bs_irs": num_antennas * scenario.num_elements,
        "irs_user": num_users * scenario.num_elements,
        "bs_user": scenario.direct_path * num_antennas * num_users,
    }
    return {name: 2 * size for name, size in complex_sizes.items()}
