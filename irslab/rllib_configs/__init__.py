"""From an experiment to an RLlib `AlgorithmConfig`."""

from irslab.rllib_configs.build import algorithm_config, make_trainer

__all__ = ["algorithm_config", "make_trainer"]
