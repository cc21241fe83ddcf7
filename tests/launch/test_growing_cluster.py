"""A head with no CPUs, whose workers come and go while a job runs."""

import json
import os
import secrets
import urllib.request
from contextlib import chdir, suppress
from unittest.mock import patch

import psutil
import pytest
import ray
from filelock import FileLock
from ray.cluster_utils import Cluster
from ray.experimental.internal_kv import _internal_kv_put

from irslab.config.jobs import plan
from irslab.errors import IrslabError
from irslab.launch import resources
from irslab.launch.loopback import private_ray
from irslab.launch.ray_private import ray_constants
from irslab.launch.session import ray_session
from irslab.launch.single import train
from irslab.launch.study import tune
from tests.launch.logs import forward_logs
from tests.launch.rig import free_port, in_background, table, tiny, tiny_data, wait_for

SEARCH = {"trials": 3, "space": {"learner.lr": {"log_uniform": [1e-4, 1e-2]}}}


@pytest.fixture(scope="module")
def cluster(project):
    with private_ray(secrets.token_hex(32)), pytest.MonkeyPatch.context() as shell:
        shell.setenv("PATH", project.variables["PATH"])
        project.variables |= {k: v for k, v in os.environ.items() if k.startswith("RAY_")}
        cluster = Cluster()
        try:
            cluster.add_node(
                num_cpus=0,
                include_dashboard=True,
                dashboard_port=free_port(),
                dashboard_agent_listen_port=0,
            )
            with ray_session(cluster.address):
                yield cluster
        finally:
            cluster.shutdown()


def test_train_needs_no_worker(cluster, tmp_path):
    train(tiny(budget={"steps": 128}), tmp_path)
    assert len(table(tmp_path / "draws.parquet")) == 8


def test_a_submitted_search_waits_for_workers_and_outlives_one(cluster, project):
    project.write("rllib_configs/ddpg_search.yaml", tiny_data(search=SEARCH))
    out, jobs = project.folder / "results/tune_ddpg", f"http://{cluster.head_node.webui_url}"
    job = project.start("ray", "job", "submit", "--address", jobs, "launch/tune_ddpg.py")
    wait_for(lambda: "Waiting for nodes: a run asks for cpus 1" in job.output, "it", job.has_ended)
    groups = ray.util.placement_group_table().values()
    assert [each["bundles"] for each in groups if each["state"] == "PENDING"] == [{0: {"CPU": 1}}]

    with chdir(project.home):
        cluster.add_node(num_cpus=1, dashboard_agent_listen_port=(port := free_port()))
        wait_for(lambda: list(out.glob("runs/*/run.json")), "a trial began", job.has_ended)
        project.set_trap(out, "runs/*/checkpoint.pt", calls=0)
        first = project.caught(job.has_ended)
        second = cluster.add_node(num_cpus=1, dashboard_agent_listen_port=0)
    wait_for(lambda: (out / "runs/trial-0001/run.json").exists(), "it was used", job.has_ended)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(f"http://127.0.0.1:{port}/api/local_raylet_healthz").status == 200

    (lost,) = cluster.worker_nodes - {second}
    cluster.remove_node(lost, allow_graceful=False)
    with suppress(psutil.NoSuchProcess):
        first.kill()
    output = job.wait()
    assert "Lost trial-0000" in output and "Best on validation" in output
    assert table(out / "trials.parquet").trial.tolist() == [0, 1, 2]
    assert len(list(out.glob("runs/*/draws.parquet"))) == 1


def test_the_driver_needs_neither_the_memory_nor_the_device_of_a_run(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr("irslab.memory.memory_limit_bytes", lambda: 1)
    monkeypatch.setattr("irslab.evaluation.draw_set.DrawSet.open_stream", None)
    data = tiny_data(search=SEARCH | {"trials": 1}, budget={"steps": 128}, env={"reward": "served"})
    tune(data, tmp_path)
    assert len(table(tmp_path / "runs/trial-0000/draws.parquet")) == 8
    with pytest.raises(IrslabError, match=r"runs failed.* GiB of memory"):
        tune(data | {"learner": data["learner"] | {"batch_size": 10**8}}, tmp_path / "large")


def test_a_search_that_used_gpus_gets_its_winner_on_a_machine_with_none(cluster, project, tmp_path):
    data = tiny_data(search=SEARCH | {"trials": 1}, budget={"steps": 128})
    tune(data, tmp_path)
    wanted = table(draws := tmp_path / "runs/trial-0000/draws.parquet")
    draws.unlink()
    file = project.write("gpus.yaml", data | {"resources": {"gpus": 1}})
    project.start("env", "CUDA_VISIBLE_DEVICES=", "irslab", "tune", file, "--out", tmp_path).wait()
    assert table(draws).equals(wanted)


def test_a_trial_is_tried_again_while_a_lost_nodes_lock_lasts(cluster, tmp_path):
    data, lines = tiny_data(sweep={"methods": ["no-irs"]}), []
    (run := tmp_path / "runs" / plan(data)[1][0].folder).mkdir(parents=True)
    with (
        FileLock(run / ".lock"),
        patch("irslab.launch.trials.LOCK_WAIT_S", 0),
        forward_logs(lines.append),
    ):
        study = in_background(tune, data, tmp_path)
        wait_for(lambda: any("Lost" in line for line in lines), "a retry", study.done)
    study.result()
    assert (run / "draws.parquet").exists()


def test_a_request_fails_only_once_no_node_is_on_its_way(cluster, monkeypatch):
    def report(**news):
        status = json.dumps({"autoscaler_report": news})
        _internal_kv_put(ray_constants.DEBUG_AUTOSCALING_STATUS, status)

    # The head's own monitor writes over the real key every few seconds.
    monkeypatch.setattr(ray_constants, "DEBUG_AUTOSCALING_STATUS", "status_of_this_test")
    monkeypatch.setattr(resources, "PATIENCE_S", 1)
    monkeypatch.setattr(resources, "EMPTY_PATIENCE_S", 1)
    monkeypatch.setattr(resources, "POLL_S", 0.1)
    report(pending_launches={"gpu": 1})
    waiting = in_background(resources.wait_for_room, [{"CPU": 1, "GPU": 1}])
    with pytest.raises(TimeoutError):
        waiting.result(3)
    report(pending_launches={})
    with pytest.raises(IrslabError, match=r"gpus 1 .* no other node is on its way"):
        waiting.result(60)
