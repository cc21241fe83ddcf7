"""The settings of each learning algorithm."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from irslab.config.base import FieldError, Settings, Unused
from irslab.config.plugins import ImportPath, import_paths, is_import_path, name_or_import_path
from irslab.config.scenario import Count, Fraction, Scenario

Widths = tuple[Annotated[int, Field(ge=1, le=16384)], ...]
StepSize = Annotated[float, Field(gt=0, le=1)]


Network = Annotated[str, name_or_import_path("network", ("mlp", "set", "graph"))]
Critic = Literal["local", "sum", "central"]

# RLlib's standard settings that our algorithms have under another name.
OUR_NAMES = {
    "gamma": "discount",
    "lambda_": "gae_lambda",
    "train_batch_size": "batch_size",
    "train_batch_size_per_learner": "batch_size",
    "minibatch_size": "batch_size",
    "num_epochs": "epochs",
    "clip_param": "clip",
    "entropy_coeff": "entropy_bonus",
    "grad_clip": "max_gradient_norm",
    "num_envs_per_env_runner": "num_envs",
    "rollout_fragment_length": "rollout_slots",
    "min_sample_timesteps_per_iteration": "steps_per_iteration",
    "num_steps_sampled_before_learning_starts": "warmup_steps",
    "tau": "target_rate",
    "actor_lr": "lr",
    "twin_q": "twin_critics",
}
# And those whose nearest setting of ours has another form.
OUR_NEAREST = {
    "lambda": "gae_lambda",
    "model": "hidden",
    "model_config": "hidden",
    "rl_module": "network",
    "replay_buffer_config": "buffer_size",
    "epsilon": "exploration",
    "explore": "exploration",
    "exploration_config": "exploration",
    "training_intensity": "updates_per_step",
    "target_network_update_freq": "target_rate",
    "batch_mode": "rollout_slots",
    "min_time_s_per_iteration": "steps_per_iteration",
    "min_train_timesteps_per_iteration": "steps_per_iteration",
    "policy_mapping_fn": "policies",
}
# RLlib's settings that an experiment has in another section.
ELSEWHERE = {
    "seed": "seed",
    "env": "scenario",
    "env_config": "env",
    "num_env_runners": "resources.env_runners",
    "num_gpus": "resources.gpus",
    "num_gpus_per_learner": "resources.gpus",
}


class Learner(Settings):
    """What every learner has. A step is one slot of one environment, in which all its agents act.

    `callbacks` are RLlib's, as import paths of `RLlibCallback` classes.
    """

    label: ClassVar[str]
    discrete: ClassVar[bool | None] = False
    """Whether its actions are discrete. None if it takes either kind."""
    env_defaults: ClassVar[dict[str, Any]] = {"reward_gain": True}
    """The env settings that an experiment starts from with this learner."""
    online_defaults: ClassVar[dict[str, Any]] = {}
    """Its own settings that an experiment starts from in an online scenario."""
    tuned_defaults: ClassVar[dict[str, Any]] = {}
    """And those in a scenario that has a `best_action`, for which they were searched."""
    tuned_env: ClassVar[dict[str, Any]] = {}
    protected_defaults: ClassVar[dict[str, Any]] = {}
    """And those with `power_action: protected`, where entries of zero are a good action."""

    algorithm: str = ""
    policies: Literal["shared", "independent", "central"] = "shared"
    steps_per_iteration: Count = 25_600
    callbacks: tuple[ImportPath, ...] | None = None

    @property
    def plugins(self) -> list[str]:
        """The import paths of the user's code that training runs."""
        return import_paths(self.dump())

    def unused_in(self, scenario: Scenario, is_discrete: bool) -> Iterator[Unused]:
        """The settings that this scenario, or this kind of action, leaves without effect."""
        yield from ()

    @classmethod
    def _key_advice(cls, key: object, value: object) -> str:
        if key in ELSEWHERE:
            return f"; in an experiment it is '{ELSEWHERE[str(key)]}', outside this section"
        if (ours := (OUR_NAMES | OUR_NEAREST).get(str(key))) in cls.model_fields:
            return f"; irslab's setting for it is '{ours}'"
        return super()._key_advice(key, value)


