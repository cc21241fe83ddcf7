"""The AlgorithmConfig that our algorithms share."""

from typing import Any, ClassVar, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils import force_list

from irslab.config.learner import OUR_NAMES, OUR_NEAREST, ArraySettings
from irslab.errors import IrslabError
from irslab.learners.learner import ArrayLearner
from irslab.learners.module import PolicyModule
from irslab.learners.runner import ArrayRunner

# RLlib's settings that only its own runners, connectors, learners and evaluation read.
IGNORED = (
    *("minibatch_size", "num_epochs", "shuffle_batch_per_epoch", "grad_clip", "grad_clip_by"),
    *("train_batch_size", "_train_batch_size_per_learner", "optimizer", "model", "_model_config"),
    *("explore", "exploration_config", "batch_mode", "clip_rewards", "clip_actions"),
    *("normalize_actions", "gym_env_vectorize_mode", "policies_to_train", "policy_mapping_fn"),
    *("_env_to_module_connector", "_module_to_env_connector", "_learner_connector"),
    *("min_time_s_per_iteration", "min_train_timesteps_per_iteration", "count_steps_by"),
    *("input_", "output"),
)
# RLlib must not read a least length of an iteration, or it would go on past the limits.
READ_AS_OURS = {*OUR_NAMES, "lr"} - {"min_sample_timesteps_per_iteration"}
SAME_NAMES = ("policies", "callbacks")  # RLlib has these too, with other meanings
EPISODE_HOOKS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end")


class ArrayConfig(AlgorithmConfig):
    """`training()` takes the algorithm's settings by name, and refuses any other.

    RLlib's standard settings, such as `gamma`, are other names for ours, wherever they are set.
    Those that would have no effect are refused.
    """

    settings_type: ClassVar[type[ArraySettings]]
    learner_type: ClassVar[type[ArrayLearner]]
    module_type: ClassVar[type[PolicyModule]] = PolicyModule
    runner_type: ClassVar[type[ArrayRunner]] = ArrayRunner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.settings = self.settings_type()
        self.env_runner_cls = self.runner_type
        self.num_env_runners = 0
        self.create_env_on_local_worker = True
        self.delay_between_env_runner_restarts_s = 0
        self.log_sys_usage = False
        self._dont_auto_sync_env_runner_states = True

    @classmethod
    def _our_name(cls, key: str) -> str | None:
        ours = OUR_NAMES.get(key, key)
        return ours if ours in cls.settings_type.model_fields and ours not in SAME_NAMES else None

    def __setattr__(self, key: str, value: Any) -> None:
        if "settings" in vars(self) and (ours := self._our_name(key)):
            key, value = "settings", self.settings.replace(**{ours: value})
        super().__setattr__(key, value)

    def __getattribute__(self, key: str) -> Any:
        if key in READ_AS_OURS and "settings" in vars(self) and (ours := self._our_name(key)):
            return getattr(self.settings, ours)
        return super().__getattribute__(key)

    def training(self, **settings: Any) -> Self:
        if "learner_class" in settings:
            super().training(learner_class=settings.pop("learner_class"))
        named = {self._our_name(key) or key: value for key, value in settings.items()}
        if len(named) < len(settings):
            raise IrslabError(f"training: two of {', '.join(settings)} name the same setting")
        self.settings = self.settings.replace(**named)
        return self

    def to_dict(self) -> dict[str, Any]:
        """The settings are a plain dict, in which Tune can vary any entry. RLlib's names for them
        are left out, so that one that is added prevails.
        """
        standard = super().to_dict()
        for key in filter(self._our_name, [*OUR_NAMES, "lr"]):
            standard.pop(key, None)
        return standard | {"settings": self.settings.dump()}

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        given = dict(config_dict)
        self.training(**given.pop("settings", {}))
        for key in ("model", "optimizer"):  # RLlib would hand these to `training`
            setattr(self, key, given.pop(key, getattr(self, key)))
        return super().update_from_dict(given)

    def validate(self) -> None:
        if self.in_evaluation:  # a copy that RLlib has changed itself
            return super().validate()
        if self.num_learners:
            raise IrslabError("these algorithms have one local learner: leave num_learners at 0")
        if self.evaluation_interval and not self.custom_evaluation_function:
            raise IrslabError(
                "evaluation_interval: RLlib's evaluation needs episode objects; give a "
                "custom_evaluation_function, or let `irslab train` score its validation_draws"
            )
        given, usual = vars(self), vars(type(self)())
        for key in (*IGNORED, *OUR_NAMES, *OUR_NEAREST):
            if given.get(key) != usual.get(key):
                name = key.strip("_")
                ours = self._our_name(OUR_NEAREST.get(name, name))
                advice = f"; irslab's setting for it is '{ours}'" if ours else ""
                raise IrslabError(f"{name}: {self.settings.label} has no such setting{advice}")
        for hook in filter(self._is_hooked, EPISODE_HOOKS):
            raise IrslabError(
                f"callbacks: {self.settings.label} samples arrays, and no episodes to call {hook} "
                "with; take on_sample_end, whose samples are a Transition"
            )
        super().validate()

    def _is_hooked(self, hook: str) -> bool:
        methods = (getattr(each, hook, None) for each in force_list(self.callbacks_class))
        own = set(methods) - {None, getattr(RLlibCallback, hook)}
        return bool(own or getattr(self, f"callbacks_{hook}"))

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return self.learner_type

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=self.module_type)

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return {"settings": self.settings, "seed": self.seed or 0}
