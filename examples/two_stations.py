"""A system with two base stations, a shared surface, and fading by resource block.

Each station serves one user, on a block of its choice. docs/systems.md describes the classes.
"""

import math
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
from irslab.physics.variables import Assignment, Box, Variable
from irslab.spec import AgentSpec

SERVING_STATION = torch.tensor([[1, 0]])  # of each user's link


class TwoStationScenario(Scenario):
    implementation: ClassVar = f"{__name__}:TwoStations"
    rate_score: ClassVar = "sum_se"
    arrays: ClassVar = {
        "station_user": ChannelArray("user:K", "station:B", blocks="F"),
        "irs_user": ChannelArray("user:K", "irs:N", blocks="F"),
        "station_irs": ChannelArray("station:B", "irs:N"),
    }
    sizes: ClassVar = {
        "F": "num_blocks",
        "N": "num_elements",
        "K": "num_users",
        "B": "num_stations",
    }
    stationary_roles: ClassVar = ("station",)

    num_stations: Literal[2] = 2
    num_users: Literal[2] = 2
    num_blocks: Count = 4
    power_w: float = 0.1
    noise_w: float = 1e-11

    @property
    def nodes(self) -> dict[str, Nodes]:
        return {
            "user": Nodes(self.num_users, Placement(centre_m=(100, 0), radius_m=30)),
            "station": Nodes(self.num_stations, Placement(positions_m=((0, 60), (0, -60)))),
        }


@dataclass(frozen=True)
class TwoStationChannels(Arrays):
    station_user: Tensor  # (S, F, K, B)
    irs_user: Tensor  # (S, F, K, N)
    station_irs: Tensor  # (S, B, N)


@dataclass(frozen=True)
class TwoStationDecision(Decision):
    block: Tensor
    power_w: Tensor


class UserRates(NamedTuple):
    rates: Tensor

    def scores(self) -> dict[str, Tensor]:
        return {"sum_se": self.rates.sum(-1)}

    def parts(self) -> Tensor:
        return self.rates


def gather_direct_gains(channels: TwoStationChannels) -> Tensor:
    """Return the power gain (S, K, F) from each user's own station, on each block."""
    return power_gain(channels.station_user[:, :, [0, 1], SERVING_STATION[0]]).mT


def choose_strongest_blocks(
    channels: TwoStationChannels, scenario: TwoStationScenario, rng: np.random.Generator
) -> TwoStationDecision:
    block = gather_direct_gains(channels).argmax(-1)
    return TwoStationDecision(None, block, torch.full(block.shape, scenario.power_w))


class BlockController(Controller):
    """Each user's agent sees its gain on each block, and bids for each; the surface is off."""

    def start(self, known: TwoStationChannels) -> tuple[Tensor, Tensor]:
        gains = gather_direct_gains(known)
        return gains, torch.ones_like(gains)

    def advance(self, state: tuple, action: Tensor, progress: float) -> tuple:
        return state[0], action + 1

    def features(self, state: tuple, progress: float) -> Tensor:
        return log_scale(state[0] / state[0].mean(-1, keepdim=True))

    def decide(self, state: tuple) -> Decision:
        full_power = torch.full(state[1].shape[:2], math.inf)
        return self.system.build_decision({"block": state[1], "power_w": full_power})


class TwoStations(System):
    channels_type, decision_type = TwoStationChannels, TwoStationDecision
    solvers: ClassVar = {"strongest-block": choose_strongest_blocks}

    def list_variables(self) -> dict[str, Variable]:
        return {
            "block": Assignment((2,), self.scenario.num_blocks, capacity=2),
            "power_w": Box((2,), self.scenario.power_w, "a station's power limit"),
        }

    def network(self, channels: TwoStationChannels) -> Network:
        scale = self.scenario.noise_w**-0.5
        flat_hop = channels.station_irs[:, None]
        return Network(scale * channels.station_user, channels.irs_user, scale * flat_hop)

    def links(self, decision: TwoStationDecision) -> Links:
        users = torch.tensor([[0, 1]])
        return Links(decision.block, decision.power_w, transmitter=SERVING_STATION, receiver=users)

    def outcome(self, rates: Tensor, links: Links) -> UserRates:
        return UserRates(rates)

    def metrics(self, outcome: UserRates, decision: TwoStationDecision) -> dict[str, Tensor]:
        return {"transmit_power_w": (decision.power_w * (decision.block >= 0)).sum(-1)}

    def controller(self, settings: EnvSettings) -> BlockController:
        block_count = self.scenario.num_blocks
        return BlockController(self, settings, AgentSpec(2, block_count, block_count))