class ArraySettings(Learner):
    """Of our own algorithms, which work on whole arrays."""

    online_defaults: ClassVar = {"steps_per_iteration": 64_000}

    num_envs: Count = 64
    rollout_slots: Count = 8
    lr: StepSize = 3.5e-3
    exploration: NonNegativeFloat = 0.23
    final_exploration: NonNegativeFloat = 0.17
    final_lr_share: StepSize = 0.1
    anneal_steps: Count = 600_000
    annealing: Literal["linear", "geometric"] = "linear"

    @model_validator(mode="after")
    def _check_annealing(self) -> Self:
        if self.annealing == "geometric" and bool(self.exploration) != bool(self.final_exploration):
            raise FieldError("annealing", "a geometric schedule can neither start nor end at 0")
        return self


class NetworkLearner(ArraySettings):
    """A user's `network` is built with `network_options` as its keywords."""

    network: Network = "set"
    network_options: dict[str, Any] | None = None
    hidden: Widths = (64, 64)
    item_width: Count = 16
    activation: Literal["relu", "tanh"] = "relu"
    batch_norm: bool = False
    whiten: bool = False
    weight_decay: Fraction = 0.0
    lr_decay: Fraction = 0.0
    max_gradient_norm: PositiveFloat | None = None

    @property
    def layers(self) -> list[tuple[int, ...]]:
        """The hidden widths of each network that is trained."""
        return [self.hidden]

    @property
    def has_own_network(self) -> bool:
        return is_import_path(self.network)

    @property
    def plugins(self) -> list[str]:
        return import_paths(self.model_dump(exclude={"network_options"}))

    def unused(self) -> Iterator[Unused]:
        if self.has_own_network:
            for key in ("hidden", "critic_hidden", "item_width", "activation", "batch_norm"):
                yield Unused(key, "network", "one of our networks; yours takes network_options")
        else:
            for key in self.network_options or ():
                yield Unused(f"network_options.{key}", "", "a network of your own")
        if self.network == "mlp":
            yield Unused("item_width", "network", "a set or graph network")
        if self.policies == "central":
            yield Unused("item_width", "policies", "a policy for each agent")
        if self.network == "graph" and self.policies == "central":
            yield Unused("network", "policies", "a policy for each agent")
        if self.network == "graph" and max(map(len, self.layers)) < 2:
            yield Unused("network", "hidden", "two hidden layers, to pass messages between")


class ValueLearner(NetworkLearner):
    """It learns what states or actions are worth: to each agent, or to the team."""

    online_defaults: ClassVar = ArraySettings.online_defaults | {"discount": 0.85}

    critic: Critic = "sum"
    discount: Fraction = 0.96

    @property
    def has_own_values(self) -> bool:
        return self.critic == "local" and self.policies != "central"

    def unused(self) -> Iterator[Unused]:
        yield from super().unused()
        if self.policies == "central" and self.critic != "central":
            yield Unused("critic", "policies", "a policy for each agent")


class ReplayLearner(ValueLearner):
    env_defaults: ClassVar = {"reward_scope": "agent", "reward_gain": True}

    reward_scale: PositiveFloat = 0.5
    target_rate: StepSize = 0.09
    batch_size: Annotated[int, Field(ge=2)] = 64
    buffer_size: Count = 20_000
    warmup_steps: NonNegativeInt = 2_000
    updates_per_step: Annotated[PositiveFloat, Field(le=100_000)] = 1 / 32


TABLE_2 = {
    "policies": "independent",
    "network": "mlp",
    "critic": "local",
    "hidden": [256, 256],
    "discount": 0.99,
    "reward_scale": 0.01,
    "target_rate": 1e-3,
    "buffer_size": 10_000,
    "batch_size": 62,
    "num_envs": 1,
    "rollout_slots": 1,
    "updates_per_step": 1,
    "warmup_steps": 200,
    "steps_per_iteration": 400,
    "exploration": 0.1,
    "final_exploration": 0.1,
    "final_lr_share": 1,
}


