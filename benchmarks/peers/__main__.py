"""Prints each of our interfaces beside its peer.

python -m benchmarks.peers [--parts stepping compiled dqn teams search score start] [--rounds 3]
"""

import argparse
import json
import os
import site
import statistics
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

from benchmarks.frontier import print_header, print_row

ROOT = Path(__file__).parents[2]
PEERS = ROOT / ".venv-peers"


def _stepping(compile: bool) -> list[tuple[str, str, str]]:
    cases = [
        ("ours", "PettingZoo", 10),
        ("ours", "PettingZoo", 25),
        ("ours_batched", "Batch of 256", 10),
        ("ours_large_batch", "Batch of 1,024", 10),
    ]
    return [
        (
            f"{title}, {users} + {users}, {'IRS' if irs else 'no IRS'}" + ", compiled" * compile,
            f"stepping.{side}({users}, {irs}, compile={compile})",
            f"stepping.gym_d2d({users})",
        )
        for irs in (False, True)
        for side, title, users in cases
    ]


# Each race: its title, our side, the peer's side. Both sides return a rate.
RACES = {
    "stepping": _stepping(False),
    "compiled": _stepping(True),
    "dqn": [
        (f"DQN, {p}", f"training.our_dqn({p!r})", f"training.rllib_dqn({p!r})")
        for p in ("shared", "independent")
    ],
    "teams": [
        (
            f"{a.upper()}; BenchMARL on {i}",
            f"teams.our_rate({a!r})",
            f"teams.benchmarl_rate({a!r}, {i!r})",
        )
        for a in ("ddpg", "ppo")
        for i in ("pettingzoo", "batched")
    ],
    "search": [("Search, trials a minute", "outcomes.search_rate()", "outcomes.bare_rate()")],
}


def install_peers() -> None:
    """The peers get an environment of their own, which borrows ours so that torch is the same."""
    requirements, installed = Path(__file__).with_name("requirements.txt"), PEERS / "ready"
    if installed.exists() and installed.read_text() == requirements.read_text():
        return
    venv.create(PEERS, clear=True, with_pip=True)
    pip = [PEERS / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "-r", requirements], check=True)
    (packages,) = PEERS.glob("lib/*/site-packages")
    (packages / "irslab.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    installed.write_text(requirements.read_text())


def measure(call: str, is_peer: bool = False) -> Any:
    module = call.partition(".")[0]
    code = f"import json; from benchmarks.peers import {module}; print(json.dumps({call}))"
    python = PEERS / "bin" / "python" if is_peer else sys.executable
    threads = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [python, "-c", code], cwd=ROOT, env=threads, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{call} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def race(title: str, ours: str, theirs: str, rounds: int) -> None:
    rates = [(measure(ours), measure(theirs, is_peer=True)) for _ in range(rounds)]
    medians = (f"{statistics.median(side):,.1f}" for side in zip(*rates, strict=True))
    print_row(title, *medians, f"{statistics.median(a / b for a, b in rates):.2f}x")


def race_to(goal: float, rounds: int) -> None:
    """A side that gives up below the goal has its best score beside its time."""
    calls = [(f"teams.our_time({goal}, {is_default})", False) for is_default in (False, True)]
    calls.append((f"teams.benchmarl_time({goal})", True))
    results = [[measure(*call) for call in calls] for _ in range(rounds)]
    *ours, theirs = (statistics.median_low(side) for side in zip(*results, strict=True))
    for title, side in zip(("the peer's kind of learner", "default DDPG"), ours, strict=True):
        cells = (f"{t:.1f} s" + f" (at {best:.0f})" * (best < goal) for t, best in (side, theirs))
        print_row(f"Time to {goal:.0f} bit/s/Hz, {title}", *cells, f"{theirs[0] / side[0]:.2f}x")


def main() -> None:
    parts = [*RACES, "score", "start"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    install_peers()
    print_header("Interface", "irslab", "Peer", "Ratio")
    for part in arguments.parts:
        for title, ours, theirs in RACES.get(part, []):
            race(title, ours, theirs, 1 if part == "search" else arguments.rounds)
    if "score" in arguments.parts:
        race_to(measure("teams.goal()"), arguments.rounds)
    if "start" in arguments.parts:
        for title, call in (("`--help`", "help_seconds"), ("A settings error", "error_seconds")):
            spent = statistics.median(
                measure(f"outcomes.{call}()") for _ in range(arguments.rounds)
            )
            print_row(title, f"{spent:.2f} s", "", "")


if __name__ == "__main__":
    main()
