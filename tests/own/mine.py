"""A user's code, right and wrong. Tests name it by import path."""

import math

import torch
from ray import tune
from ray.rllib.algorithms.ppo import PPO as StockPPO
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.callbacks.callbacks import RLlibCallback
from torch import nn

from irslab.config.learner import DDPGSettings
from irslab.learners import DDPG, DDPGConfig
from irslab.learners.ddpg import DDPGLearner

HEARD = []


class Attention(nn.Module):
    def __init__(self, inputs, outputs, width=8):
        super().__init__()
        mix = nn.TransformerEncoderLayer(width, 2, width, dropout=0.1, batch_first=True)
        self.layers = nn.Sequential(nn.Linear(inputs, width), mix, nn.Linear(width, outputs))

    def forward(self, inputs):
        return self.layers(inputs)


class RateOnly(nn.Linear):
    def __init__(self, inputs, outputs, spec):
        super().__init__(1, outputs)
        self.spec = spec

    def forward(self, inputs):
        return super().forward(self.spec.split(inputs)["rate"])


class OneOutput(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, 1)


class Paired(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs), None


def no_module(inputs, outputs):
    return [inputs, outputs]


def sight(situation, scenario):
    local = situation.built_in("local")
    return {
        "strength": situation.channels.tx_rx.abs().log10() + 4,
        "own_rate": situation.outcome.achieved.d2d / 10,
        "gains": local["gain"],
        "held": local["block_held"],
    }


def rates_alone(situation, scenario):
    return situation.built_in()["rate"].detach().numpy()


def late_sinr(situation, scenario):
    return {"sinr": situation.report.sinr[:, -scenario.num_pairs :].log1p()}


def agents_first(situation, scenario):
    return situation.built_in()["rate"].transpose(0, 1)


def raw_channel(situation, scenario):
    return {"link": situation.channels.tx_rx}


def worst_cu(outcome, scenario):
    return outcome.achieved.cu.amin(-1)


def quiet_pairs(outcome, scenario):
    """Negative, and against the sum rate."""
    return -1 - outcome.achieved.d2d


def one_number(outcome, scenario):
    return outcome.served.d2d.mean()


def log_of_zero(outcome, scenario):
    return torch.full((len(outcome.block),), -math.inf)


def nothing(*arguments):
    return None


def middle(observations):
    return torch.zeros(*observations.shape[:2], 4).numpy()


class ScaledSettings(DDPGSettings):
    loss_scale: float = 1.0


class ScaledLearner(DDPGLearner):
    def compute_loss_for_module(self, **arguments):
        return self.settings.loss_scale * super().compute_loss_for_module(**arguments)


class ScaledConfig(DDPGConfig):
    settings_type, learner_type = ScaledSettings, ScaledLearner


class ScaledDDPG(DDPG):
    @classmethod
    def get_default_config(cls):
        return ScaledConfig(cls)


class CountingPPO(StockPPO):
    def training_step(self):
        HEARD.append("step")
        return super().training_step()


class Module(DefaultPPOTorchRLModule):
    def setup(self):
        super().setup()
        self.register_buffer("spare", torch.ones(1))


class Listener(RLlibCallback):
    def on_sample_end(self, *, samples, metrics_logger, **_):
        metrics_logger.log_value("rows", len(samples.reward), reduce="sum")

    def on_train_result(self, *, result, **_):
        HEARD.append(result["env_runners"]["rows"])


class EpisodeListener(RLlibCallback):
    def on_episode_end(self, **_):
        HEARD.append("episode")


class Diary(tune.Callback):
    def __init__(self, key):
        self.key = key

    def on_trial_start(self, iteration, trials, trial, **_):
        HEARD.append(("start", str(trial), trial.config))

    def on_trial_result(self, iteration, trials, trial, result, **_):
        HEARD.append(("result", str(trial), result))

    def on_trial_complete(self, iteration, trials, trial, **_):
        HEARD.append(("end", str(trial), self.key))


class Slip(tune.Callback):
    def on_trial_result(self, *arguments, **_):
        raise KeyError("typo")
