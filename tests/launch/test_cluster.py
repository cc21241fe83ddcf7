"""Sweeps and remote runners on a real cluster of two nodes, which lose processes and a node."""

import json
import secrets
from contextlib import chdir, suppress

import psutil
import pytest
import torch
from ray.cluster_utils import Cluster

from irslab.errors import IrslabError
from irslab.launch.loopback import private_ray
from irslab.launch.session import ray_session
from irslab.launch.single import train
from irslab.launch.storage import STORAGE_VARIABLE
from irslab.launch.study import tune
from tests.launch.logs import forward_logs
from tests.launch.rig import (
    assert_same_results,
    contents,
    free_port,
    in_background,
    table,
    tiny,
    tiny_data,
    wait_for,
)

RUNNERS = {"resources": {"env_runners": 2}}


@pytest.fixture(scope="module")
def cluster(project):
    """Its nodes start outside the project, so they find plug-ins only through the driver."""
    with private_ray(secrets.token_hex(32)):
        cluster = Cluster()
        try:
            with chdir(project.home):
                cluster.add_node(num_cpus=2, include_dashboard=False, dashboard_agent_listen_port=0)
                cluster.add_node(num_cpus=1)
            with ray_session(cluster.address):
                yield cluster
        finally:
            cluster.shutdown()


def runs_in(out):
    """Each run's folder, by its method, seed and number of elements."""
    found = {}
    for path in out.glob("runs/*/run.json"):
        settings = json.loads(path.read_text())["settings"]
        key = settings["name"], settings["seed"], settings["scenario"]["num_elements"]
        found[key] = path.parent
    return found


def test_a_sweep_that_grows_runs_only_what_is_missing(cluster, tmp_path):
    def sweep(**grid):
        return tiny_data(sweep=grid, resources={"concurrent_trials": 1}, budget={"steps": 128})

    tune(sweep(methods=["ddpg"], values={"scenario.num_elements": [8]}), tmp_path.as_uri())
    first = tmp_path / "runs" / runs_in(tmp_path)["DDPG", 0, 8].name
    before = contents(first)  # a second run would have other timings

    grown = sweep(
        methods=["ddpg", "plugins:solver"], seeds=[0, 1], values={"scenario.num_elements": [8, 4]}
    )
    lines = []
    with forward_logs(lines.append):
        tune(grown, tmp_path)
    assert contents(first) == before
    assert (lines[1], lines[-1]) == ("Found 1 of 6 runs already there", "Finished 6 of 6 runs")
    runs = runs_in(tmp_path)
    methods = [("DDPG", 0), ("DDPG", 1), ("plugins:solver", 0)]
    assert set(runs) == {(*method, size) for method in methods for size in (4, 8)}
    assert all(len(table(run / "draws.parquet")) == 8 for run in runs.values())

    before = contents(tmp_path)
    tune(grown, tmp_path)
    with pytest.raises(IrslabError, match="other settings"):
        tune(grown | {"test_draws": 9}, tmp_path)
    assert contents(tmp_path) == before


def test_a_request_that_no_node_can_meet_is_an_error(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("irslab.launch.resources.PATIENCE_S", 1)
    greedy = {"name": "greedy", "resources": {"cpus": 3}}
    with pytest.raises(IrslabError, match=r"cpus 3 .* the most that a node has is 2"):
        tune(tiny_data(sweep={"methods": ["ddpg", greedy]}), tmp_path)
    assert not contents(tmp_path)


def test_an_uploaded_folder_is_refused_without_shared_storage(cluster, tmp_path, monkeypatch):
    upload = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    monkeypatch.delenv(STORAGE_VARIABLE, raising=False)
    with pytest.raises(IrslabError, match=r"temporary copy .* several nodes"):
        tune(tiny_data(), upload / "results")
    assert not upload.exists()


def test_a_folder_that_a_node_cannot_see_is_refused(cluster, project, monkeypatch):
    # On one machine, the one path that differs between processes is that of their current folder.
    monkeypatch.setattr("irslab.storage.directory.Path.resolve", lambda path: path)
    with pytest.raises(IrslabError, match="cannot see"):
        tune(tiny_data(), "/proc/self/cwd/private")
    assert not contents(project.folder / "private")


def test_a_missing_cluster_is_an_error_at_once(project):
    address = f"127.0.0.1:{free_port()}"
    command = project.start("irslab", "train", "--out", "nowhere", "--address", address)
    assert f"irslab: cannot join Ray at {address}" in command.wait(1)


def test_remote_runners_have_draws_and_noise_of_their_own(cluster, unbroken):
    folder = unbroken(**RUNNERS)
    state = torch.load(folder / "checkpoint.pt")["algorithm"]
    first, second = state["remote_runners"].values()
    assert not torch.equal(first["explorer"]["generator"], second["explorer"]["generator"])
    observations = state["learner"]["buffers"][0]["columns"][0]
    assert len(observations.unique(dim=0)) == len(observations)


def test_an_error_in_a_remote_runner_stops_the_run(cluster, tmp_path):
    with pytest.raises(IrslabError, match="remote_slip raised ZeroDivisionError"):
        train(tiny(env={"reward": "plugins:remote_slip"}, resources={"env_runners": 1}), tmp_path)


def test_a_trial_whose_runner_is_killed_equals_an_unbroken_run(
    cluster, project, unbroken, tmp_path
):
    wanted = unbroken(**RUNNERS)
    project.set_trap(tmp_path, "runs/*/checkpoint.pt")
    study = in_background(
        tune, tiny_data(resources={"env_runners": 2, "max_failures": 0}), tmp_path
    )
    victim = project.caught(study.done)
    assert "ArrayRunner" in victim.cmdline()[0]
    victim.kill()
    study.result()
    assert_same_results(runs_in(tmp_path)["tiny", 0, 8], wanted, apart_from=["checkpoint.pt"])


def test_trials_spread_and_outlive_their_node_and_their_process(
    cluster, project, unbroken, tmp_path
):
    (node,) = cluster.worker_nodes
    seeds = [0, 1, 2]
    wanted = [unbroken(seed=seed) for seed in seeds]
    (nodes := project.folder / "nodes").mkdir()
    project.set_trap(tmp_path, "runs/*/checkpoint.pt", calls=40, node=node.node_id)
    study = in_background(tune, tiny_data(sweep={"seeds": seeds}), tmp_path)
    victim = project.caught(study.done)
    wait_for(lambda: len(list(tmp_path.glob("runs/*/draws.parquet"))) == 2, "the others finished")
    assert {path.name for path in nodes.iterdir()} == {node.node_id, cluster.head_node.node_id}

    victim.suspend()
    project.set_trap(
        tmp_path, "runs/*/checkpoint.pt", node=cluster.head_node.node_id, in_write=True
    )
    cluster.remove_node(node, allow_graceful=False)
    with suppress(psutil.NoSuchProcess):
        victim.kill()
    project.caught(study.done).kill()
    study.result()
    runs = runs_in(tmp_path)
    for seed in seeds:
        assert_same_results(runs["tiny", seed, 8], wanted[seed], apart_from=["checkpoint.pt"])
    assert not list(tmp_path.rglob("checkpoint.pt"))