class DDPGSettings(ReplayLearner):
    """`lr` is the actor's. `exploration` is the standard deviation of the action noise."""

    presets: ClassVar = {
        "paper": TABLE_2
        | {
            "lr": 1e-4,
            "critic_lr": 1e-3,
            "critic_hidden": [256, 256, 256],
            "saturation_penalty": 0,
        },
        "per-channel": {
            "policies": "central",
            "network": "mlp",
            "hidden": [],
            "critic_hidden": [64],
            "activation": "tanh",
            "whiten_batches": True,
            "discount": 0,
            "rollout_slots": 1,
            "buffer_size": 512,
            "batch_size": 128,
            "updates_per_step": 1 / 64,
            "warmup_steps": 256,
            "saturation_penalty": 0,
            "annealing": "geometric",
            "exploration": 0.2,
            "final_exploration": 0.003,
            "lr": 0.02,
            "final_lr_share": 0.015,
            "critic_lr": 0.006,
            "final_critic_lr_share": 1,
            "anneal_steps": 192_000,  # a slower schedule needs smaller step sizes
        },
        "miso-paper": TABLE_2
        | {
            "lr": 1e-3,
            "critic_lr": 1e-3,
            "critic_hidden": [256, 256],
            "saturation_penalty": 0,
            "activation": "tanh",
            "batch_norm": True,
            "whiten": True,
            "weight_decay": 1e-5,
            "reward_scale": 1,
            "buffer_size": 100_000,
            "batch_size": 16,
            "warmup_steps": 16,
            "steps_per_iteration": 100,
        },
    }

    label: ClassVar = "DDPG"
    tuned_defaults: ClassVar = {
        "lr": 5e-4,
        "critic_lr": 2e-3,
        "discount": 0.46,
        "exploration": 0.41,
        "critic_reads_bid": True,
        "actor_warmup_updates": 300,
        "anneal_steps": 200_000,
    }

    protected_defaults: ClassVar = {
        "discount": 0.8,
        "exploration": 0.25,
        "final_exploration": 0.1,
        "critic_bid_sharpness": 16,
        "saturation_penalty": 1.0,
        "anneal_steps": 80_000,
        "steps_per_iteration": 12_800,
    }

    algorithm: Literal["ddpg"] | ImportPath = "ddpg"
    critic_lr: StepSize = 6e-3
    critic_hidden: Widths = (64, 64)
    noise: Literal["gaussian", "ornstein-uhlenbeck"] = "gaussian"
    noise_reversion: StepSize = 0.15
    saturation_penalty: NonNegativeFloat = 1e-3
    final_critic_lr_share: StepSize | None = None
    critic_reads_bid: bool = False
    critic_bid_sharpness: Annotated[float, Field(gt=0, le=100)] = 4.0
    whiten_batches: bool = False
    actor_warmup_updates: NonNegativeInt = 0
    twin_critics: bool = False
    policy_delay: Count = 1
    target_noise: NonNegativeFloat = 0.0

    @property
    def layers(self) -> list[tuple[int, ...]]:
        return [self.hidden, *[self.critic_hidden] * (1 + self.twin_critics)]

    def unused(self) -> Iterator[Unused]:
        yield from super().unused()
        if not (self.exploration or self.final_exploration):
            yield Unused("noise", "exploration", "some exploration")
        if self.network not in ("set", "graph") or "central" in (self.policies, self.critic):
            for key in ("critic_reads_bid", "critic_bid_sharpness"):
                yield Unused(key, "network", "a set or graph critic for each agent")
        if self.noise == "gaussian":
            yield Unused("noise_reversion", "noise", "'noise: ornstein-uhlenbeck'")


