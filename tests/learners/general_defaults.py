from unittest.mock import patch

from irslab.config.d2d import D2DScenario


def use_general_defaults():
    """Within the block, D2D experiments have each learner's general defaults, and bid on beams."""
    return patch.object(D2DScenario, "best_action", lambda scenario: {})
