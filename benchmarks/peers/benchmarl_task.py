"""Our environments as a BenchMARL task: the batched one, or PettingZoo's through TorchRL."""

import tempfile
from collections.abc import Callable
from typing import Any

import torch
from benchmarl.algorithms import IddpgConfig, IppoConfig
from benchmarl.environments import TaskClass
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from tensordict import TensorDict
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.envs import EnvBase, PettingZooWrapper

from irslab.envs import batched_env, parallel_env

GROUP = "pair"


class Batched(EnvBase):
    """As VMAS is to BenchMARL: all environments step in one call."""

    def __init__(self, num_envs: int, settings: dict[str, Any]) -> None:
        super().__init__(batch_size=[num_envs])
        self.ours = batched_env("d2d", num_envs, **settings)
        self.ours.reset(seed=0)
        team, inputs = self.ours.action_shape[:2], self.ours.observation_space.shape

        def grouped(**specs: Any) -> Composite:
            return Composite({GROUP: Composite(specs, shape=team)}, shape=[num_envs])

        self.observation_spec = grouped(observation=Unbounded((*team, *inputs)))
        self.action_spec = grouped(action=Bounded(-1, 1, self.ours.action_shape))
        self.reward_spec = grouped(reward=Unbounded((*team, 1)))
        self.group_map = {GROUP: self.ours.agents}

    def _packed(self, **values: Any) -> TensorDict:
        group = TensorDict(values, self.ours.action_shape[:2])
        return TensorDict({GROUP: group}, self.batch_size)

    def _reset(self, tensordict: Any) -> TensorDict:
        return self._packed(observation=self.ours.reset()[0])

    def _step(self, tensordict: TensorDict) -> TensorDict:
        seen, paid, terminated, *_ = self.ours.step(tensordict[GROUP, "action"].numpy(force=True))
        ended = torch.full((*self.batch_size, 1), terminated)
        step = self._packed(observation=seen, reward=paid[..., None])
        return step.update({"done": ended, "terminated": ended.clone()})

    def _set_seed(self, seed: int | None) -> None:
        self.ours.reset(seed)


class Cell(TaskClass):
    """Its `config` has the env's settings, and its name says which interface is used."""

    def get_env_fun(self, num_envs: int, *_: Any, **__: Any) -> Callable[[], EnvBase]:
        if self.name == "batched":
            return lambda: Batched(num_envs, self.config)
        return lambda: PettingZooWrapper(parallel_env(**self.config), categorical_actions=False)

    def supports_continuous_actions(self) -> bool:
        return True

    def supports_discrete_actions(self) -> bool:
        return False

    def max_steps(self, env: EnvBase) -> int:
        return 8

    def has_render(self, env: EnvBase) -> bool:
        return False

    def group_map(self, env: EnvBase) -> dict[str, list[str]]:
        return env.group_map

    def observation_spec(self, env: EnvBase) -> Composite:
        own = env.full_observation_spec_unbatched[GROUP]
        return Composite({GROUP: Composite(observation=own["observation"], shape=own.shape)})

    def action_spec(self, env: EnvBase) -> Composite:
        return env.full_action_spec_unbatched

    def info_spec(self, env: EnvBase) -> None:
        return None

    state_spec = action_mask_spec = info_spec

    @staticmethod
    def env_name() -> str:
        return "irslab"


class Stop(Exception):
    """Ends an experiment from its callback."""


def run(
    algorithm: str,
    task: Cell,
    hidden: list[int],
    goes_on: Callable[[Experiment], bool],
    **settings: Any,
) -> None:
    """Trains shared policies, until `goes_on` says no after an iteration."""

    class Watcher(Callback):
        def on_train_end(self, *_: Any) -> None:
            if not goes_on(experiment):
                raise Stop

    config, model = ExperimentConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    model.num_cells, model.activation_class = hidden, torch.nn.ReLU
    kind = {"ddpg": IddpgConfig, "ppo": IppoConfig}[algorithm].get_from_yaml()
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"evaluation": False, "loggers": [], "create_json": False, "save_folder": folder}
        vars(config).update(quiet | settings)
        experiment = Experiment(task, kind, model, 0, config)
        experiment.callbacks.append(Watcher())  # only now, since it pickles those that it is given
        try:
            experiment.run()
        except Stop:
            return
