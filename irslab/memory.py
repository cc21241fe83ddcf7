"""The memory that this process may have, and refusing work that cannot fit in it."""

from pathlib import Path

import numpy as np
import psutil

from irslab.errors import IrslabError

# A container's limit, under either version of Linux's control groups.
LIMIT_FILES = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def memory_limit_bytes() -> int:
    texts = (path.read_text().strip() for path in LIMIT_FILES if path.exists())
    return min([psutil.virtual_memory().total, *(int(text) for text in texts if text.isdigit())])


def require_memory(needed_bytes: float, what: str, advice: str) -> None:
    if needed_bytes > (available := memory_limit_bytes()):
        raise IrslabError(
            f"{what} would need about {needed_bytes / 2**30:,.1f} GiB of memory, and there is "
            f"{available / 2**30:,.1f}; {advice}"
        )


def keep_freed_memory() -> None:
    """Lets arrays of up to 30 MiB reuse freed memory, which is far faster than fresh pages.

    glibc gives large blocks back to the system at once, unless it has seen a larger one freed.
    """
    np.empty(30 * 2**20, np.uint8)
