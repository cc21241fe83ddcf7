"""Each scenario, env and learner setting, changed in turn, changes the result or is refused."""

import numpy as np
import pytest
import torch

from irslab.config.base import flatten, merge
from irslab.config.experiment import load_experiment
from irslab.errors import IrslabError
from irslab.evaluation import evaluate
from irslab.rllib_configs import algorithm_config
from tests.learners.general_defaults import use_general_defaults

pytestmark = pytest.mark.slow

CELL = {"num_cus": 2, "num_pairs": 3, "num_elements": 4}
DOWNLINK = {"preset": "miso", "num_antennas": 2, "num_users": 2, "num_elements": 4}
ALL_ON = {"layouts": "correlated", "fading": "correlated", "surface.min_amplitude": 0.5}
PLACED = {"channel_model": "rician", "direct_path": True, "noise_db": -100}
DISC, BOX = {"radius_m": 60}, {"x_range_m": [0, 50], "y_range_m": [0, 50]}
ROLES = ("cus", "transmitters", "receivers")
URBAN = {"station.height_m": 10, "panel.height_m": 5, "propagation.links.irs.model": "umi-los"}
URBAN |= {"panel.spatial_correlation": True}
MOUNTED = {"irs_positions_m": [[60, 80]]}  # otherwise the whole layout moves with the station
BLOCKED = {"propagation.links.irs.blockage": 0.5}
ONLINE = {"time.slots": 3}
PACKETS = ONLINE | {"traffic.packets_per_slot": 1, "traffic.deadline_slots": 2}
TINY = {"num_envs": 2, "steps_per_iteration": 64, "anneal_steps": 64}
REPLAY = TINY | {"hidden": [8, 8], "warmup_steps": 8, "batch_size": 4, "buffer_size": 32}
REPLAY |= {"updates_per_step": 0.25}
PPO = TINY | {"algorithm": "ppo", "batch_size": 4, "lr": 0.03}
PLUGINS = {"learner.algorithm", "learner.callbacks", "learner.network_options", "scenario.system"}
OTHER = {
    "objective": f"{__name__}:total",
    "irs_positions_m": [[30, 40]],
    "path_loss": f"{__name__}:steep",
    "time.slots": 4,
    "movement": "random-waypoint",
    "packets_per_slot": 2,
    "phase_bits": 1,
    "phase_noise_kappa": 3,
    "error_db": -10,
    "layouts": "fixed",
    "fading": "fixed",
    "cu_min_rate": 15,
    "d2d_min_rate": 30,
    "user_weights": [1, 3],
    "cu_weights": [1, 3],
    "pair_weights": [1, 3, 2],
    "link": "uplink",
    "num_blocks": 3,
    "irs.model": "uma-nlos",
    "irs.loss_at_1m_db": 25,
    "irs.exponent": 2,
    "irs.gain_db": 3,
    "irs.shadowing_db": 6,
    "irs.rician_factor": 1,
    "irs.fades": False,
    "irs.blockage": 0.9,
    "irs.blockage_db": 3,
    "links": {"all": {"gain_db": 3}},
    "cus.positions_m": [[10, 20], [90, 0]],
    "users.positions_m": [[10, 20], [90, 0]],
    "transmitters.positions_m": [[10, 20], [90, 0], [0, 70]],
    "receivers.positions_m": [[10, 30], [80, 0], [0, 60]],
    "radius_m": 90,
    "x_range_m": [20, 70],
    "y_range_m": [20, 70],
    "panel.facing_deg": [200],
    "panel.rows": 4,
    "spatial_correlation": False,
    "irs_exponent": 2.5,
    "element_gain": 0.5,
    "fading_model": "markov",
    "warmup_slots": 0,
    "power_action": "share",
    "channel_model": "rician",
    "irs_action": "elements",
    "allocation": "solver",
    "observation": "state",
    "actions": "discrete",
    "reward": "qos",
    "reward_scope": "team",
    "policies": "central",
    "network": "graph",
    "activation": "tanh",
    "critic": "local",
    "annealing": "geometric",
    "final_critic_lr_share": 0.9,
    "noise": "ornstein-uhlenbeck",
    "max_gradient_norm": 1e-3,
}
BACK = {
    "irs_action": "beams",
    "power_action": "protected",
    "link": "downlink",
    "channel_model": "rayleigh",
    "allocation": "agents",
    "actions": "continuous",
    "reward_scope": "agent",
    "network": "mlp",
    "noise": "gaussian",
    "fading": "independent",
    "layouts": "independent",
}


