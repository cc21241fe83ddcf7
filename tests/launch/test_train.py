"""One run: repeating, extending and refusing it, and finishing it after a fault."""

import os
import resource
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest
import ray
from ray._private.authentication.authentication_utils import is_token_auth_enabled

from irslab.errors import IrslabError
from irslab.launch.single import train
from tests.launch.logs import forward_logs
from tests.launch.rig import STEPS, assert_same_results, contents, table, tiny, tiny_data, wait_for

pytestmark = pytest.mark.usefixtures("embedded")


def test_the_seed_decides_the_tables_also_behind_a_uri(unbroken, tmp_path):
    train(tiny(resources={"storage": tmp_path.as_uri()}), "runs/a")
    assert_same_results(tmp_path / "runs/a", unbroken())
    other = table(unbroken(seed=1) / "curve.parquet")
    assert not other.equals(table(unbroken() / "curve.parquet"))


def test_progress_shows_the_best_so_far_and_ends_with_a_final_line(tmp_path):
    lines = []
    with forward_logs(lines.append):
        train(tiny(), tmp_path)
    best = table(tmp_path / "curve.parquet").validation_score.cummax()
    assert str(tmp_path) in lines[0]
    for line, score in zip(lines[1:], [*best, best.max()], strict=True):
        assert f"best {score:.1f}" in line
    assert lines[-1].startswith("Finished: 100%")
    assert "constant" not in lines[2] and all("best constant action" in line for line in lines[3:])


def test_a_run_of_our_own_code_on_one_core_starts_no_ray(project, tmp_path):
    file = project.write("plain.yaml", tiny_data(env={"reward": "served"}))
    code = "import ray; ray.init = None; from irslab.cli.main import main; main()"
    command = project.start("python", "-c", code, "train", file, "--out", tmp_path)
    assert "Finished: 100%" in command.wait()


@pytest.mark.parametrize("first_steps", [64, 384, 448], ids=["short", "whole", "mid-iteration"])
@pytest.mark.parametrize("algorithm", ["ddpg", "dqn"])
def test_a_longer_budget_gives_a_straight_run(algorithm, first_steps, unbroken, tmp_path):
    settings = {"learner": {"algorithm": algorithm}, "resources": {"checkpoint_seconds": 1000}}
    train(tiny(**settings, budget={"steps": first_steps}), tmp_path)
    assert table(tmp_path / "curve.parquet").steps.max() == first_steps
    lines = []
    with forward_logs(lines.append):
        train(tiny(**settings, budget={"steps": STEPS}), tmp_path)
    assert f" {first_steps // 128 * 128} steps" in lines[1]
    assert_same_results(tmp_path, unbroken(**settings))


def test_a_finished_run_is_left_alone(unbroken):
    before = contents(unbroken())
    train(tiny(budget={"steps": STEPS // 2}), unbroken())
    assert contents(unbroken()) == before


def test_a_folder_with_other_settings_is_refused_untouched(unbroken):
    before = contents(unbroken())
    with pytest.raises(IrslabError, match=r"other settings \(seed is 0 there, 1 here"):
        train(tiny(seed=1), unbroken())
    assert contents(unbroken()) == before


def test_a_damaged_checkpoint_is_named(unbroken, tmp_path):
    out = shutil.copytree(unbroken(), tmp_path / "run")
    os.truncate(out / "checkpoint.pt", 1000)
    with pytest.raises(IrslabError, match=r"checkpoint\.pt is damaged"):
        train(tiny(budget={"steps": 2 * STEPS}), out)
    assert_same_results(out, unbroken())


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"cpus": 10_000}, "asks for cpus 10000"),
        ({"gpus": 1000}, "gpus 1000"),
        ({"env_runners": 10_000}, "resources.env_runners"),
    ],
)
def test_a_request_that_cannot_be_met_is_an_error(resources, message, tmp_path):
    with pytest.raises(IrslabError, match=message):
        train(tiny(resources=resources), tmp_path)
    assert not contents(tmp_path)


def test_embedded_ray_refuses_a_client_without_its_token(project):
    assert is_token_auth_enabled()
    address = ray.get_runtime_context().gcs_address
    ask = f"from ray._raylet import GcsClient; GcsClient('{address}').internal_kv_keys(b'', None)"
    client = ("env", "RAY_AUTH_MODE=token", "RAY_py_gcs_connect_timeout_s=1")
    ask = ("python", "-c", ask)
    project.start(*client, f"RAY_AUTH_TOKEN={os.environ['RAY_AUTH_TOKEN']}", *ask).wait()
    assert "AuthenticationError" in project.start(*client, "RAY_AUTH_TOKEN=other", *ask).wait(1)


def test_a_driver_killed_in_mid_write_leaves_no_process_and_resumes(project, unbroken, tmp_path):
    project.set_trap(tmp_path, in_write=True)
    driver = project.start(
        "irslab", "train", project.write("a.yaml", tiny_data()), "--out", tmp_path
    )
    victim = project.caught(driver.has_ended)
    before = contents(tmp_path)
    assert before[".checkpoint.pt.part"]
    with pytest.raises(IrslabError, match="in use"):
        train(tiny(), tmp_path)
    assert contents(tmp_path) == before

    driver.note_family()
    assert "raylet" in {process.name() for process in driver.family}
    victim.kill()
    driver.wait(-signal.SIGKILL)
    wait_for(lambda: not driver.survivors(), "Ray's processes ended")
    lines = []
    with forward_logs(lines.append):
        train(tiny(), tmp_path)
    assert " 0 steps" not in lines[1]
    assert_same_results(tmp_path, unbroken())


def test_ctrl_c_leaves_no_process_and_resumes(project, unbroken, tmp_path):
    project.set_trap(tmp_path)
    driver = project.start(
        "irslab", "train", project.write("a.yaml", tiny_data()), "--out", tmp_path
    )
    project.caught(driver.has_ended)
    driver.note_family()
    os.killpg(driver.process.pid, signal.SIGINT)
    output = driver.wait(130)
    assert "interrupted" in output.splitlines()[-1]
    assert "Traceback" not in output
    wait_for(lambda: not driver.survivors(), "Ray's processes ended")
    train(tiny(), tmp_path)
    assert_same_results(tmp_path, unbroken())


@contextmanager
def disk_of(size, folder):
    """Yields a function that makes room. Where mounting is not allowed, it limits files."""
    mount = ["mount", "-t", "tmpfs", "-o"]
    if subprocess.run([*mount, f"size={size}", "tmpfs", folder], capture_output=True).returncode:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, limits[1]))
        try:
            yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return
    try:
        yield lambda: subprocess.run([*mount, "remount,size=64m", "tmpfs", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_an_error_and_the_run_resumes(unbroken, tmp_path):
    # Room for the first checkpoints, but not for those with a full replay buffer.
    size = int(1.6 * (unbroken() / "checkpoint.pt").stat().st_size)
    with disk_of(size, tmp_path) as make_room:
        with pytest.raises(IrslabError, match=r"cannot write .*(No space left|too large)"):
            train(tiny(), tmp_path)
        make_room()
        assert "checkpoint.pt" in contents(tmp_path)
        assert not list(tmp_path.glob(".*.part"))
        train(tiny(), tmp_path)
        assert_same_results(tmp_path, unbroken())
