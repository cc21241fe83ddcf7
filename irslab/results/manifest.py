"""`run.json`: what a folder holds, with the settings and versions that made it."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

from irslab.config.algorithms import ALGORITHMS
from irslab.config.base import flatten
from irslab.errors import IrslabError
from irslab.migrations.manifest import migrate_manifest
from irslab.results.hop_model import expand_hop_model
from irslab.storage.directory import Directory

FORMAT_VERSION = 3

MANIFEST = "run.json"
CURVE = "curve.parquet"
DRAWS = "draws.parquet"
DECISIONS = "decisions.npz"
LAYOUT = "layout.parquet"
EPISODE = "episode.parquet"
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.pt"
EVENTS = "events.out.tfevents.irslab"
# DRAWS marks the end.
RUN_FILES = (MANIFEST, CURVE, POLICY, CHECKPOINT, DECISIONS, LAYOUT, EPISODE, EVENTS, DRAWS)
# An evaluation writes MANIFEST first, so these are removed in reverse order.
EVALUATION_FILES = (MANIFEST, CURVE, DECISIONS, LAYOUT, EPISODE)
TRIALS = "trials.parquet"
BEST = "best.yaml"
KNOWS_MORE = "knows the current channels"  # the protocol of a method that is no fair rival
THIS_SCENARIO = "this scenario"  # what most policies were trained on

# Settings that a later command may change without changing what is already stored.
EXTENSIBLE = frozenset({"budget", "resources", "figures", "labels", "sweep", "search.trials"})


@cache
def _versions() -> dict[str, str]:
    libraries = ("irslab", "torch", "ray", "numpy", "scipy", "gymnasium", "pettingzoo", "pyarrow")
    return {"python": platform.python_version()} | {name: version(name) for name in libraries}


@dataclass(frozen=True)
class Manifest:
    """`point` holds the dotted settings that a sweep or a search chose for this run.

    `content` holds what the settings cannot tell: under `code`, a hash of each plug-in's source;
    under `constant`, a learner's best constant action; under `presets`, the sections' presets.
    `outdated` and `outdated_validation` mark test and validation scores that cannot be compared
    with new ones. `unused` is not stored: it names settings that have no effect on this run, so
    that they need not match a folder's.
    """

    kind: Literal["training", "evaluation", "study"]
    settings: dict[str, Any]
    point: dict[str, Any] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=_versions)
    format_version: int = FORMAT_VERSION
    unused: frozenset[str] = frozenset()

    def write(self, folder: Directory) -> None:
        stored = {key: value for key, value in asdict(self).items() if key != "unused"}
        folder.write(MANIFEST, json.dumps(stored, indent=2).encode())

    def edited_plugins(self, stored: Manifest) -> list[str]:
        """The plug-ins whose source is no longer what the `stored` run ran."""
        before, now = (each.content.get("code", {}) for each in (stored, self))
        return [path for path in now if before.get(path, now[path]) != now[path]]


def check_version(found: object, where: str) -> None:
    if str(found) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise IrslabError(
            f"{where} has format version {found}; this irslab reads versions 1 to {FORMAT_VERSION}"
        )


def find_runs(folder: Directory) -> list[tuple[Directory, Manifest]]:
    """The runs and studies in or below `folder`. Other tools write a `run.json` too."""
    texts = ((place, place.read(MANIFEST)) for place in folder.find(MANIFEST))
    return [
        (place, _normalize_spelling(_parsed(text, place.file(MANIFEST))))
        for place, text in texts
        if (b'"format_version"' in text and b'"irslab"' in text)
        or any(map(place.has, (DRAWS, CURVE)))
    ]


def _normalize_spelling(manifest: Manifest) -> Manifest:
    """Runs that a study varies the propagation of must differ in the swept settings alone."""
    varies_propagation = any(key.startswith("scenario.propagation") for key in manifest.point)
    if manifest.kind == "study" or varies_propagation:
        return manifest
    return replace(manifest, settings=expand_hop_model(manifest.settings))


def read_manifest(folder: Directory) -> Manifest:
    if not folder.has(MANIFEST):
        raise IrslabError(f"{folder} holds no run: {MANIFEST} is missing")
    return _parsed(folder.read(MANIFEST), folder.file(MANIFEST))


def _parsed(text: bytes, where: str) -> Manifest:
    try:
        stored = json.loads(text.decode())
        check_version(stored["format_version"], where)
        return Manifest(**migrate_manifest(stored))
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
        raise IrslabError(f"{where} is damaged, or is not irslab's: {error!r}") from None


def check_free(folder: Directory, wanted: Manifest) -> None:
    """Refuses a folder that holds results of other settings."""
    advice = "choose another output folder"
    stored = read_manifest(folder) if folder.has(MANIFEST) else None
    if stored is None or (stored.kind == "evaluation" and not folder.has(DRAWS)):
        names = folder.files().keys() - (EVALUATION_FILES if stored else ())
        for name in filter(names.__contains__, (*RUN_FILES, TRIALS)):
            raise IrslabError(f"{folder} already holds a {name} of unknown origin; {advice}")
        return
    if stored.point and not wanted.point:
        raise IrslabError(f"{folder} holds a run of a search or a sweep; {advice}")
    old, new = (_compared(each) for each in (stored, wanted))
    # A search ranks its trials against each other, so they must all have the same budget.
    free = EXTENSIBLE - {"budget"} if wanted.settings.get("search") else EXTENSIBLE
    free |= wanted.unused | ({"name"} if wanted.kind == "study" else set())
    if _anneals_with_budget(old) and _anneals_with_budget(new):
        free |= {"learner.anneal_steps"}
    for key in new | old:
        if old.get(key) != new.get(key) and not any(f"{key}.".startswith(f"{f}.") for f in free):
            raise IrslabError(
                f"{folder} holds other settings ({key} is {old.get(key)!r} there, "
                f"{new.get(key)!r} here); {advice}"
            )


def check_same_code(folder: Directory, wanted: Manifest) -> None:
    """Refuses a folder whose run, which would be continued, ran other plug-in code."""
    for path in wanted.edited_plugins(read_manifest(folder)) if folder.has(MANIFEST) else ():
        raise IrslabError(
            f"{folder} was made with other code: {path} has been edited since; "
            "choose another output folder"
        )


def _compared(manifest: Manifest) -> dict[str, Any]:
    """The dotted settings, with the default budget written out."""
    flat = flatten({"kind": manifest.kind, **expand_hop_model(manifest.settings)})
    if "budget.steps" in flat and not (flat["budget.steps"] or flat.get("budget.minutes")):
        flat["budget.steps"] = flat.get("learner.anneal_steps")
    return flat


def _anneals_with_budget(settings: dict[str, Any]) -> bool:
    if (learner := ALGORITHMS.get(settings.get("learner.algorithm", ""))) is None:
        return False
    variants = learner.tuned_defaults, learner.protected_defaults, *learner.presets.values()
    others = (variant.get("anneal_steps") for variant in variants)
    usual = learner.model_fields["anneal_steps"].default, *others
    return settings.get("learner.anneal_steps") in (settings.get("budget.steps"), *usual)


@contextmanager
def hold(folder: Directory, manifest: Manifest, wait_s: float = 0) -> Iterator[None]:
    """Holds `folder` for work with these settings. One that cannot be had is left untouched."""
    check_free(folder, manifest)
    with folder.locked((*RUN_FILES, TRIALS, BEST), wait_s):
        check_free(folder, manifest)  # another command may have finished in between
        _discard_unfinished_evaluation(folder)
        try:
            yield
        except BaseException:
            with suppress(IrslabError, OSError):  # the next command to hold it tries again
                _discard_unfinished_evaluation(folder)
            raise


def _discard_unfinished_evaluation(directory: Directory) -> None:
    """An evaluation cannot resume, so without its `DRAWS` it has no claim on the directory."""
    names = directory.files()
    if MANIFEST in names and DRAWS not in names and read_manifest(directory).kind == "evaluation":
        for name in filter(names.__contains__, reversed(EVALUATION_FILES)):
            directory.remove(name)
