"""From outcomes to the metrics that become result columns."""

from jaxtyping import Float
from torch import Tensor

from irslab.config.scenario import Scenario
from irslab.errors import IrslabError
from irslab.physics.dynamics import SimulatorState
from irslab.physics.objective import compute_scores
from irslab.physics.simulator import evaluate_decision
from irslab.physics.system import Channels, Decision, Outcome, System, build_system


def score(
    channels: Channels,
    decision: Decision,
    scenario: Scenario,
    phase_error_rad: Float[Tensor, "S N"] | None = None,
) -> dict[str, Float[Tensor, " S"]]:
    """Return the metrics of `decision` on the true `channels`, by column name, in float64.

    Raises:
        IrslabError: If the decision breaks a constraint.
    """
    system = build_system(scenario)
    system.validate_decision(decision, len(channels))
    if not isinstance(channels, system.channels_type):
        raise IrslabError(f"these are not channels of the {scenario.system} system")
    outcome, _ = evaluate_decision(system, channels.double(), decision.double(), phase_error_rad)
    return add_energy_efficiency(compute_slot_metrics(system, outcome, decision), scenario)


def compute_slot_metrics(
    system: System, outcome: Outcome, decision: Decision
) -> dict[str, Float[Tensor, " S"]]:
    """Return the metrics that can be averaged over slots.

    `consumed_power_w` is that of the amplifiers, the circuits and the surface.
    """
    scenario = system.scenario
    metrics = compute_scores(outcome, scenario) | system.metrics(outcome, decision.double())
    amplifiers_w = metrics["transmit_power_w"] / scenario.amplifier_efficiency
    surface_w = system.surface_model.compute_power_w(decision)
    return metrics | {"consumed_power_w": amplifiers_w + scenario.circuit_power_w + surface_w}


def add_energy_efficiency(metrics: dict[str, Tensor], scenario: Scenario) -> dict[str, Tensor]:
    """Return `metrics` with `energy_efficiency`, in bit/s/Hz/W, instead of `consumed_power_w`."""
    metrics = dict(metrics)
    metrics["energy_efficiency"] = metrics[scenario.rate_score] / metrics.pop("consumed_power_w")
    return metrics


def compute_packet_metrics(state: SimulatorState, scenario: Scenario) -> dict[str, Tensor]:
    """Return the packet columns (S,) from the totals before `state`; none with full buffers.

    `lost_share` is of the packets that were due, so those that are still queued do not dilute it.
    Where none was delivered, the delay is the deadline.
    """
    if (totals := state.totals) is None or state.queues is None:
        return {}
    arrived, due, lost, delivered, delay_slots = (count.sum(-1) for count in totals[1:])
    weights = due.new_tensor(scenario.queue_weights or (1.0,) * scenario.num_queues)
    queued = state.queues.packets[..., :-1].sum((1, 2)).double()
    deadline = state.queues.packets.shape[-1]
    return {
        "lost_share": (totals.lost @ weights / (totals.due @ weights)).nan_to_num(0),
        "delay_ms": 1e3 * scenario.time.slot_s * (delay_slots / delivered).nan_to_num(deadline),
        "packets_arrived": arrived,
        "packets_delivered": arrived - lost - queued,
        "packets_lost": lost,
        "packets_queued": queued,
        "packets_due": due,
    }
