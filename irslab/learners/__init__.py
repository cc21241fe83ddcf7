"""RLlib algorithms that work on whole arrays. They know nothing of radio."""

from irslab.learners.ddpg import DDPG, DDPGConfig
from irslab.learners.dqn import DQN, DQNConfig
from irslab.learners.model_based import ModelBased, ModelBasedConfig
from irslab.learners.ppo import PPO, PPOConfig
from irslab.learners.q_learning import QLearning, QLearningConfig

CONFIGS = {
    "ddpg": DDPGConfig,
    "dqn": DQNConfig,
    "ppo": PPOConfig,
    "q-learning": QLearningConfig,
    "model-based": ModelBasedConfig,
}

__all__ = [
    "CONFIGS",
    "DDPG",
    "DQN",
    "PPO",
    "DDPGConfig",
    "DQNConfig",
    "ModelBased",
    "ModelBasedConfig",
    "PPOConfig",
    "QLearning",
    "QLearningConfig",
]