class DQNSettings(ReplayLearner):
    """`exploration` is the chance that a branch takes a random level."""

    presets: ClassVar = {"paper": TABLE_2 | {"lr": 1e-3, "double_q": False}}
    discrete: ClassVar = True
    env_defaults: ClassVar = ReplayLearner.env_defaults | {"levels": 7}
    label: ClassVar = "DQN"
    tuned_defaults: ClassVar = {
        "lr": 3.6e-3,
        "critic": "local",
        "discount": 0.3,
        "exploration": 0.14,
        "final_exploration": 0.02,
        "anneal_steps": 200_000,
    }
    tuned_env: ClassVar = {"levels": 3}

    algorithm: Literal["dqn"] | ImportPath = "dqn"
    lr: StepSize = 4.6e-3
    discount: Fraction = 0.99
    target_rate: StepSize = 0.05
    exploration: Fraction = 0.43
    final_exploration: Fraction = 0.1
    double_q: bool = True


class PPOSettings(ValueLearner):
    """One update takes `rollout_slots` slots of `num_envs` environments, and goes through them
    `epochs` times in batches of `batch_size` steps. `exploration` scales the standard deviation
    of a continuous action, which is also learned.
    """

    discrete: ClassVar = None
    label: ClassVar = "PPO"

    algorithm: Literal["ppo"] | ImportPath = "ppo"
    anneal_steps: Count = 300_000
    lr: StepSize = 3e-3
    exploration: PositiveFloat = 0.6
    final_exploration: PositiveFloat = 0.3
    max_gradient_norm: PositiveFloat | None = 1.0
    critic_lr: StepSize = 3e-3
    critic_hidden: Widths = (64, 64)
    batch_size: Count = 128
    epochs: Annotated[Count, Field(le=100_000)] = 2
    clip: PositiveFloat = 0.2
    gae_lambda: Fraction = 0.8
    entropy_bonus: NonNegativeFloat = 0.0

    @property
    def layers(self) -> list[tuple[int, ...]]:
        return [self.hidden, self.critic_hidden]

    def unused(self) -> Iterator[Unused]:
        yield from super().unused()
        yield Unused("batch_norm", "algorithm", "a learner that replays batches")

    def unused_in(self, scenario: Scenario, is_discrete: bool) -> Iterator[Unused]:
        for key in ("exploration", "final_exploration") if is_discrete else ():
            yield Unused(key, "algorithm", "continuous actions; raise entropy_bonus instead")


class QLearningSettings(ArraySettings):
    """`exploration` is the chance that a branch takes a random level."""

    presets: ClassVar = {"paper": {"discount": 0.99, "exploration": 0.1, "final_exploration": 0.1}}
    discrete: ClassVar = True
    env_defaults: ClassVar = {"reward_gain": True, "observation": "coarse"}
    label: ClassVar = "Q-learning"
    tuned_defaults: ClassVar = {"anneal_steps": 100_000}

    algorithm: Literal["q-learning"] | ImportPath = "q-learning"
    policies: Literal["shared", "independent"] = "independent"
    lr: StepSize = 0.01
    exploration: Fraction = 0.5
    final_exploration: Fraction = 0.1
    discount: Fraction = 0.5


class ModelBasedSettings(NetworkLearner):
    """One update takes `num_envs` whole episodes."""

    # Bids for blocks have no gradient, so a solver allocates.
    env_defaults: ClassVar = ReplayLearner.env_defaults | {"allocation": "solver"}
    label: ClassVar = "model-based"

    algorithm: Literal["model-based"] | ImportPath = "model-based"
    network: Network = "graph"
    num_envs: Count = 32
    anneal_steps: Count = 300_000
    lr: StepSize = 3e-3
    exploration: NonNegativeFloat = 0.0
    final_exploration: NonNegativeFloat = 0.0
    max_gradient_norm: PositiveFloat | None = 1.0
    discount: Fraction = 0.95

    def unused(self) -> Iterator[Unused]:
        yield from super().unused()
        yield Unused("batch_norm", "algorithm", "a learner that replays batches")

    def unused_in(self, scenario: Scenario, is_discrete: bool) -> Iterator[Unused]:
        if not scenario.is_online:  # online, gradients flow back through so many slots
            yield Unused(
                "rollout_slots", "algorithm", "a learner that does not take whole episodes"
            )
