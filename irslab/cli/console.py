"""Lines, log records and progress on standard output: a terminal, a pipe or a Ray job's log."""

import logging
import math
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, override

from irslab.progress import PROGRESS_ATTRIBUTE

if TYPE_CHECKING:
    from tqdm import tqdm

PROGRESS_INTERVAL_S = 3  # the minimum between progress lines, where there is no terminal
BAR_FORMAT = "|{bar:10}| {desc}"  # each progress message has its own counts


def replace_control_characters(text: str) -> str:
    """Replace control characters other than newline by spaces: `text` may come from a file."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


class _ProgressBar:
    """The terminal's last line, from a progress update until the next printed line."""

    def __init__(self) -> None:
        self.bar: tqdm | None = None

    def update(self, fraction: float, message: str) -> None:
        if self.bar is None:
            from tqdm import tqdm  # not at start-up, which it would slow by 40 ms

            tqdm.set_lock(threading.RLock())  # the default lock starts a helper process
            self.bar = tqdm(
                total=1, file=sys.stdout, leave=False, dynamic_ncols=True, bar_format=BAR_FORMAT
            )
        self.bar.n = fraction
        self.bar.set_description_str(replace_control_characters(message).replace("\n", " "))

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


_progress_bar = _ProgressBar()


def print_line(line: str = "") -> None:
    """Erase the progress bar, then print and flush `line` without its control characters."""
    _progress_bar.close()
    print(replace_control_characters(line), flush=True)


class ConsoleHandler(logging.Handler):
    """Prints each record's message. Progress records update a bar on a terminal; elsewhere they
    are plain lines, at most one in `PROGRESS_INTERVAL_S`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.last_progress_time_s = -math.inf

    @override
    def emit(self, record: logging.LogRecord) -> None:
        message, fraction = record.getMessage(), getattr(record, PROGRESS_ATTRIBUTE, None)
        if fraction is None:
            print_line(message)
        elif sys.stdout.isatty():
            _progress_bar.update(fraction, message)
        elif time.monotonic() - self.last_progress_time_s >= PROGRESS_INTERVAL_S:
            self.last_progress_time_s = time.monotonic()
            print_line(message)


@contextmanager
def attach_console_handler() -> Iterator[None]:
    """Print irslab's records from INFO upwards, within the block."""
    logger, handler = logging.getLogger("irslab"), ConsoleHandler()
    with ExitStack() as stack:
        stack.callback(_progress_bar.close)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(setattr, logger, "propagate", logger.propagate)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False  # a root handler that a plug-in adds would repeat each line
        logger.addHandler(handler)
        yield
