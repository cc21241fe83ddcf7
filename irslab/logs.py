"""Suppress other libraries' log records, and keep irslab's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def suppress_library_logs(max_level: int) -> Iterator[None]:
    """Drop records up to `max_level` from every logger outside irslab, within the block.

    `logging.disable` would drop irslab's records too. Setting levels does not suffice, because Ray
    and torch create loggers and set their levels while they run.
    """
    is_enabled_for = logging.Logger.isEnabledFor

    def is_enabled(logger: logging.Logger, level: int) -> bool:
        is_exempt = level > max_level or logger.name.partition(".")[0] == "irslab"
        return is_exempt and is_enabled_for(logger, level)

    with patch.object(logging.Logger, "isEnabledFor", is_enabled):
        yield
