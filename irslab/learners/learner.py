"""What the Learners share: optimisers and their schedule, the guard on the loss, snapshots."""

from typing import Any

import torch
from jaxtyping import Float
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor, nn

from irslab.learners.runner import require_finite
from irslab.networks.seeds import seeded_generator
from irslab.spec import Transition


class ArrayLearner(TorchLearner):
    """Subclasses name their networks' step sizes, and learn from each batch of new transitions."""

    def build(self) -> None:
        self.settings = self.config.settings
        self.generator = seeded_generator(self.config.seed or 0, "replay")
        self.optimisers: dict[str, torch.optim.Optimizer] = {}
        self.steps = self.updates = 0
        self.time_share = 0.0  # of a budget in minutes, which the schedules follow too
        super().build()

    @property
    def networks(self) -> Any:
        return self.module[DEFAULT_MODULE_ID]

    def step_sizes(self) -> dict[str, float]:
        """The attributes of the module that are trained by gradient, with their step sizes."""
        return {"policy": self.settings.lr}

    def learn(self, batch: Transition) -> list[Tensor]:
        """Returns the loss of each update that was made."""
        raise NotImplementedError

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        for name, lr in self.step_sizes().items():
            weights = list(getattr(self.networks, name).parameters())
            decay = self.settings.weight_decay
            self.optimisers[name] = torch.optim.Adam(weights, lr, weight_decay=decay, fused=True)
            self.register_optimizer(
                module_id=module_id,
                optimizer_name=name,
                optimizer=self.optimisers[name],
                params=weights,
            )

    def update(self, batch: Transition, **kwargs: Any) -> list[float]:
        batch = Transition(*(part.to(self._device) for part in batch))
        self.take_in(batch)
        for name, lr in self.step_sizes().items():
            decay = (1 - self.settings.lr_decay) ** self.updates
            self.optimisers[name].param_groups[0]["lr"] = self.annealed(lr, name) * decay
        if not (losses := self.learn(batch)):
            return []
        stacked = torch.stack(losses)
        require_finite(stacked, f"the loss at step {self.steps:,}")
        return stacked.tolist()

    def take_in(self, batch: Transition) -> None:
        """Moves the schedules and the scaling of the inputs on."""
        self.steps += len(batch.reward)
        if (whitener := self.networks.policy.whitener) is not None:
            whitener.show(batch.observation)

    def mix(self, values: Float[Tensor, "B A"]) -> Tensor:
        """The agents' own values with local critics, else the team's: their mean."""
        return values if self.settings.has_own_values else values.mean(1, keepdim=True)

    @property
    def exploration(self) -> float:
        return self.scheduled(self.settings.exploration, self.settings.final_exploration)

    def scheduled(self, start: float, end: float) -> float:
        """The value now of what moves from `start` to `end` over training."""
        share = min(1.0, max(self.steps / self.settings.anneal_steps, self.time_share))
        if self.settings.annealing == "geometric" and start:
            return start * (end / start) ** share
        return start + (end - start) * share

    def annealed(self, lr: float, name: str = "policy") -> float:
        """The step size now of the network `name`, which starts at `lr`."""
        return self.scheduled(lr, lr * self.settings.final_lr_share)

    def descend(self, name: str, loss: Tensor) -> Tensor:
        """One gradient step on one network. Other networks' weights get no gradient."""
        optimiser = self.optimisers[name]
        weights = optimiser.param_groups[0]["params"]
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.grad = gradient
        if self.settings.max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(weights, self.settings.max_gradient_norm, foreach=True)
        optimiser.step()
        return loss.detach()

    def snapshot(self) -> dict[str, Any]:
        return {
            "networks": self.networks.state_dict(),
            "optimisers": {name: each.state_dict() for name, each in self.optimisers.items()},
            "generator": self.generator.get_state(),
            "steps": self.steps,
            "updates": self.updates,
        }

    def load_snapshot(self, snapshot: dict[str, Any]) -> None:
        self.networks.load_state_dict(snapshot["networks"])
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(snapshot["optimisers"][name])
        self.generator.set_state(snapshot["generator"])
        self.steps, self.updates = snapshot["steps"], snapshot["updates"]
