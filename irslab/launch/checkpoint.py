"""A run's progress, and the file from which it resumes. Loading one runs no code."""

import io
import math
import zipfile
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from irslab.errors import IrslabError
from irslab.migrations.checkpoint import migrate_checkpoint
from irslab.results.manifest import CHECKPOINT, FORMAT_VERSION, check_version
from irslab.storage.directory import Directory


@dataclass
class Progress:
    """The learning curve so far, and the weights that were best on the validation draws.

    `selection_score` is what new weights must beat: the best weights' validation score, or with a
    mix, their mean over its scenarios. It is None until they are scored by the current rules.
    """

    curve: list[dict[str, Any]] = field(default_factory=list)
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    best_step: int = 0
    selection_score: float | None = None


def save_checkpoint(folder: Directory, progress: Progress, algorithm: dict[str, Any]) -> None:
    state = {"format_version": FORMAT_VERSION, "progress": vars(progress), "algorithm": algorithm}
    with folder.writing(CHECKPOINT) as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # torch wraps the stream's own error
            raise OSError(error.__context__ or error) from error


def load_checkpoint(folder: Directory) -> tuple[Progress, dict[str, Any]]:
    content = io.BytesIO(folder.read(CHECKPOINT))  # a fault of the store is no damage
    try:
        if zipfile.ZipFile(content).testzip():
            raise zipfile.BadZipFile
        content.seek(0)
        state = torch.load(content, map_location="cpu", weights_only=True)
        check_version(state["format_version"], folder.file(CHECKPOINT))
        state = migrate_checkpoint(state)
        return Progress(**state["progress"]), state["algorithm"]
    except IrslabError:
        raise
    except Exception:  # the two readers meet a damaged file with errors of almost any class
        raise IrslabError(
            f"{folder.file(CHECKPOINT)} is damaged; remove it to train from the start"
        ) from None
