"""The cases whose draws, decisions and scores are recorded in `tests/data/golden.npz`.

After an intended change of behaviour, record them again with `python -m tests.golden.cases`.
"""

from pathlib import Path

import numpy as np
import torch

from irslab.config import load_scenario
from irslab.config.env import EnvSettings
from irslab.envs import batched_env
from irslab.evaluation import evaluate
from irslab.evaluation.constant import ConstantAction
from irslab.evaluation.methods import BUILT_IN
from irslab.physics.draws import DrawStream
from irslab.physics.scoring import score

GOLDEN_PATH = Path(__file__).parents[1] / "data" / "golden.npz"
DRAW_COUNT, EFFORT, STEP_COUNT = 6, 0.04, 3
UNCERTAIN = {"knowledge.error_db": -15, "knowledge.ageing_correlation": 0.98}
HARDWARE = {"surface": {"phase_bits": 2, "min_amplitude": 0.4, "phase_noise_kappa": 20}}
SMALL = {"num_cus": 3, "num_pairs": 4, "num_elements": 8}
SHORT = {"time.slots": 6, "traffic.warmup_slots": 2}
PRESETS = ("d2d", "d2d-paper", "d2d-dense", "d2d-adhoc", "miso", "miso-geometric", "miso-3d")
SCENARIOS = {name: (name, {}) for name in PRESETS} | {
    "d2d-online": ("d2d-online", SHORT),
    "d2d-uncertain": ("d2d", SMALL | UNCERTAIN),
    "d2d-hardware": ("d2d", SMALL | HARDWARE),
    "d2d-uplink": ("d2d", SMALL | UNCERTAIN | {"link": "uplink", "num_antennas": 2}),
    "d2d-tiny": ("d2d", {"num_cus": 2, "num_pairs": 2, "num_elements": 3}),
    "miso-uncertain": ("miso", {"num_elements": 8} | UNCERTAIN | HARDWARE),
    "dense-online": ("d2d-online", SMALL | SHORT | {"num_antennas": 2, "pairs_per_block": 2}),
    "buffered-online": ("d2d", SMALL | {"time.slots": 3, "time.fading_model": "markov"}),
    "miso-online": ("miso-geometric", {"num_elements": 8, "time.slots": 3}),
}
ONLINE_SCENARIOS = [name for name in SCENARIOS if name.endswith("online")]

ANY_D2D = ("random", "no-irs", "random-phases", "fp", "joint")
ONE_TO_ONE = (*ANY_D2D, "scheme-1", "scheme-2")
ANY_MISO = ("random-phases", "no-irs", "wmmse", "fp-zf", "fp", "joint")
METHODS = {
    **dict.fromkeys(("d2d", "d2d-paper", "d2d-uncertain", "d2d-hardware"), ONE_TO_ONE),
    **dict.fromkeys(("d2d-dense", "d2d-adhoc", "d2d-uplink"), ANY_D2D),
    **dict.fromkeys(("miso", "miso-geometric", "miso-3d", "miso-uncertain"), ANY_MISO),
    "d2d-tiny": ("exhaustive",),
    "d2d-online": tuple(
        name for name in BUILT_IN["d2d"] if name not in (*ONE_TO_ONE, "exhaustive")
    ),
    "dense-online": ("m-lwdf",),
    "buffered-online": ("no-irs", "joint"),
    "miso-online": ("random-phases",),
}
METHOD_CASES = [(name, method) for name, methods in METHODS.items() for method in methods]

SOLVER, AGENTS = {"allocation": "solver"}, {"allocation": "agents"}
BEAMS, RATES, ELEMENTS = ({"irs_action": name} for name in ("beams", "rates", "elements"))
ENVS = {name: (name, {}) for name in SCENARIOS} | {
    "d2d-rates": ("d2d", RATES | AGENTS | {"power_action": "protected", "reward_gain": True}),
    "d2d-solver": ("d2d", RATES | SOLVER | {"irs_steps": 2}),
    "d2d-elements": ("d2d-hardware", ELEMENTS | {"observation": "state", "reward": "shortfall"}),
    "d2d-discrete": ("d2d-uncertain", BEAMS | SOLVER | {"actions": "discrete", "reward": "qos"}),
    "dense-solver": ("d2d-uplink", RATES | SOLVER | {"reward_scope": "agent"}),
    "adhoc-graph": ("d2d-adhoc", AGENTS | {"observation": "interference"}),
    "miso-elements": ("miso", ELEMENTS | {"observation": "state"}),
    "miso-solver": ("miso-uncertain", BEAMS | SOLVER),
    "scheduled": ("d2d-online", SOLVER | {"prices": True, "history": 2}),
    "online-agents": ("dense-online", AGENTS | BEAMS | {"history": 3}),
}