def steep(distance_m, exponent):
    return distance_m ** -(exponent + 1)


def total(outcome, scenario):
    return outcome.parts()


def changed(key, value):
    for name in (name for name in OTHER if key.endswith(f".{name}")):
        return OTHER[name] if OTHER[name] != value else BACK[name]
    if isinstance(value, list):
        return [changed(key, each) for each in value]
    if isinstance(value, bool):
        return not value
    return value + 1 + value // 2 if isinstance(value, int) else 0.7 * value or 0.1


def scores(experiment):
    table = evaluate("fp", experiment.scenario, draws=12, effort=0.03)
    return table.select_dtypes(float).drop(columns="decision_ms").to_numpy()


def weights(experiment):
    algorithm = algorithm_config(experiment).build_algo()
    algorithm.train()
    found = torch.cat([each.flatten() for each in algorithm.policy.state_dict().values()])
    algorithm.stop()
    return found.numpy()


def check(section, bases, result, may_be_refused=()):
    """No setting is ignored in any base, and each works in some base: refusing all would fail."""
    worked, keys = set(), set()
    for base in (merge({}, base) for base in bases):
        experiment = load_experiment(base)
        before = result(experiment)
        assert np.array_equal(before, result(experiment))
        settings = flatten({section: experiment.dump()[section]})
        for key in settings.keys() - PLUGINS:
            keys.add(key)
            try:
                after = result(load_experiment(merge(base, {key: changed(key, settings[key])})))
            except IrslabError:
                continue
            assert not np.array_equal(before, after), f"{key} is ignored in {base}"
            worked.add(key)
    assert keys - worked == {f"{section}.{key}" for key in may_be_refused}


@pytest.mark.parametrize(
    "bases",
    [
        [
            CELL | MOUNTED,
            CELL | ALL_ON | BLOCKED | dict.fromkeys(ROLES, BOX),
            CELL | {"fading": "fixed", "num_antennas": 2} | dict.fromkeys(ROLES, DISC),
            CELL | MOUNTED | URBAN | {f"{role}.height_m": 1.5 for role in ROLES},
            CELL | MOUNTED | PACKETS,
        ],
        [
            DOWNLINK,
            DOWNLINK | PLACED | ALL_ON | BLOCKED,
            DOWNLINK | PLACED | {"direct_path": False, "fading": "fixed", "users": DISC},
            DOWNLINK | PLACED | URBAN | {"users": BOX | {"height_m": 1.5}},
            DOWNLINK | PLACED | ONLINE,
        ],
    ],
    ids=["d2d", "miso"],
)
def test_scenario_settings(bases):
    check("scenario", [{"scenario": base} for base in bases], scores)


def test_env_settings():
    demanding = CELL | {"cu_min_rate": 8, "d2d_min_rate": 8}
    bases = [
        {"scenario": demanding, "learner": REPLAY, "env": {"irs_action": "rates", "irs_steps": 2}},
        {
            "scenario": demanding,
            "learner": REPLAY | {"algorithm": "dqn"},
            "env.reward": "shortfall",
            "env.irs_action": "beams",
        },
        {"scenario": CELL | PACKETS, "learner": REPLAY},
        {
            "scenario": CELL | {"surface.min_amplitude": 0.2},
            "learner": REPLAY,
            "env.irs_action": "beams",
        },
    ]
    check("env", bases, weights, ["actions"])  # which the algorithm decides


@pytest.mark.parametrize(
    ("learners", "refused"),
    [
        ([REPLAY, REPLAY | {"noise": "ornstein-uhlenbeck"}], []),
        ([REPLAY | {"algorithm": "dqn"}], []),
        ([PPO], ["batch_norm"]),
        ([TINY | {"algorithm": "q-learning"}], ["policies"]),  # it has no central form
        ([TINY | {"algorithm": "model-based"}], ["rollout_slots", "batch_norm"]),
    ],
    ids=["ddpg", "dqn", "ppo", "q-learning", "model-based"],
)
def test_learner_settings(learners, refused):
    bases = [{"scenario": CELL, "env.allocation": "agents", "learner": each} for each in learners]
    with use_general_defaults():
        check("learner", bases, weights, refused)
