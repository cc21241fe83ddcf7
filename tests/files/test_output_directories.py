"""Output directories on disk: durability, kills, and files that irslab does not own."""

import itertools
import multiprocessing
import os
import signal
from pathlib import Path

import pytest

from irslab.analysis.report import write_report
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.results.ownership import claim_report_directory
from irslab.storage.directory import Directory
from tests.launch.rig import contents

SCENARIO = {"num_cus": 2, "num_pairs": 2, "num_elements": 4}


def test_file_is_synced_before_its_rename_and_its_directories_after(tmp_path, monkeypatch):
    events, replace = [], Path.replace

    def record_sync(descriptor):
        status = os.fstat(descriptor)
        events.append((status.st_ino, status.st_size))

    def record_rename(path, target):
        events.append(("rename", None))
        return replace(path, target)

    monkeypatch.setattr(os, "fsync", record_sync)
    monkeypatch.setattr(Path, "replace", record_rename)
    Directory(tmp_path / "a/b").write("file", b"content")
    root, a, b, file = ((tmp_path / name).stat().st_ino for name in ("", "a", "a/b", "a/b/file"))
    assert [event for event, _ in events] == [a, root, file, "rename", b]
    assert (file, len(b"content")) in events

    events.clear()
    Directory(tmp_path / "a/b").move("file", Directory(tmp_path / "a"))
    assert [event for event, _ in events] == ["rename", a, b]


def evaluate_until_sync(sync_index, output_directory):
    """Every change to a directory is preceded or followed by a sync."""
    counter = itertools.count()
    os.fsync = lambda _: next(counter) == sync_index and os.kill(os.getpid(), signal.SIGKILL)
    evaluate("random", SCENARIO, draws=2, out=output_directory)


def test_killed_evaluation_leaves_its_directory_free_or_complete(tmp_path):
    evaluate("no-irs", SCENARIO, draws=2, out=tmp_path / "expected")
    expected_names, partial_states = contents(tmp_path / "expected").keys(), set()
    context = multiprocessing.get_context("forkserver")  # this process may have Ray's threads
    context.set_forkserver_preload([__name__])
    for sync_index in itertools.count():
        directory = tmp_path / str(sync_index)
        process = context.Process(target=evaluate_until_sync, args=(sync_index, directory))
        process.start()
        process.join()
        if (directory / "draws.parquet").exists():
            break
        assert process.exitcode == -signal.SIGKILL
        partial_states.add(frozenset(contents(directory)))
        assert set(evaluate("no-irs", SCENARIO, draws=2, out=directory).method) == {"no-irs"}
        assert contents(directory).keys() == expected_names
    assert contents(directory).keys() == expected_names
    assert sum("run.json" in names for names in partial_states) >= 4


def test_evaluation_that_fails_after_its_last_draw_stores_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("irslab.evaluation.draw_set.DrawSet.measure_decision_ms", interrupt)
    with pytest.raises(KeyboardInterrupt):
        evaluate("random", SCENARIO, draws=2, out=tmp_path)
    assert not contents(tmp_path)


def test_unfinished_evaluation_does_not_expose_a_users_files(tmp_path):
    evaluate("random", SCENARIO, draws=2, out=tmp_path)
    (tmp_path / "draws.parquet").rename(tmp_path / "policy.safetensors")
    before = contents(tmp_path)
    with pytest.raises(IrslabError, match=r"policy\.safetensors of unknown origin"):
        evaluate("no-irs", SCENARIO, draws=2, out=tmp_path)
    assert contents(tmp_path) == before


def test_evaluation_keeps_a_users_lock_files(tmp_path):
    paths = [tmp_path / name for name in (".lock", ".lock-notes.txt", ".notes.part")]
    for path in paths:
        path.write_text("user data")
    evaluate("no-irs", SCENARIO, draws=2, out=tmp_path)
    assert {path.read_text() for path in paths} == {"user data"}


def test_report_directory_protects_the_files_that_it_did_not_write(tmp_path):
    (tmp_path / "report.html").write_text("user data")
    for content in (b"first", b"second"):
        directory = Directory(claim_report_directory(tmp_path))
        directory.write("summary.csv", content)
        with pytest.raises(IrslabError, match=r"report\.html exists and was not written by irslab"):
            directory.write("report.html", content)
    assert (tmp_path / "report.html").read_text() == "user data"
    assert (tmp_path / "summary.csv").read_text() == "second"

    (tmp_path / "report.html").unlink()
    for content in (b"first", b"second"):
        claim_report_directory(tmp_path).write("report.html", content)
    assert (tmp_path / "report.html").read_text() == "second"


def test_report_does_not_overwrite_a_users_page(data, tmp_path):
    (tmp_path / "report.html").write_text("user data")
    with pytest.raises(IrslabError, match="was not written by irslab"):
        write_report(data / "format-2/miso", tmp_path)
    assert (tmp_path / "report.html").read_text() == "user data"


def test_report_directory_of_a_released_version_is_rewritten(tmp_path):
    (tmp_path / "report.html").write_text("<head><title>irslab report</title></head>")
    claim_report_directory(tmp_path).write("report.html", b"new")
    assert (tmp_path / "report.html").read_text() == "new"
