"""Every command against an S3 server, with rights under one prefix, and with faults."""

import http.server
import signal
import threading
import time
from collections import Counter

import numpy as np
import pytest

from irslab.cli.main import main
from irslab.config.files import yaml_bytes
from irslab.errors import IrslabError, TransientError
from irslab.evaluation import evaluate
from irslab.launch.study import tune
from irslab.storage import faults, lease, objects
from irslab.storage.directory import Directory
from tests.launch import s3
from tests.launch.logs import forward_logs
from tests.launch.rig import (
    STEPS,
    assert_same_results,
    contents,
    in_background,
    table,
    tiny_data,
    wait_for,
)

TELLTALE = "s3cr3t"


@pytest.fixture(scope="module", autouse=True)
def offline(project):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3.VARIABLES.items():
            patch.setenv(name, value)
        project.variables |= s3.VARIABLES
        yield


@pytest.fixture(scope="module")
def running(offline):
    with s3.running() as server:
        yield server


@pytest.fixture
def server(running):
    running.reset()
    yield running
    assert {method for method, _ in running.refused} <= (
        {"DELETE"} if not running.may_delete else set()
    )


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_S", 0.3)
    monkeypatch.setattr(lease, "LIFE_S", 3)


def assert_no_secret(folder, *outputs):
    assert [
        name for name, content in contents(folder).items() if TELLTALE.encode() in content
    ] == []
    assert TELLTALE not in "".join(outputs)


def test_a_file_is_one_upload_and_one_read(server):
    folder, content = Directory(server.uri("one/deep")), np.random.default_rng(0).bytes(2**21)
    folder.write("a.gz", content)
    assert [method for method, _ in server.requests] == ["PUT"]
    assert folder.read("a.gz") == content
    assert [method for method, _ in server.requests] == ["PUT", "HEAD", "GET"]


@pytest.mark.parametrize(
    "overwrites", [[b"longer content"], [b"x"], [b"longer content", b"y", b"12345"]]
)
def test_object_overwritten_between_head_and_get_is_read_again(server, overwrites):
    directory = Directory(server.uri("race"))
    directory.write("a", b"first")
    server.overwrites = list(overwrites)
    assert directory.read("a") == overwrites[-1]


def test_multipart_object_is_downloaded_once(server):
    directory, content = Directory(server.uri("large")), bytes(11 * 2**20)
    directory.write("a", content)
    server.requests.clear()
    assert directory.read("a") == content
    assert [method for method, _ in server.requests] == ["HEAD", "GET", "HEAD"]


def test_gcs_outage_ends_within_the_retry_limit(monkeypatch):
    class UnavailableHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(503)

    requests = []
    monkeypatch.setattr(faults, "RETRY_WAITS_S", ())
    with http.server.HTTPServer(("127.0.0.1", 0), UnavailableHandler) as store:
        threading.Thread(target=store.serve_forever, daemon=True).start()
        uri = f"gs://anonymous@bucket/x?scheme=http&endpoint_override=127.0.0.1:{store.server_port}"
        with pytest.raises(TransientError, match="just now"):
            timeout_s = 4 * int(objects.GCS_OPTIONS["retry_limit_seconds"])
            in_background(Directory(uri).read, "a").result(timeout_s)
        store.shutdown()
    assert requests


def test_lease_removes_expired_claims_and_no_other_file(server, short_leases):
    directory = Directory(server.uri("notes"))
    user_files = dict.fromkeys([".lock-notes.txt", ".lock-" + 16 * "a", ".lock"], b"user data")
    directory.write_all(user_files | {".lock-" + 16 * "b": lease.CLAIM_CONTENT})
    evaluate("no-irs", draws=2, out=directory)
    names = [name for name in directory.files() if name.startswith(".")]
    assert {name: directory.read(name) for name in names} == user_files


def test_a_failed_writer_leaves_the_old_file(server):
    folder = Directory(server.uri("whole"))
    folder.write("a", b"old")
    with pytest.raises(KeyboardInterrupt), folder.writing("a") as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert folder.read("a") == b"old"


def test_an_outage_and_a_refusal_are_told_apart(server, monkeypatch):
    monkeypatch.setattr(faults, "RETRY_WAITS_S", (0,))
    server.is_failing = lambda number: True
    with pytest.raises(TransientError, match=r"cannot write s3://bucket/team/me/x/a.* just now"):
        Directory(server.uri("x")).write("a", b"1")
    with pytest.raises(IrslabError, match="ACCESS_DENIED") as refusal:
        Directory(server.uri("x")).parent.parent.write("a", b"1")
    assert (
        not isinstance(refusal.value, TransientError)
        and server.refused.pop()
        and not server.refused
    )