def build_scenario(name):
    preset, changes = SCENARIOS[name]
    return load_scenario(preset, **changes)


def project_array(values):
    """Return the norm and three fixed random projections, which change if any entry does."""
    values = np.asarray(values, np.complex128).ravel()
    weights = np.random.default_rng(0).normal(size=(3, len(values)))
    return np.append(np.linalg.norm(values), weights @ values)


def record_draws(name):
    draws = DrawStream(build_scenario(name), seed=1).take(DRAW_COUNT)
    arrays = {f"true {key}": value for key, value in draws.true.numpy().items()}
    arrays |= {f"known {key}": value for key, value in draws.known.numpy().items()}
    if draws.phase_error_rad is not None:
        arrays["phase_error_rad"] = draws.phase_error_rad
    return {key: project_array(value) for key, value in arrays.items()}


def record_method(name, method):
    """Return the mean of each metric, and on static draws the decisions of two of them."""
    scenario, solver = build_scenario(name), BUILT_IN[build_scenario(name).system][method]
    options = {"effort": EFFORT} if method in ("joint", "fp") else {}
    if name in ONLINE_SCENARIOS:
        return summarize_table(evaluate(method, scenario, draws=DRAW_COUNT, seed=1, **options))
    decisions = []

    def solve(channels, scenario, rng):
        decisions.append(solver(channels, scenario, rng, **options))
        return decisions[-1]

    means = summarize_table(evaluate(solve, scenario, draws=DRAW_COUNT, seed=1))
    decision = decisions[0][:2]
    scores = score_decision(name, decision)
    return means | {f"decision {key}": value for key, value in decision.numpy().items()} | scores


def score_decision(name, decision):
    scenario = build_scenario(name)
    draws = DrawStream(scenario, seed=1).take(len(decision))
    metrics = score(draws.true, decision, scenario, draws.phase_error_rad)
    return {f"score {key}": value.numpy(force=True) for key, value in metrics.items()}


def summarize_table(table):
    metrics = table.select_dtypes("number").drop(columns=["decision_ms", "fingerprint"])
    return {f"mean {key}": np.array(value) for key, value in metrics.mean().items()}


def record_env(case):
    """Return what seeded random actions observe and earn, and the score of a constant action."""
    name, settings = ENVS[case]
    scenario = build_scenario(name)
    slots = {} if name in ONLINE_SCENARIOS else {"slots": STEP_COUNT}
    env, rng = batched_env(scenario, DRAW_COUNT, **settings | slots), np.random.default_rng(0)
    observations, rewards, infos = [env.reset(seed=1)[0]], [], []
    spec = env.adapter.spec
    for _ in range(STEP_COUNT):
        actions = rng.uniform(-1, 1, env.action_shape)
        observation, reward, *endings, info = env.step(
            ((actions + 1) / 2 * spec.levels).astype(int) if spec.levels else actions
        )
        observations.append(observation)
        rewards.append(reward)
        infos.append(info)
    entries = (0.2,) * (spec.own_actions + spec.item_actions)
    constant = ConstantAction(EnvSettings.of(scenario, settings | slots), entries)
    table = evaluate(constant, scenario, draws=2, seed=1)
    return {
        "observations": project_array(observations),
        "state": project_array(env.state()),
        "rewards": project_array(rewards),
        "endings": project_array(endings),
        "constant": project_array(table[scenario.rate_score]),
    } | {key: project_array([info[key] for info in infos]) for key in infos[0]}


def main():
    torch.set_num_threads(1)
    records = {f"draws/{name}": record_draws(name) for name in SCENARIOS}
    records |= {f"env/{case}": record_env(case) for case in ENVS}
    records |= {"/".join(("method", *case)): record_method(*case) for case in METHOD_CASES}
    arrays = {f"{case}/{key}": value for case in records for key, value in records[case].items()}
    np.savez_compressed(GOLDEN_PATH, **arrays)


if __name__ == "__main__":
    main()
