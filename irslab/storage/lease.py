"""A lock on a folder in an object store, which has no locks of its own.

A process writes a claim, and then lists the folder. It holds the folder if it finds no other live
claim: of two that claim at once, at least one sees the other. A claim lives while it is renewed.
"""

import posixpath
import random
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from irslab.errors import IrslabError, TransientError
from irslab.storage.faults import retrying

if TYPE_CHECKING:
    from irslab.storage.objects import ObjectStore

CLAIM = ".lock-"
CLAIM_PATTERN = re.compile(rf"{re.escape(CLAIM)}[0-9a-f]{{16}}")
CLAIM_CONTENT = b"An irslab command is writing here.\n"
RENEW_S = 3.0
LIFE_S = 15.0  # of a claim that is not renewed, by the store's clock

_held: list[Lease] = []


class Lease:
    def __init__(self, store: ObjectStore, folder: str) -> None:
        self.store, self.folder = store, folder
        self.claim = posixpath.join(folder, CLAIM + secrets.token_hex(8))
        self.renewed = time.time()  # a clock that also runs while a laptop sleeps
        self.is_lost, self.renewing = False, threading.Lock()

    def _write(self) -> None:
        started = time.time()
        self.store.put(self.claim, CLAIM_CONTENT)
        self.renewed = started

    def _claims(self) -> dict[str, int]:
        files = self.store.files(self.folder, recursive=False)
        return {
            path: at
            for path, at in files.items()
            if CLAIM_PATTERN.fullmatch(posixpath.basename(path))
        }

    def stake(self) -> dict[str, int]:
        """Writes the claim, and removes dead ones. Returns others' live ones, with their times."""
        self._write()
        others = self._claims()
        if (now := others.pop(self.claim, None)) is None:
            raise OSError("the store does not list what was just written")
        for path in [path for path, at in others.items() if now - at > LIFE_S * 1e9]:
            with suppress(FileNotFoundError):
                if self.store.open(path).read() == CLAIM_CONTENT:
                    self.store.delete(path)
            del others[path]
        return others

    def renew(self) -> None:
        """After a silence so long that another process may have taken over, it finds that out."""
        with self.renewing:
            if self.is_lost:
                return
            if self.is_fresh:
                return self._write()
            before = self.renewed
            try:
                self.is_lost = self.claim not in self._claims() or bool(self.stake())
            except OSError:
                self.renewed = before
                raise

    def release(self) -> None:
        retrying(lambda: self.store.delete(self.claim), f"remove {self.store.shown(self.claim)}")

    @property
    def is_fresh(self) -> bool:
        return time.time() - self.renewed < LIFE_S - RENEW_S

    def keep_alive(self, released: threading.Event) -> None:
        while not released.wait(RENEW_S):
            with suppress(OSError, IrslabError):  # the next write finds out what that has cost
                self.renew()


def confirm_leases(path: str) -> None:
    """Raises if this process has lost its hold on a folder above `path`."""
    for lease in [each for each in _held if path.startswith(f"{each.folder}/")]:
        with lease.renewing:
            is_doubtful = not lease.is_fresh
        if is_doubtful:
            lease.renew()
        if lease.is_lost:
            raise IrslabError(f"another irslab command took over {lease.store.shown(lease.folder)}")


@contextmanager
def leased(store: ObjectStore, folder: str, wait_s: float) -> Iterator[None]:
    lease, released = _acquire(store, folder, wait_s), threading.Event()
    heartbeat = threading.Thread(target=lease.keep_alive, args=[released], daemon=True)
    heartbeat.start()
    _held.append(lease)
    try:
        yield
    finally:
        _held.remove(lease)
        released.set()
        heartbeat.join()
        with suppress(IrslabError):  # the claim then dies by itself
            lease.release()


def _acquire(store: ObjectStore, folder: str, wait_s: float) -> Lease:
    """Another's claim is waited out, unless it is seen to be renewed after `wait_s`."""
    give_up, first_seen = time.monotonic() + wait_s, dict[str, int]()
    while others := retrying((lease := Lease(store, folder)).stake, f"write {store.shown(folder)}"):
        lease.release()
        is_renewed = [first_seen.setdefault(path, at) != at for path, at in others.items()]
        if any(is_renewed) and time.monotonic() >= give_up:
            raise TransientError(f"{store.shown(folder)} is in use by another irslab command")
        time.sleep(RENEW_S * random.SystemRandom().uniform(0.2, 0.6))
    return lease
