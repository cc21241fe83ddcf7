"""Which faults of a store pass, and how long to go on trying."""

import errno
import re
import time
from collections.abc import Callable

from irslab.errors import IrslabError, TransientError

RETRY_WAITS_S = (0.1, 0.4, 1.5, 4.0, 8.0, 16.0)
LASTING_ERRNOS = {
    *(errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EFBIG, errno.EDQUOT),
}
# pyarrow gives an object store's answer only as text.
REFUSALS = re.compile(
    "ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|"
    "PERMISSION_DENIED|UNAUTHENTICATED|HTTP status 40[0134]"
)


def is_lasting(error: OSError) -> bool:
    is_missing = isinstance(error, FileNotFoundError)
    return is_missing or error.errno in LASTING_ERRNOS or bool(REFUSALS.search(str(error)))


def explained(error: OSError, doing: str) -> IrslabError:
    """`doing` is such as 'read FILE'. A store's fault says nothing of a file's content."""
    if is_lasting(error):
        return IrslabError(f"cannot {doing}: {error.strerror or error}")
    return TransientError(f"cannot {doing} just now; try again later ({error})")


def retrying[Result](attempt: Callable[[], Result], doing: str) -> Result:
    """`attempt()`, made again after each of `RETRY_WAITS_S` while the store's fault may pass."""
    waits_s = iter(RETRY_WAITS_S)
    while True:
        try:
            return attempt()
        except OSError as error:
            if is_lasting(error) or (wait_s := next(waits_s, None)) is None:
                raise explained(error, doing) from error
            time.sleep(wait_s)
