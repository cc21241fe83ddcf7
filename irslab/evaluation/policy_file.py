"""`policy.safetensors`: a policy's weights, its settings and the record of its training."""

import hashlib
import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from irslab.config.algorithms import select_policy_settings
from irslab.config.base import flatten
from irslab.config.experiment import Experiment
from irslab.config.plugins import import_paths, is_imported, require_trust, restrict_imports
from irslab.errors import IrslabError, reject_secrets
from irslab.migrations.policy import migrate_policy_header
from irslab.results.manifest import FORMAT_VERSION, MANIFEST, POLICY, check_version, read_manifest
from irslab.results.training_facts import training_facts
from irslab.storage.directory import Directory, Location, file_at
from irslab.uris import split

EXPORTED_SETTINGS = {"name", "scenario", "env", "learner", "seed", "test_seed", "validation_draws"}
FINGERPRINTS_KEY = "irslab.seen"  # the tensor that holds `TrainingRecord.fingerprints`


@dataclass(frozen=True)
class TrainingRecord:
    """Metadata of a policy's training. A migrated policy may lack any field.

    Attributes:
        facts: The run's `training_facts`.
        best_step: The training step of the stored weights.
        constant: The entries of the best constant action.
        fingerprints: Those of the training and validation draws that a test could repeat. They
            are stored as a tensor; the other fields are header keys under their names.
    """

    facts: dict[str, Any] | None = None
    best_step: int | None = None
    constant: tuple[float, ...] | None = None
    fingerprints: np.ndarray | None = None


def serialize_policy(
    settings: dict[str, Any], weights: Mapping[str, Tensor], record: TrainingRecord
) -> bytes:
    """Return a `.safetensors` file, with `settings`, `record` and a checksum in its header."""
    tensors = {name: value.cpu().contiguous() for name, value in weights.items()}
    if record.fingerprints is not None:
        tensors[FINGERPRINTS_KEY] = torch.tensor(record.fingerprints)
    header = {
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "record": {key: value for key, value in vars(record).items() if key != "fingerprints"},
        "checksum": _compute_checksum(tensors),
    }
    return safetensors.torch.save(tensors, {"irslab": json.dumps(header)})


def read_policy(
    location: Location, trust: Collection[str] = ()
) -> tuple[Experiment, dict[str, Tensor], TrainingRecord, str]:
    """Read, validate and migrate a policy file. The arguments are those of `load_policy`.

    Returns:
        The experiment, the weights, the training record and the SHA-256 of the file.
    """
    reject_secrets(location, "policy")
    if isinstance(location, Directory) or not split(location)[1].endswith(".safetensors"):
        directory, name = Directory(location), POLICY
    else:
        directory, name = file_at(location)
    if not directory.has(name):
        raise IrslabError(f"{directory} contains no trained policy: {name} is missing")
    content, file_path = directory.read(name), directory.file(name)
    try:
        tensors = safetensors.torch.load(content)
        header_size = int.from_bytes(content[:8], "little")
        file_header: dict[str, Any] = json.loads(content[8 : 8 + header_size])
        header = json.loads(file_header["__metadata__"]["irslab"])
        check_version(header["format_version"], file_path)
        header = migrate_policy_header(header, lambda: _read_run_facts(directory, name))
        settings = {
            key: value for key, value in header["settings"].items() if key in EXPORTED_SETTINGS
        }
    except IrslabError:
        raise
    except (SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise IrslabError(f"{file_path} is not an irslab policy: {error}") from None
    for key, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise IrslabError(f"{file_path}: the weights {key} contain NaN or infinity")
    if "checksum" in header and header["checksum"] != _compute_checksum(tensors):
        raise IrslabError(f"{file_path} is damaged: its checksum does not match")
    # A system that the caller has imported already needs no trust.
    systems = filter(is_imported, import_paths(flatten(settings).get("scenario.system")))
    try:
        with restrict_imports([*trust, *systems]):
            experiment = Experiment.parse(settings)
    except IrslabError as error:
        raise IrslabError(f"{file_path}: {error}") from None
    require_trust(list_inference_plugins(experiment.dump()), trust, file_path)
    fingerprints = tensors.pop(FINGERPRINTS_KEY).numpy() if FINGERPRINTS_KEY in tensors else None
    record = TrainingRecord(**header.get("record", {}), fingerprints=fingerprints)
    return experiment, tensors, record, hashlib.sha256(content).hexdigest()


def list_inference_plugins(settings: Mapping[str, Any]) -> list[str]:
    """Return the import paths that a policy loads to act, given its experiment's `dump()`."""
    learner = select_policy_settings(settings["learner"])
    learner.pop("network_options", None)  # passed to the network unchanged
    return import_paths([settings["env"]["observation"], learner])


def _read_run_facts(directory: Directory, name: str) -> dict[str, Any] | None:
    """Return the training facts of the run that the file `name` belongs to, if there is one."""
    if name != POLICY or not directory.has(MANIFEST):
        return None
    manifest = read_manifest(directory)
    return None if manifest.kind == "evaluation" else training_facts(manifest.settings, {})


def _compute_checksum(tensors: Mapping[str, Tensor]) -> int:
    return zlib.crc32(safetensors.torch.save(dict(sorted(tensors.items()))))
