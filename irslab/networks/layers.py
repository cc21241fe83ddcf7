"""Layers that hold one set of weights for each of P policies, and apply them in one call.

Inputs have the agents on the first axis. P is 1 (shared) or the number of agents (independent).
"""

import torch
from torch import Tensor, nn

LEAST_VARIANCE = 1e-4


class StackedLinear(nn.Module):
    def __init__(
        self, policies: int, inputs: int, outputs: int, generator: torch.Generator, gain: float = 1
    ) -> None:
        super().__init__()
        bound = gain * (3 / max(inputs, 1)) ** 0.5
        weight = torch.empty(policies, inputs, outputs).uniform_(-bound, bound, generator=generator)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(policies, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.weight
        rows = inputs.reshape(weight.shape[0], -1, inputs.shape[-1])
        return torch.baddbmm(self.bias, rows, weight).view(*inputs.shape[:-1], -1)


class StackedBatchNorm(nn.Module):
    def __init__(self, policies: int, width: int) -> None:
        super().__init__()
        self.policies = policies
        self.norm = nn.BatchNorm1d(policies * width)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(self.policies, -1, inputs.shape[-1]).transpose(0, 1)
        return self.norm(rows.flatten(1)).view_as(rows).transpose(0, 1).reshape(inputs.shape)


class Whitener(nn.Module):
    """Centres and scales each input by the running moments of all that it has been shown.

    Inputs beyond its `width` pass unchanged.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def show(self, inputs: Tensor) -> None:
        rows = inputs.detach()[..., : len(self.mean)].flatten(0, -2)
        self.count += len(rows)
        share, shift = len(rows) / self.count, rows.mean(0) - self.mean
        self.variance.lerp_(rows.var(0, correction=0) + (1 - share) * shift**2, share)
        self.mean += share * shift

    def forward(self, inputs: Tensor) -> Tensor:
        features, rest = inputs.tensor_split([len(self.mean)], -1)
        white = ((features - self.mean) * (self.variance + LEAST_VARIANCE).rsqrt()).clamp(-10, 10)
        return torch.cat([white, rest], -1) if rest.numel() else white

    def restored(self, white: Tensor) -> Tensor:
        """In the units of what it was shown."""
        return white * (self.variance + LEAST_VARIANCE).sqrt() + self.mean
