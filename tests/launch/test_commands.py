"""The commands as a user types them, and every address that they touch while they run.

Where it can, each runs under strace in a network of its own, from which nothing leads out. Its one
interface has a second address and the default route, as a networked machine's would: without them,
Ray's attempts to look outside end before the system call that would show them.
"""

import ipaddress
import re
import signal
import subprocess

import pytest

from irslab.launch.loopback import PRIVATE
from tests.launch.rig import contents, free_port, table, tiny_data, wait_for

NETWORK = "ip link set lo up && ip address add 192.0.2.1/32 dev lo && ip route add default dev lo"
STRACE = ("strace", "-f", "--seccomp-bpf", "-s0", "-etrace=connect,bind,sendto,sendmsg,sendmmsg")
ENDPOINT = re.compile(r'sin6?_port=htons\((\d+)\)[^}"]*"([^"]+)"')
SEARCH = {"trials": 2, "space": {"learner.lr": {"log_uniform": [1e-4, 1e-2]}}}
ONE_AT_A_TIME = {"concurrent_trials": 1}
OWN_LINE = re.compile(r"(Running|Found|Best on|Plot it|Training|Finished:|Waiting) | *\d+[%/]")
ASK_WITHOUT_TOKEN = """
import http.client, sys
server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
server.request("GET", "/api/jobs/")
print(server.getresponse().status)
"""


def assert_quiet(output):
    """Up to the table of results, every line is one of irslab's own."""
    for line in output.partition("\n\n")[0].splitlines():
        assert OWN_LINE.match(line), output


class Terminal:
    def __init__(self, project):
        self.project, self.traces = project, []
        probe = f"unshare --net sh -c '{NETWORK} && nsenter -V && strace -o /dev/null true'"
        self.is_traced = not subprocess.run(probe, shell=True, capture_output=True).returncode
        if self.is_traced:
            hold = f"{NETWORK} && echo ready && exec sleep infinity"
            self.network = project.start("unshare", "--net", "sh", "-c", hold)
            wait_for(lambda: self.network.output, "the network", self.network.has_ended)

    def start(self, *words):
        if not self.is_traced:
            return self.project.start("env", *map("=".join, PRIVATE.items()), *words)
        self.traces.append(self.project.root / f"trace-{len(self.traces)}")
        enter = ("nsenter", f"--net=/proc/{self.network.process.pid}/ns/net")
        # With -D, the command itself is our child, so that signals and the exit status are its own.
        return self.project.start(*enter, *STRACE, "-D", "-o", self.traces[-1], *words)


@pytest.fixture(scope="module")
def terminal(project):
    for name in ("ddpg", "dqn"):
        search = tiny_data(search=SEARCH, learner={"algorithm": name}, resources=ONE_AT_A_TIME)
        project.write(f"rllib_configs/{name}_search.yaml", search)
    project.write("tiny.yaml", tiny_data())
    project.write("plain.yaml", tiny_data(env={"reward": "served"}))
    return Terminal(project)


@pytest.fixture(scope="module")
def head(project, terminal):
    port, jobs_port = free_port(), free_port()
    head = terminal.start(
        "irslab", "head", "--port", port, "--dashboard-port", jobs_port, "--cpus", 2
    )
    wait_for(lambda: "ray job submit" in head.output, "the head started", head.has_ended)
    head.port, head.jobs_port = port, jobs_port
    return head


def test_embedded_ray_is_quiet_and_leaves_the_users_files_alone(project, terminal):
    trained = terminal.start("irslab", "train", "tiny.yaml", "--out", "results/one").wait()
    searched = terminal.start("launch/tune_dqn.py").wait()
    assert_quiet(terminal.start("irslab", "train", "plain.yaml", "--out", "results/two").wait())
    assert_quiet(trained)
    assert_quiet(searched)
    assert "Finished: 100%" in trained
    assert len(table(project.folder / "results/tune_dqn/trials.parquet")) == 2
    assert not [path for path in project.home.iterdir() if path.name not in (".cache", ".config")]
    assert not (project.root / "ray/ray_current_cluster").exists()


def test_a_submitted_search_leaves_tables_that_the_report_plots(project, terminal, head):
    output = terminal.start("ray", "job", "submit", "launch/tune_ddpg.py").wait()
    assert_quiet(re.search("Running tiny.*Best on.*Plot it with", output, re.DOTALL)[0])
    assert len(table(project.folder / "results/tune_ddpg/trials.parquet")) == 2
    project.start("irslab", "report", "results/tune_ddpg").wait()
    assert list((project.folder / "results/tune_ddpg/report").rglob("*.png"))


def test_an_uploaded_job_keeps_its_results_and_fails_with_its_trials(project, terminal, head):
    diverging = {"name": "diverging", "env": {"reward": "plugins:broken_reward"}}
    methods = [diverging, "plugins:broken_solver", "plugins:solver"]
    sweep = project.write(
        "sweep.yaml", tiny_data(sweep={"methods": methods}, resources=ONE_AT_A_TIME)
    )
    submit = ("ray", "job", "submit", "--working-dir", ".", "--")
    output = terminal.start(*submit, "irslab", "tune", sweep, "--out", "results/sweep").wait(1)
    assert "Finished 1 of 3 runs" in output
    assert re.search(r"irslab: 2 of the runs failed; diverging\S+: training diverged", output)
    (draws,) = project.folder.glob("results/sweep/runs/*/draws.parquet")
    assert set(table(draws).method) == {"plugins:solver"}


def test_a_driver_joins_the_head_by_its_address_and_gets_a_runner(project, terminal, head):
    experiment = project.write("runner.yaml", tiny_data(resources={"env_runners": 1}))
    command = ("irslab", "train", experiment, "--out", "results/joined")
    assert_quiet(terminal.start(*command, "--address", f"127.0.0.1:{head.port}").wait())
    assert "draws.parquet" in contents(project.folder / "results/joined")


def test_jobs_have_the_users_home(project, terminal, head):
    terminal.start("ray", "job", "submit", "--", "sh", "-c", "touch ~/kept").wait()
    assert (project.home / "kept").exists()


def test_the_head_wants_the_token_and_its_ports(terminal, head):
    assert terminal.start("python", "-c", ASK_WITHOUT_TOKEN, head.jobs_port).wait() == "401\n"
    second = terminal.start("irslab", "head", "--port", head.port).wait(1)
    assert second.startswith(f"irslab: port: {head.port} is in use")


def test_ctrl_c_stops_the_head_and_withdraws_its_address(project, head):
    assert (project.root / "ray/ray_current_cluster").exists()
    head.note_family()
    assert "raylet" in {process.name() for process in head.family}
    head.process.send_signal(signal.SIGINT)
    assert head.wait().endswith("Ctrl-C stops this head.\n")
    wait_for(lambda: not head.survivors(), "Ray's processes ended")
    assert not (project.root / "ray/ray_current_cluster").exists()


def test_all_of_the_above_addressed_loopback_alone(terminal, head):
    if not terminal.is_traced:
        pytest.skip("strace, unshare, nsenter or ip cannot run here")
    endpoints = {each for trace in terminal.traces for each in ENDPOINT.findall(trace.read_text())}
    assert (str(head.jobs_port), "127.0.0.1") in endpoints
    for port, host in endpoints:
        assert ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback, (host, port)
        assert port != "53", "a DNS look-up"