def test_a_second_command_is_refused(server, short_leases):
    with Directory(server.uri("shared")).locked(()), pytest.raises(TransientError, match="in use"):
        evaluate("no-irs", draws=2, out=server.uri("shared"))
    assert Directory(server.uri("shared")).files() == {}
    evaluate("no-irs", draws=2, out=server.uri("shared"))
    with pytest.raises(IrslabError, match="other settings"):
        evaluate("random", draws=2, out=server.uri("shared"))


def test_process_that_lost_its_lease_changes_nothing(server, short_leases, monkeypatch):
    folder = Directory(server.uri("asleep"))
    with monkeypatch.context() as asleep:
        asleep.setattr(lease.Lease, "keep_alive", lambda *_: None)
        with folder.locked(()):
            time.sleep(lease.LIFE_S)
            folder.write("a", b"nobody came, so this is safe")
            with folder.locked(()):
                pass
            for change in (
                lambda: folder.write("b", b"stale"),
                lambda: folder.remove("a"),
                lambda: folder.move("a", folder / "below"),
            ):
                with pytest.raises(IrslabError, match="took over"):
                    change()
    assert list(folder.files(recursive=True)) == ["a"]


def test_study_that_lost_its_lease_starts_no_more_runs(server, embedded):
    def lose_lease(line):
        if line.endswith("finished"):
            lease._held[0].is_lost = True

    data = tiny_data(sweep={"methods": ["no-irs", "random"]}, resources={"concurrent_trials": 1})
    with pytest.raises(IrslabError, match="took over"), forward_logs(lose_lease):
        tune(data, server.uri("lost"))
    assert len(Directory(server.uri("lost")).find("draws.parquet")) == 1


def test_every_command_takes_uris_and_needs_no_right_to_delete(
    server, embedded, unbroken, tmp_path, capsys
):
    server.may_delete = False
    data = tiny_data(scenario=None, resources={"storage": server.uri("all")}) | {
        "scenario": "s.yaml"
    }
    inputs = Directory(server.uri("inputs"))
    inputs.write_all({"e.yaml": yaml_bytes(data), "s.yaml": yaml_bytes(tiny_data()["scenario"])})
    channels, policy = server.uri("all/c.mat"), server.uri("all/run/policy.safetensors")
    for steps in (256, STEPS):
        main(["train", server.uri("inputs/e.yaml"), "--out", "run", "--steps", str(steps)])
    main(["export", channels, "--scenario", server.uri("inputs/s.yaml"), "--draws", "8"])
    main(["evaluate", "--method", policy, "--channels", channels, "--out", server.uri("all/again")])
    server.requests.clear()
    main(["report", server.uri("all")])
    transfers = Counter(each for each in server.requests if each[0] in ("GET", "PUT"))
    assert max(transfers.values()) == 1

    local = server.download("all", tmp_path)
    assert_same_results(local / "run", unbroken())
    scores = (table(local / name / "draws.parquet").served_se for name in ("run", "again"))
    np.testing.assert_allclose(*scores, rtol=1e-4)
    assert "tiny" in (local / "report/report.html").read_text()
    assert_no_secret(local, *capsys.readouterr())
    with pytest.raises(SystemExit, match="already exists") as ending:
        main(["export", channels])
    assert TELLTALE not in str(ending.value)


def test_a_sweep_with_bursts_of_503s_and_a_killed_driver_equals_an_unbroken_one(
    server, project, embedded, tmp_path
):
    sweep = {"seeds": [0, 1], "methods": ["ddpg", "no-irs"]}
    data = tiny_data(sweep=sweep, budget={"steps": 512}, resources={"concurrent_trials": 1})
    tune(data, tmp_path / "wanted")

    server.is_failing = lambda number: number % 100 > 91
    words = "irslab", "tune", project.write("sweep.yaml", data), "--out", server.uri("sweep")
    driver = project.start(*words)
    wait_for(
        lambda: sum(m == "PUT" and k.endswith("checkpoint.pt") for m, k in server.requests) > 1,
        "a checkpoint was stored",
        unless=driver.has_ended,
    )
    driver.note_family()
    driver.process.kill()
    driver.wait(-signal.SIGKILL)
    wait_for(lambda: not driver.survivors(), "Ray's processes ended")
    (scratch,) = (path.parent for path in project.root.glob("irslab-*/JobTrainable*"))
    assert_no_secret(scratch, driver.output)
    assert TELLTALE.encode().hex().encode() not in b"".join(contents(scratch).values())

    lines = []
    with forward_logs(lines.append):
        tune(data, server.uri("sweep"))
    assert server.faults > 20 and not any("Lost" in line for line in lines)
    local = server.download("sweep", tmp_path / "found")
    assert_same_results(local, tmp_path / "wanted")
    assert_no_secret(local, *lines)
