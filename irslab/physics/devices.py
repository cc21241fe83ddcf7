"""The torch device that the work runs on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from irslab.errors import IrslabError


def check_device(device: str) -> None:
    """Raise unless this machine has the device, and it can hold double complex numbers."""
    try:
        torch.zeros(1, dtype=torch.complex128, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise IrslabError(f"device: cannot use {device!r}: {str(error).splitlines()[0]}") from None


@contextmanager
def wrap_gpu_memory_errors(hint: str) -> Iterator[None]:
    """Convert an out-of-memory error to an `IrslabError` with `hint`.

    A GPU may be shared, so no check beforehand can tell whether work will fit on it.
    """
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise IrslabError(f"the GPU is out of memory; {hint}") from error
