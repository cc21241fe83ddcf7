"""Score any method, classical or learned, on the same draws."""

from irslab.evaluation.policy import TrainedPolicy, load_policy
from irslab.evaluation.run import evaluate, validation_score

__all__ = ["TrainedPolicy", "evaluate", "load_policy", "validation_score"]
