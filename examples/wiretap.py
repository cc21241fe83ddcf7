"""A system of your own: the IRS steers a sender's signal to a user, and away from an eavesdropper.

docs/systems.md says what each class is for, and how to run it.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from irslab.config.env import EnvSettings
from irslab.config.geometry import Nodes, Placement
from irslab.config.scenario import ChannelArray, Count, Scenario
from irslab.envs.controller import Controller, log_scale
from irslab.physics.arrays import Arrays
from irslab.physics.link import power_gain
from irslab.physics.links import Links
from irslab.physics.network import Network
from irslab.physics.system import Decision, System
from irslab.spec import AgentSpec


class WiretapScenario(Scenario):
    implementation: ClassVar = f"{__name__}:Wiretap"
    rate_score: ClassVar = "secrecy_se"
    arrays: ClassVar = {
        "bs_irs": ChannelArray("irs:N", "bs:A", squeezed="A"),
        "irs_listener": ChannelArray("listener:K", "irs:N"),
        "bs_listener": ChannelArray("listener:K", "bs:A", squeezed="A"),
    }
    sizes: ClassVar = {"N": "num_elements", "K": "num_listeners", "A": "num_antennas"}

    num_antennas: Literal[1] = 1

    num_listeners: Count = 2  # the user, then the eavesdroppers
    power_w: float = 0.1
    noise_w: float = 1e-11

    @property
    def nodes(self) -> dict[str, Nodes]:
        return {"listener": Nodes(self.num_listeners, Placement(centre_m=(100, 0), radius_m=30))}


@dataclass(frozen=True)
class WiretapChannels(Arrays):
    bs_irs: Tensor
    irs_listener: Tensor
    bs_listener: Tensor


class Secrecy(NamedTuple):
    rate: Tensor

    def scores(self) -> dict[str, Tensor]:
        return {"secrecy_se": self.rate}

    def parts(self) -> Tensor:
        return self.rate[:, None]


def turned(channels: WiretapChannels, weights: Tensor) -> Decision:
    """Phases that add to each listener's direct path (weight above 0), or take from it."""
    cascades = channels.irs_listener * channels.bs_irs[:, None]
    pulls = (cascades.conj() * channels.bs_listener[..., None]).sgn()
    return Decision((weights[..., None] * pulls).sum(1).angle())


def aligned(channels: WiretapChannels, _: WiretapScenario, rng: np.random.Generator) -> Decision:
    return turned(channels, torch.eye(channels.bs_listener.shape[1])[:1])


class Steerer(Controller):
    """One agent sees each listener's direct SNR, and gives the weights of `turned`."""

    def start(self, known: WiretapChannels) -> tuple[WiretapChannels, Tensor]:
        return known, torch.ones(known.bs_listener.shape)

    def advance(self, state: tuple, action: Tensor, progress: float) -> tuple:
        return state[0], action[:, 0]

    def features(self, state: tuple, progress: float) -> Tensor:
        return log_scale(power_gain(self.system.network(state[0]).direct[:, None, :, 0]))

    def decide(self, state: tuple) -> Decision:
        return turned(*state)


class Wiretap(System):
    """Each listener is a link from the one sender, on a block of its own so that none interfere."""

    channels_type, decision_type = WiretapChannels, Decision
    solvers: ClassVar = {"aligned": aligned}

    def network(self, channels: WiretapChannels) -> Network:
        count = self.scenario.num_listeners
        scale = (self.scenario.power_w / self.scenario.noise_w) ** 0.5
        return Network(
            scale * channels.bs_listener[..., None].expand(-1, -1, count),
            channels.irs_listener,
            scale * channels.bs_irs[:, None].expand(-1, count, -1),
        )

    def links(self, decision: Decision) -> Links:
        block = torch.arange(self.scenario.num_listeners).expand(len(decision), -1)
        return Links(block, torch.ones(block.shape))

    def outcome(self, rates: Tensor, links: Links) -> Secrecy:
        return Secrecy((rates[:, 0] - rates[:, 1:].amax(1)).clamp_min(0))

    def decision_shapes(self) -> dict[str, tuple[int, ...]]:
        return {}

    def check(self, decision: Decision) -> None:
        """Any phases are allowed."""

    def metrics(self, outcome: Secrecy, decision: Decision) -> dict[str, Tensor]:
        return {"transmit_power_w": torch.full_like(outcome.rate, self.scenario.power_w)}

    def controller(self, settings: EnvSettings) -> Steerer:
        count = self.scenario.num_listeners
        return Steerer(self, settings, AgentSpec(1, count, count))
