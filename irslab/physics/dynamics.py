"""The simulator's state, and how it changes from one slot to the next."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from irslab.physics.draws import Draws
from irslab.physics.estimators import Estimator, Measurement
from irslab.physics.normals import draw_keyed_normals
from irslab.physics.online.queues import PacketTotals, Queues, compute_arrivals
from irslab.physics.online.world import InitialConditions, SlotNoise, World
from irslab.physics.propagation import apply_fading
from irslab.physics.report import Report
from irslab.physics.system import Channels, Outcome, System

MIN_FIRST_SLOTS_LEFT = 5
BACKLOG_STREAM = 3  # of an episode's random numbers
NO_SINR = torch.empty(0, 0)


class SimulatorState(NamedTuple):
    """Everything at the start of a slot, as a pytree. A static draw has only the first three.

    Attributes:
        true: The channels on which the slot's decision is evaluated, with `phase_error_rad`.
        known: The channels that a method sees.
        sinrs: The links' SINRs that are in transit, oldest first. The first has arrived.
        totals: The packet counts of the slots before.
    """

    true: Channels
    known: Channels
    phase_error_rad: Float[Tensor, "S N"] | None = None
    world: World | None = None
    estimator_state: Any = None
    sinrs: tuple[Float[Tensor, "S L"], ...] = ()
    queues: Queues | None = None
    totals: PacketTotals | None = None

    @property
    def slot(self) -> int:
        return 0 if self.world is None else self.world.slot

    @property
    def report(self) -> Report:
        return Report(self.slot, self.known, self.sinrs[0] if self.sinrs else NO_SINR, self.queues)

    @property
    def is_fully_known(self) -> bool:
        """Whether a decision's outcome on the known channels is its true outcome."""
        return self.known is self.true and self.phase_error_rad is None

    def to_single(self) -> SimulatorState:
        """Return the state with its channels in complex64."""
        true = self.true.to_single()
        known = true if self.known is self.true else self.known.to_single()
        return self._replace(true=true, known=known)

    def reset_totals(self) -> SimulatorState:
        """Return the state with totals that leave out the packets that are already past due."""
        if self.totals is None:
            return self
        return self._replace(totals=PacketTotals.from_offered(self.totals.offered))


class Dynamics(Protocol):
    def start(self, draws: Draws) -> SimulatorState:
        """Return the state in slot 0 of an episode for each draw."""

    def advance(
        self, state: SimulatorState, outcome: Outcome, sinr: Float[Tensor, "S L"]
    ) -> tuple[SimulatorState, Outcome]:
        """Return the next slot's state, and `outcome` with any packets that the slot carried."""


class StaticDynamics:
    """The identity: a static draw never changes."""

    def start(self, draws: Draws) -> SimulatorState:
        return SimulatorState(draws.true, draws.known, draws.phase_error_rad)

    def advance(
        self, state: SimulatorState, outcome: Outcome, sinr: Float[Tensor, "S L"]
    ) -> tuple[SimulatorState, Outcome]:
        return state, outcome


@dataclass(frozen=True)
class OnlineDynamics:
    """Motion, fading, reports and queues. Random numbers follow from an episode's key and slot."""

    system: System
    estimator: Estimator

    def start(self, draws: Draws) -> SimulatorState:
        scenario, start = self.system.scenario, draws.start
        assert start is not None
        noise = SlotNoise.draw(start, 0, scenario)
        past = world = World.from_start(start, noise, scenario)
        history = []
        for slot in range(-1, -1 - self.estimator.history_slots, -1):
            past_noise = SlotNoise.draw(start, slot, scenario)
            past = past.rewind(past_noise, scenario)
            history.append(self._measure_world(past, past_noise)[1])
        state = self._observe_world(world, noise, self.estimator.start(history))

        no_sinr = noise.arrivals.new_zeros(len(draws), self.system.count_links(state.true))
        state = state._replace(sinrs=(no_sinr,) * max(scenario.time.report_delay_slots, 1))
        if scenario.packet_traffic is None:
            return state
        queues = self._fill_queues(start, noise)
        return state._replace(queues=queues, totals=PacketTotals.from_offered(queues.packets))

    def advance(
        self, state: SimulatorState, outcome: Outcome, sinr: Float[Tensor, "S L"]
    ) -> tuple[SimulatorState, Outcome]:
        scenario, queues, totals = self.system.scenario, state.queues, state.totals
        assert state.world is not None
        noise = SlotNoise.draw(state.world.start, state.slot + 1, scenario)
        if queues is not None and totals is not None:
            arrivals = compute_arrivals(noise.arrivals, scenario.traffic)
            outcome, queues, packets = self.system.serve_queues(outcome, queues, arrivals)
            totals = totals.add_slot(packets, arrivals)
        world, sinrs = state.world.advance(noise, scenario), (*state.sinrs[1:], sinr.float())
        state = self._observe_world(world, noise, state.estimator_state)
        return state._replace(sinrs=sinrs, queues=queues, totals=totals), outcome

    def _observe_world(
        self, world: World, noise: SlotNoise, estimator_state: Any
    ) -> SimulatorState:
        true, measurement = self._measure_world(world, noise)
        known, estimator_state = self.estimator.estimate(measurement, estimator_state)
        return SimulatorState(true, known, noise.phase_error_rad, world, estimator_state)

    def _measure_world(self, world: World, noise: SlotNoise) -> tuple[Channels, Measurement]:
        scenario, displacements_m = self.system.scenario, None
        statistics = world.compute_statistics(scenario)
        true = self.system.channels_type(**apply_fading(statistics, world.fading))
        measured = self.estimator.measure(true, statistics, lambda _: noise.errors)
        if scenario.time.has_custom_movement:
            by_role = world.compute_displacements(scenario)
            displacements_m = {role: by_role[role] for role in world.mobility}
        return true, Measurement(measured, slot=world.slot, displacements_m=displacements_m)

    def _fill_queues(self, start: InitialConditions, noise: SlotNoise) -> Queues:
        """Return the first queues: all packets with at least `MIN_FIRST_SLOTS_LEFT` slots left.

        From empty queues, a long deadline would hide an overload for many times its own length.
        """
        scenario, traffic = self.system.scenario, self.system.scenario.packet_traffic
        shape = scenario.num_queues, max(0, traffic.deadline_slots - MIN_FIRST_SLOTS_LEFT)
        (earlier,) = draw_keyed_normals(start.key, BACKLOG_STREAM, {"arrivals": shape})
        normals = torch.cat([earlier["arrivals"], noise.arrivals[..., None]], -1)
        return Queues.from_arrivals(compute_arrivals(normals, traffic), traffic)
