"""An estimate of the memory that a stock algorithm needs, made without allocating it."""

from contextlib import suppress

import torch

from irslab.config.algorithms import StockSettings
from irslab.errors import IrslabError
from irslab.learners.lookup import config_of, first_policy
from irslab.spec import AgentSpec

BYTES_PER_PARAMETER = 32  # with its target, gradient and Adam's moments, and a checkpoint's copy
BYTES_PER_PRIORITY = 32  # a prioritised buffer allocates two segment trees at full capacity


def estimate_stock_memory_bytes(settings: StockSettings, spec: AgentSpec) -> float:
    """Return the bytes of the parameters, one batch of observations and the buffer's priorities."""
    config = config_of(settings, spec)
    row_bytes = 4 * spec.num_agents * (spec.num_inputs + spec.num_actions)
    buffer_config = getattr(config, "replay_buffer_config", {})
    is_prioritised = "Prioritized" in str(buffer_config.get("type"))
    total_bytes = row_bytes * config.total_train_batch_size
    total_bytes += BYTES_PER_PRIORITY * buffer_config["capacity"] if is_prioritised else 0
    # A module that reads tensor values cannot be built on `meta`. The dry run reports real errors.
    with suppress(IrslabError), torch.device("meta"):
        parameters = first_policy(settings, spec, 0).parameters()
        total_bytes += BYTES_PER_PARAMETER * sum(tensor.numel() for tensor in parameters)
    return total_bytes
