"""Tiny experiments, real processes, and what to compare once they have run."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import psutil

from irslab.config.experiment import experiment_data, load_experiment, overlay
from irslab.config.files import yaml_bytes

REPOSITORY = Path(__file__).parents[2]
SCRIPTS = Path(sys.executable).parent
PATIENCE_S = 300
TIMING_COLUMNS = ["seconds", "decision_ms"]

STEPS = 1024
TINY = {
    "name": "tiny",
    "scenario": {"preset": "d2d", "num_cus": 3, "num_pairs": 3, "num_elements": 8},
    "env": {"irs_action": "beams", "slots": 8, "reward": "plugins:reward"},
    "learner": {
        "algorithm": "ddpg",
        "hidden": [8],
        "num_envs": 8,
        "rollout_slots": 8,
        "steps_per_iteration": 128,
        "warmup_steps": 64,
        "batch_size": 16,
        "buffer_size": 400,
        "updates_per_step": 1 / 32,
        "anneal_steps": STEPS,
    },
    "validation_draws": 8,
    "test_draws": 8,
    "resources": {"checkpoint_seconds": 0},
}


def tiny_data(**changes):
    return experiment_data(overlay(TINY, changes))


def tiny(**changes):
    return load_experiment(tiny_data(**changes))


def wait_for(condition, what, unless=lambda: False):
    give_up = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert not unless(), f"the work ended before {what}"
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def in_background(function, *args):
    future = Future()

    def call():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=call, daemon=True).start()
    return future


class Command:
    """A command in a process group of its own, as a terminal would start it."""

    def __init__(self, words, folder, variables, log):
        self.log, self.family = log, set()
        with log.open("w") as stream:
            self.process = subprocess.Popen(
                list(map(str, words)),
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text()

    def has_ended(self):
        return self.process.poll() is not None

    def wait(self, status=0):
        assert self.process.wait(PATIENCE_S) == status, self.output
        return self.output

    def note_family(self):
        with suppress(psutil.NoSuchProcess):
            self.family |= set(psutil.Process(self.process.pid).children(recursive=True))

    def survivors(self):
        return [process for process in self.family if _is_alive(process)]

    def end(self):
        if not self.has_ended():
            self.note_family()
            self.process.kill()
        for process in self.survivors():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Project:
    """A user's folder with plug-ins, an empty home, and a shell that has no Ray variables."""

    def __init__(self, root):
        self.root, self.folder, self.home = root, root / "project", root / "home"
        self.home.mkdir()
        shutil.copytree(REPOSITORY / "launch", self.folder / "launch")
        shutil.copy(Path(__file__).with_name("plugins.py"), self.folder)
        self.variables = {k: value for k, value in os.environ.items() if not k.startswith("RAY_")}
        self.variables |= {
            "HOME": str(self.home),
            "RAY_TMPDIR": str(root),
            "TMPDIR": str(root),
            "PATH": os.pathsep.join([str(SCRIPTS), *os.get_exec_path()]),
        }
        self.commands = []

    def write(self, name, data):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(yaml_bytes(data))
        return name

    def start(self, *words):
        log = self.root / f"command-{len(self.commands)}.log"
        self.commands.append(Command(words, self.folder, self.variables, log))
        return self.commands[-1]

    def set_trap(self, out, after="checkpoint.pt", calls=20, node=None, in_write=False):
        """It springs at the `calls`-th reward since a file like `after` appeared in `out`."""
        self.release()
        trap = {"in": str(out), "after": after, "calls": calls, "node": node, "in_write": in_write}
        (self.folder / "next-trap").write_text(json.dumps(trap))
        (self.folder / "next-trap").rename(self.folder / "trap.json")

    def caught(self, has_ended):
        """The process in the trap, which must be one of ours."""
        wait_for((self.folder / "caught").exists, "the trap sprang", unless=has_ended)
        process = psutil.Process(int((self.folder / "caught").read_text()))
        assert psutil.Process() in process.parents()
        return process

    def release(self):
        for name in ("trap.json", "caught"):
            (self.folder / name).unlink(missing_ok=True)

    def close(self):
        self.release()
        for command in self.commands:
            command.end()


def contents(folder):
    """Every file but the lock, which is empty."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def table(path):
    return pd.read_parquet(path).drop(columns=TIMING_COLUMNS, errors="ignore")


def assert_same_results(found, wanted, apart_from=()):
    """The same files and no others; tables, decisions and policies bit for bit, but for timings."""
    files, wanted_files = contents(found), contents(wanted)
    assert set(files) - set(apart_from) == set(wanted_files) - set(apart_from)
    assert any(name.endswith("curve.parquet") for name in files)
    for name in set(files) - set(apart_from):
        if name.endswith(".parquet"):
            pd.testing.assert_frame_equal(
                table(found / name), table(wanted / name), check_exact=True, obj=name
            )
        elif name.endswith(".npz"):
            np.testing.assert_equal(dict(np.load(found / name)), dict(np.load(wanted / name)))
        elif name.endswith(".safetensors"):
            assert files[name] == wanted_files[name], name
