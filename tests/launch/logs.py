"""Observe irslab's log messages as they are logged."""

import logging
from contextlib import contextmanager


@contextmanager
def forward_logs(callback):
    """Call `callback(message)` for each record from INFO upwards. Its exceptions propagate."""
    logger, handler = logging.getLogger("irslab"), logging.Handler()
    handler.emit = lambda record: callback(record.getMessage())
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
