"""URIs as locations, and the rejection of those that contain credentials."""

import traceback
from pathlib import Path

import pytest

from irslab.analysis import load
from irslab.cli.main import main
from irslab.config import load_scenario
from irslab.config.experiment import load_experiment
from irslab.config.files import yaml_bytes
from irslab.config.jobs import plan
from irslab.errors import IrslabError
from irslab.evaluation import evaluate, load_policy
from irslab.results.channel_files import read_channels, write_channels
from irslab.storage.directory import Directory
from irslab.uris import contains_secret, join, split

SECRET = "s3cr3t"
URI = f"s3://key:ab@{SECRET}@bucket/a.npz"


@pytest.fixture(autouse=True)
def no_store(monkeypatch, tmp_path):
    """A URI that is not rejected fails the test before any request is made."""
    monkeypatch.setattr(
        "irslab.storage.directory.open_uri", lambda uri: pytest.fail("opened a store")
    )
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        URI,
        "s3://key:se/cr+et@bucket/x?region=a",
        "s3://key:123/456@bucket",
        "s3://key:two words@bucket",
        "S3://key%3Asecret@bucket",
        "s3://key:secret",
        "s3:/key:secret@bucket",
        "--out=gs://key:secret@bucket",
        "s3://bucket/x?endpoint_override=user:secret@host:9000",
        "s3://bucket/x?region=a&secret_key=secret",
        "s3://bucket/x?X-Amz-Signature=secret",
        "gs://bucket/x?access_token=secret",
        "abfs://box@me.dfs.example/x?sv=1&sig=secret",
        "abfss://:secret@me.dfs.example/box",
        "hdfs://user:1234@node:9000/x",
        "https://token@tracker.example",
        "postgresql://user:se/cret@host/db",
    ],
)
def test_credentials_are_detected(text):
    assert contains_secret(text)


@pytest.mark.parametrize(
    "text",
    [
        "s3://bucket/a:b@c?endpoint_override=127.0.0.1:9000&scheme=http",
        "s3://bucket: no such bucket, me@home",
        "gs://anonymous@bucket/x",
        "abfs://box@me.dfs.example/x?credential_kind=cli",
        "hdfs://me@node:9000/home/me@home",
        "http://127.0.0.1:8265",
        "file:///home/a:b@c",
        "sqlite:///mlflow.db",
        "results/a:b@c?key=1",
    ],
)
def test_locations_without_credentials_are_accepted(text):
    assert not contains_secret(text)


def test_join_keeps_the_query():
    directory, name = split("s3://bucket/my%20runs/e.yaml?region=a")
    assert name == "e.yaml"
    assert join(directory, "../c 1.mat") == "s3://bucket/c%201.mat?region=a"


@pytest.mark.parametrize(
    "arguments",
    [
        [URI],
        ["train", URI, "--out", "x"],
        ["train", "--out", URI],
        ["train", f"--out={URI}"],
        ["train", "--out", "x", "--steps", URI],
        ["train", "--out", "x", "--address", f"user:{SECRET}@127.0.0.1:1"],
        ["tune", "a.yaml", "--out", "x", URI],
        ["evaluate", "--method", "joint", URI],
        ["evaluate", "--method", "joint", "--out", "x", "--channels", URI],
        ["report", "x", URI],
        ["export", URI],
    ],
)
def test_cli_rejects_credentials_without_printing_them(arguments, capsys, tmp_path):
    with pytest.raises(SystemExit, match="contains credentials") as exit_info:
        main(arguments)
    assert SECRET not in str(exit_info.value) + "".join(capsys.readouterr())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"resources": {"storage": URI}}, "resources.storage"),
        ({"scenario": URI}, "scenario"),
        ({"channels.train": URI}, "channels.train"),
        ({"sweep": {"values": {"channels.test": [URI]}}}, "sweep.values.channels.test"),
        ({"full": {"resources.storage": URI}}, "full.resources.storage"),
        ({"callbacks": [{"type": "mlflow", "tracking_uri": URI}]}, "callbacks"),
        ({URI: 1}, "a key"),
    ],
)
def test_experiment_file_with_credentials_is_rejected_by_key(settings, key):
    Path("a.yaml").write_bytes(yaml_bytes(settings))
    with pytest.raises(SystemExit, match=f"a.yaml: {key}: a URI contains credentials") as exit_info:
        main(["tune", "a.yaml", "--out", "x"])
    assert SECRET not in str(exit_info.value)


def test_storage_variable_with_credentials_is_rejected(monkeypatch):
    monkeypatch.setenv("IRSLAB_STORAGE", URI)
    with pytest.raises(SystemExit, match="IRSLAB_STORAGE: a URI contains credentials"):
        main(["train", "--out", "x"])


@pytest.mark.parametrize("location", [URI, Path(URI)], ids=["str", "Path"])
@pytest.mark.parametrize(
    "function",
    [
        Directory,
        load,
        load_policy,
        load_scenario,
        load_experiment,
        read_channels,
        evaluate,
        lambda location: write_channels(location, {}),
        lambda location: evaluate("no-irs", out=location),
        lambda location: evaluate("no-irs", channels=location),
        lambda location: evaluate("no-irs", curve=location, training_seed=0),
        lambda location: load_experiment(resources={"storage": location}),
        lambda location: plan({"sweep": {"values": {"resources.storage": [location]}}}),
    ],
)
def test_python_api_rejects_credentials_without_a_trace(function, location):
    with pytest.raises(IrslabError, match="contains credentials") as error_info:
        function(location)
    assert SECRET not in "".join(traceback.format_exception(error_info.value))
