"""The library logs, and only the command line displays the records."""

import io
import logging
import sys

import pytest

from irslab.cli import console
from irslab.cli.console import attach_console_handler
from irslab.cli.main import main
from irslab.config import load_scenario
from irslab.evaluation import evaluate
from irslab.logs import suppress_library_logs
from irslab.progress import log_progress

logger = logging.getLogger("irslab.example")


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def get_visible_lines(self):
        """Return the screen's lines, in which a carriage return overwrites from column 0."""
        lines = []
        for raw_line in self.getvalue().split("\n"):
            line = ""
            for segment in raw_line.split("\r"):
                line = segment + line[len(segment) :]
            lines.append(line.rstrip())
        return lines


@pytest.fixture
def two_draw_chunks(monkeypatch):
    monkeypatch.setattr("irslab.solvers.starts.WORKING_BYTES", 2 * load_scenario().draw_bytes)


def test_library_logs_progress_and_prints_nothing(two_draw_chunks, tmp_path, caplog, capsys):
    with caplog.at_level(logging.INFO, "irslab"):
        evaluate("no-irs", draws=5, out=tmp_path)
    first_record, *progress_records = caplog.records
    assert first_record.getMessage() == f"Scoring no-irs; results go to {tmp_path}"
    assert [record.progress_fraction for record in progress_records] == [0.4, 0.8]
    assert tuple(capsys.readouterr()) == ("", "")


def test_cli_prints_each_record_once_and_restores_the_logger(
    two_draw_chunks, tmp_path, caplog, capsys
):
    main(["evaluate", "--method", "no-irs", "--draws", "3", "--out", str(tmp_path)])
    stdout, stderr = capsys.readouterr()
    assert stdout.startswith(f"Scoring no-irs; results go to {tmp_path}\n2 of 3 draws, mean ")
    assert "\r" not in stdout and not stderr
    package_logger = logging.getLogger("irslab")
    assert (package_logger.level, package_logger.propagate) == (logging.NOTSET, True)
    assert not any(isinstance(item, console.ConsoleHandler) for item in package_logger.handlers)


def test_only_progress_lines_are_rate_limited_without_a_terminal(monkeypatch, capsys):
    with attach_console_handler():
        log_progress(logger, 0.1, "first")
        log_progress(logger, 0.2, "dropped")
        logger.info("5% is part of a name")
        logger.error("Failed: %s", "a\x1b[2Jb")
        monkeypatch.setattr(console, "PROGRESS_INTERVAL_S", 0)
        log_progress(logger, 0.3, "30% done")
    assert capsys.readouterr().out == "first\n5% is part of a name\nFailed: a [2Jb\n30% done\n"


def test_root_handler_does_not_repeat_lines(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(sys.stderr)])
    with attach_console_handler():
        logger.info("once")
    assert tuple(capsys.readouterr()) == ("once\n", "")


def test_terminal_shows_one_bar_that_messages_and_errors_erase(monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    with pytest.raises(KeyboardInterrupt), attach_console_handler():
        log_progress(logger, 0.2, "a long first status")
        log_progress(logger, 0.5, "{a}\x1b[2J\nb")
        assert terminal.get_visible_lines() == ["|#####     | {a} [2J b"]
        logger.info("message")
        log_progress(logger, 1.2, "over budget")
        assert terminal.get_visible_lines() == ["message", "|##########| over budget"]
        raise KeyboardInterrupt
    assert terminal.get_visible_lines() == ["message", ""]


def test_library_log_suppression_keeps_irslab_records(caplog):
    with caplog.at_level(logging.INFO):
        with suppress_library_logs(logging.ERROR):
            library_logger = logging.getLogger("irslab_plugin.worker")
            library_logger.setLevel(logging.INFO)
            library_logger.error("suppressed")
            library_logger.critical("above the level")
            logger.info("kept")
        library_logger.info("after the block")
    assert caplog.messages == ["above the level", "kept", "after the block"]
