"""Channels as researchers keep them: conjugated, in several files, and beside other things."""

import io
import struct

import numpy as np
import pytest
import scipy.io

from irslab.cli.main import main
from irslab.config.experiment import load_experiment
from irslab.envs import parallel_env
from irslab.errors import IrslabError, Notice
from irslab.evaluation import evaluate
from irslab.evaluation.task import Task
from irslab.results.channel_files import read_channels

S, N, K, M = 20, 5, 2, 3
THEIRS = {"bs_irs": "G:N,M,S", "irs_user": "conj(hr):N,K,S", "bs_user": "conj(hd):M,K,S"}
IN_FILES = {
    "bs_irs": "G:N,M,S",
    "irs_user": "conj(users.mat/hr):N,K,S",
    "bs_user": "conj(direct link.mat):M,K,S",
}


@pytest.fixture
def workspace():
    rng, shapes = np.random.default_rng(0), {"G": (N, M, S), "hr": (N, K, S), "hd": (M, K, S)}
    return {name: rng.normal(size=(*shape, 2)) @ [1, 1j] for name, shape in shapes.items()}


@pytest.fixture
def file(workspace, tmp_path):
    scipy.io.savemat(tmp_path / "theirs.mat", workspace)
    return tmp_path / "theirs.mat"


@pytest.fixture
def folder(workspace, tmp_path):
    (folder := tmp_path / "spread").mkdir()
    np.save(folder / "G.npy", np.asfortranarray(workspace["G"]))
    scipy.io.savemat(folder / "users.mat", {"hr": workspace["hr"], "positions": np.ones((K, 2))})
    scipy.io.savemat(folder / "direct link.mat", {"x": workspace["hd"], "note": "text"})
    (folder / "unrelated.mat").write_bytes(b"damaged, and never opened")
    return folder


def test_a_decision_is_worth_its_score_in_the_owners_formula(workspace, file, tmp_path):
    scores = evaluate("joint", channels=file, arrays=THEIRS, out=tmp_path / "out").sum_se
    decisions = np.load(tmp_path / "out/decisions.npz")
    for s in range(S):
        G, hr, hd = (workspace[name][..., s] for name in ("G", "hr", "hd"))
        channel = hd.conj().T + hr.conj().T @ np.diag(np.exp(1j * decisions["phases_rad"][s])) @ G
        power = np.abs(channel @ decisions["beamformer"][s]) ** 2
        sinr = power.diagonal() / (1 + power.sum(1) - power.diagonal())
        assert scores[s] == pytest.approx(np.log2(1 + sinr).sum())


def test_several_files_give_what_one_does(file, folder):
    wanted = read_channels(file, THEIRS)
    np.testing.assert_equal(read_channels(folder, IN_FILES), wanted)
    beside = IN_FILES | {"bs_irs": "G.npy:N,M,S", "irs_user": "conj(hr):N,K,S"}
    np.testing.assert_equal(read_channels(folder / "users.mat", beside), wanted)
    for name, array in wanted.items():
        np.save(folder / f"{name}.npy", array)
    np.testing.assert_equal(read_channels(folder), wanted)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("users.mat", r"users\.mat: it holds hr, positions; name one"),
        ("users.mat/h", r"users\.mat: it holds hr, positions"),
        ("absent.npy", r"irs_user \('absent\.npy'\) is missing; it holds G, direct link"),
        ("unrelated", r"unrelated\.mat: is damaged"),
        ("hr':N,K,S", r"write conj\(hr\)"),
    ],
)
def test_a_bad_entry_is_explained(folder, entry, message):
    with pytest.raises(IrslabError, match=message):
        read_channels(folder, IN_FILES | {"irs_user": entry})


def test_one_mapping_serves_every_interface(file, folder, capsys):
    wanted = read_channels(file, THEIRS)
    env = parallel_env(channels=folder, arrays=IN_FILES)
    task = Task.from_experiment(
        load_experiment(channels={"train": str(folder), "arrays": IN_FILES})
    )
    np.testing.assert_equal(env.adapter.channels, wanted)
    np.testing.assert_equal(task.training_channels, {k: v[:16] for k, v in wanted.items()})
    outputs = []
    for place, arrays in ((file, THEIRS), (folder, IN_FILES)):
        main(["check", "--channels", str(place), "--arrays", *map("=".join, arrays.items())])
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] != ""


def matlab_string(name):
    """How MATLAB stores an object: class 17, no dimensions, three names and a matrix of handles."""

    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    handles = [struct.pack("<II", 13, 0), struct.pack("<ii", 1, 1), b"", struct.pack("<I", 7)]
    matrix = element(14, b"".join(map(element, (6, 5, 1, 6), handles, strict=True)))
    names = (element(1, each) for each in (name, b"MCOS", b"string"))
    return element(14, element(6, struct.pack("<II", 17, 0)) + b"".join(names) + matrix)


@pytest.mark.parametrize("compressed", [False, True])
def test_objects_in_a_workspace_are_passed_over(workspace, file, tmp_path, compressed):
    scipy.io.savemat(stream := io.BytesIO(), workspace, do_compression=compressed)
    header, arrays = stream.getvalue()[:128], stream.getvalue()[128:]
    (path := tmp_path / "whole.mat").write_bytes(header + matlab_string(b"label") + arrays)
    np.testing.assert_equal(read_channels(path, THEIRS), read_channels(file, THEIRS))


def test_a_direct_path_that_is_asked_for_must_be_there(file):
    arrays = {key: THEIRS[key] for key in ("bs_irs", "irs_user")}
    with pytest.raises(IrslabError, match="bs_user is missing"):
        evaluate("no-irs", {"preset": "miso", "direct_path": True}, channels=file, arrays=arrays)


@pytest.mark.parametrize(("key", "value"), [("direct_path", False), ("num_users", 8)])
def test_what_a_file_overrules_is_said_by_every_interface(file, key, value):
    scenario = {"preset": "miso", key: value}
    files = {"train": str(file), "arrays": THEIRS}
    for use in (
        lambda: evaluate("no-irs", scenario, channels=file, arrays=THEIRS),
        lambda: parallel_env(scenario, channels=file, arrays=THEIRS),
        lambda: Task.from_experiment(load_experiment(scenario=scenario, channels=files)),
    ):
        with pytest.warns(Notice, match=f"takes the place of the scenario's {key}$"):
            use()
