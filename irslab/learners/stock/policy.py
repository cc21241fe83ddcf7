"""The RLModules of a stock algorithm, as a policy that acts on whole batches."""

from typing import Any

import torch
import tree
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModule
from torch import Tensor, nn

from irslab.learners.stock.envs import Coding
from irslab.networks.policies import Policy
from irslab.networks.seeds import global_seed


class StockPolicy(Policy):
    """It takes each module's most likely action. Building it starts no Ray.

    RLlib's learner builds its modules from the seed in the same way, so the first weights agree.
    """

    def __init__(self, config: AlgorithmConfig, ids: list[str], seed: int) -> None:
        self.coding: Coding = config.env_config["coding"]
        super().__init__(self.coding.spec, whiten=False)
        spaces = dict.fromkeys(ids, (self.coding.observation_space, self.coding.action_space))
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            built = config.get_multi_rl_module_spec(spaces=spaces).build()
        self.policies = nn.ModuleDict({each: built[each] for each in ids})

    def act(self, observation: Tensor) -> Tensor:
        return self.act_in_episode(observation, None)[0]

    def act_in_episode(self, observation: Tensor, memory: Any) -> tuple[Tensor, Any]:
        modules = list(self.policies.values())
        rows = self.coding.rows(observation).tensor_split(len(modules), 1)
        actions, states = zip(
            *map(_infer, modules, rows, memory or [None] * len(modules), strict=True), strict=True
        )
        return self.coding.action(torch.cat(actions, 1)), states


def _infer(module: RLModule, rows: Tensor, state: Any) -> tuple[Tensor, Any]:
    """The actions for `rows` (batch, actors, inputs), and a recurrent module's next state."""
    inputs = rows.flatten(0, 1)
    batch = {Columns.OBS: inputs}
    if module.is_stateful():  # such a module takes an axis of time
        is_first = torch.full((len(inputs),), float(state is None), device=inputs.device)
        if state is None:
            first = tree.map_structure(torch.as_tensor, module.get_initial_state())
            state = tree.map_structure(
                lambda each: each.to(inputs).expand(len(inputs), *each.shape), first
            )
        batch = {Columns.OBS: inputs[:, None], Columns.STATE_IN: state, "is_first": is_first}
    with global_seed(torch.Generator()):  # a world model samples, and a score must repeat
        found = module.forward_inference(batch)
    if Columns.ACTIONS in found:
        action = found[Columns.ACTIONS]
    else:
        distribution = module.get_inference_action_dist_cls().from_logits(
            found[Columns.ACTION_DIST_INPUTS]
        )
        action = distribution.to_deterministic().sample()
    return action.reshape(*rows.shape[:2], *module.action_space.shape), found.get(Columns.STATE_OUT)
