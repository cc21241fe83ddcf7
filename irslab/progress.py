"""Progress as log records. Only `irslab.cli` attaches a handler that displays them."""

import logging

PROGRESS_ATTRIBUTE = "progress_fraction"


def log_progress(logger: logging.Logger, fraction: float, message: str) -> None:
    """Log an INFO record that the next progress record supersedes, so a handler may drop it.

    Args:
        logger: The calling module's logger.
        fraction: The completed fraction of the work. The record's attribute `progress_fraction`
            holds it, capped at 1.
        message: One line that is complete without a progress bar.
    """
    logger.info(message, extra={PROGRESS_ATTRIBUTE: min(fraction, 1.0)}, stacklevel=2)
