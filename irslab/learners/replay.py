"""Off-policy learning: a ring buffer of tensors, and the loop that DDPG and DQN have in common."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from irslab.learners.learner import ArrayLearner
from irslab.networks.seeds import global_seed
from irslab.spec import Transition


class ReplayBuffer:
    """A row is one step of all the agents."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.columns: list[Tensor] = []
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, batch: Transition) -> None:
        self._make_room(batch)
        rows = torch.arange(self.added, self.added + len(batch.reward))[-self.capacity :]
        for column, part in zip(self.columns, batch, strict=True):
            column[rows % self.capacity] = part[-self.capacity :]
        self.added += len(batch.reward)

    def _make_room(self, batch: Transition) -> None:
        """Storage grows with what is added, since a short run of wide rows never fills it."""
        needed = min(self.capacity, self.added + len(batch.reward))
        if self.columns and len(self.columns[0]) >= needed:
            return
        grown = [part.new_empty(min(self.capacity, 4 * needed), *part.shape[1:]) for part in batch]
        for new, old in zip(grown, self.columns, strict=False):
            new[: len(old)] = old
        self.columns = grown

    def shrink(self, capacity: int) -> None:
        """Keeps the newest rows."""
        newest = torch.arange(self.added - min(len(self), capacity), self.added) % self.capacity
        self.columns = [column[newest] for column in self.columns]
        self.capacity, self.added = capacity, len(newest)

    def sample(self, size: int, generator: torch.Generator) -> Transition:
        rows = torch.randint(len(self), (size,), generator=generator).to(self.columns[0].device)
        return Transition(*(column.index_select(0, rows) for column in self.columns))

    def get_state(self, stride: int) -> dict[str, Any]:
        """A next observation is left out if it is that of the row `stride` on, or is never used."""
        filled = [column[: len(self)] for column in self.columns]
        if not filled:
            return {"added": self.added, "columns": []}
        # Saving a view would save all that lies under it.
        rows = Transition(
            *(each if len(self) == self.capacity else each.clone() for each in filled)
        )
        repeats = (rows.next_observation == rows.observation.roll(-stride, 0)).flatten(1).all(1)
        kept = ~(repeats | rows.terminated)
        columns = list(rows._replace(next_observation=rows.next_observation[kept]))
        return {"added": self.added, "columns": columns, "kept": kept, "stride": stride}

    def set_state(self, state: dict[str, Any], device: torch.device) -> None:
        self.columns, self.added = [], 0
        if state["columns"]:
            rows = Transition(*(column.to(device) for column in state["columns"]))
            following = rows.observation.roll(-state["stride"], 0)
            following[state["kept"].to(device)] = rows.next_observation
            self.add(rows._replace(next_observation=following))
        self.added = state["added"]


class ReplayBuffers:
    """One buffer for each size of cell, which share the capacity. A batch is from one."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.buffers: dict[tuple[int, ...], ReplayBuffer] = {}

    def add(self, batch: Transition) -> None:
        if (sizes := _sizes(batch)) not in self.buffers:
            self.buffers[sizes] = ReplayBuffer(self.capacity)
            for buffer in self.buffers.values():
                buffer.shrink(max(1, self.capacity // len(self.buffers)))
        self.buffers[sizes].add(batch)

    def sample(self, size: int, generator: torch.Generator, turn: int) -> Transition:
        buffers = list(self.buffers.values())
        return buffers[turn % len(buffers)].sample(size, generator)

    def get_state(self, stride: int) -> list[dict[str, Any]]:
        return [buffer.get_state(stride) for buffer in self.buffers.values()]

    def set_state(self, states: list[dict[str, Any]], device: torch.device) -> None:
        self.buffers = {}
        for state in (state for state in states if state["columns"]):
            buffer = ReplayBuffer(max(1, self.capacity // len(states)))
            buffer.set_state(state, device)
            self.buffers[_sizes(Transition(*buffer.columns))] = buffer


def _sizes(batch: Transition) -> tuple[int, ...]:
    return *batch.observation.shape[1:], *batch.action.shape[1:]


def target_of[Network: nn.Module](network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


class ReplayLearner(ArrayLearner):
    """Makes `updates_per_step` updates for each step after the warm-up."""

    def build(self) -> None:
        super().build()
        self.buffer = ReplayBuffers(self.settings.buffer_size)
        names = self.step_sizes()
        self.online = _moving_tensors(getattr(self.networks, name) for name in names)
        self.targets = _moving_tensors(getattr(self.networks, f"target_{name}") for name in names)

    def train_on(self, batch: Transition) -> Tensor:
        """One update from replayed transitions, whose observations are already network inputs."""
        raise NotImplementedError

    def learn(self, batch: Transition) -> list[Tensor]:
        settings, prepare = self.settings, self.networks.policy.prepare
        self.buffer.add(batch._replace(reward=batch.reward * settings.reward_scale))
        losses = []
        while self.updates < int((self.steps - settings.warmup_steps) * settings.updates_per_step):
            before, action, reward, after, ended = self.buffer.sample(
                settings.batch_size, self.generator, self.updates
            )
            losses.append(
                self.train_on(Transition(prepare(before), action, reward, prepare(after), ended))
            )
            self.updates += 1
        return losses

    def bootstrap(self, batch: Transition, next_value: Tensor) -> Tensor:
        """`r + discount * Q'`, with nothing after the end of an episode."""
        future = next_value.masked_fill(batch.terminated[:, None], 0)
        return self.mix(batch.reward).add(future, alpha=self.settings.discount)

    def follow_with_targets(self) -> None:
        torch._foreach_lerp_(self.targets, self.online, self.settings.target_rate)

    @contextmanager
    def batch_statistics(self, network: nn.Module) -> Iterator[None]:
        """Batch normalisation and dropout are on only in the network that is being trained."""
        if not (self.settings.batch_norm or self.settings.has_own_network):
            yield
            return
        with global_seed(self.generator) if self.settings.has_own_network else nullcontext():
            network.train()
            yield
            network.eval()

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"buffers": self.buffer.get_state(self.settings.num_envs)}

    def load_snapshot(self, snapshot: dict[str, Any]) -> None:
        super().load_snapshot(snapshot)
        self.buffer.set_state(snapshot["buffers"], self._device)


def _moving_tensors(networks: Iterator[nn.Module]) -> list[Tensor]:
    tensors = (tensor for network in networks for tensor in network.state_dict().values())
    return [tensor for tensor in tensors if tensor.is_floating_point()]
