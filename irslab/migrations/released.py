"""Frozen facts of formats 1 and 2, as dotted settings. They must not follow current defaults."""

from typing import Any

Values = dict[str, Any]


def _build_default_placement(role: str) -> Values:
    unset = dict.fromkeys(["positions_m", "radius_m", "x_range_m", "y_range_m"])
    return {role: unset | {"centre_m": [0.0, 0.0], "inner_radius_m": 0.0, "height_m": 0.0}}


# The hop settings whose defaults changed in format 3: before, and after.
RELEASED_HOPS: Values = {
    "panel.rows": 1,
    "panel.facing_deg": None,
    "propagation.irs_exponent": 2.2,
    "propagation.element_gain": 2.0,
}
FORMAT_3_HOPS: Values = dict.fromkeys(RELEASED_HOPS) | {"panel.facing_deg": "station"}
RELEASED_CARRIER_HZ, FORMAT_3_D2D_CARRIER_HZ = 2e9, 700e6

# The settings that format 3 added, by a setting that marks the scenarios which have them. A user's
# system may extend either of ours, so its name does not tell.
FORMAT_3_ADDITIONS: dict[str, Values] = {
    "system": {"panel.tilt_deg": [0.0], "panel.spatial_correlation": None},
    "pairs_per_block": {"noise_figure_db": 0.0, "traffic.warmup_slots": None},
    "user_centre_m": {"noise_figure_db": 0.0},
}

# The scalar values of the scenario presets, without the numbers of users.
RELEASED_PRESETS: dict[str, Values] = {
    "d2d": {},
    "d2d-paper": {"noise_dbm_per_hz": -144, "propagation.irs_exponent": 4, "layouts": "fixed"},
    "d2d-dense": {"num_antennas": 4, "pairs_per_block": None},
    "d2d-online": {
        "cu_min_rate": 2,
        "time.slots": 100,
        "traffic.packets_per_slot": 0.25,
    },
    "d2d-adhoc": {
        "num_elements": 0,
        "pairs_per_block": None,
        "carrier_hz": 2.4e9,
        "d2d_power_dbm": 40,
        "bandwidth_hz": 5e6,
    },
    "miso": {"channel_model": "rayleigh"},
    "miso-geometric": {"channel_model": "rician", "power_db": 0, "noise_db": -120},
    "miso-3d": {
        "channel_model": "rician",
        "panel.rows": 10,
        "panel.facing_deg": [0],
        "propagation.element_gain": 1,
        "noise_db": -115,
    },
}
# The defaults that a released preset relied on, and that its current version overrides.
RELEASED_PRESET_DEFAULTS: dict[str, Values] = {
    "d2d-online": {"time.speed_m_per_s": 3.0, "knowledge.error_db": None}
}

# The default of `learner.anneal_steps` in format 2: in general, and on static D2D with an IRS.
ANNEAL_STEPS = {
    "ddpg": (600_000, 200_000),
    "dqn": (600_000, 200_000),
    "q-learning": (600_000, 100_000),
    "ppo": (300_000, 300_000),
    "model-based": (300_000, 300_000),
}

# What format 1 did where format 2 has a setting.
FORMAT_1_SCENARIO: Values = {
    "panel": {"rows": 1, "facing_deg": None, "height_m": 0.0},
    "station": {"position_m": [0.0, 0.0], "height_m": 0.0, "facing_deg": 0.0},
    "carrier_hz": RELEASED_CARRIER_HZ,
    "propagation.links": {},
    "time": {
        "slots": None,
        "slot_s": 0.005,
        "speed_m_per_s": 3.0,
        "movement": "straight",
        "shadowing_distance_m": 20.0,
        "report_delay_slots": 1,
    },
    "objective": None,
    "amplifier_efficiency": 1.0,
}
FORMAT_1_SYSTEMS: dict[str, Values] = {
    "d2d": {
        "num_antennas": 1,
        "num_blocks": None,
        "pairs_per_block": 1,
        "link": "downlink",
        **_build_default_placement("cus"),
        **_build_default_placement("transmitters"),
        **_build_default_placement("receivers"),
        "cu_weights": None,
        "pair_weights": None,
        "traffic": {"packets_per_slot": None, "packet_size": 16.0, "deadline_slots": 5},
    },
    "miso": _build_default_placement("users"),
}
FORMAT_1_ENV: Values = {"irs_steps": 1, "history": 1, "prices": False}
FORMAT_1_LEARNER: Values = {"callbacks": None, "annealing": "linear"}
FORMAT_1_ALGORITHMS: dict[str, Values] = {
    "ddpg": {
        "network_options": None,
        "final_critic_lr_share": None,
        "critic_reads_bid": False,
        "whiten_batches": False,
        "actor_warmup_updates": 0,
    },
    "dqn": {"network_options": None},
    "q-learning": {},
    "model-based": {"network_options": None},
}
FORMAT_1_LABELS = {
    "ddpg": "DDPG",
    "dqn": "DQN",
    "q-learning": "Q-learning",
    "model-based": "model-based",
}
FORMAT_1_SOLVERS = (
    *("random", "random-phases", "no-irs", "scheme-1", "scheme-2", "joint", "exhaustive"),
    *("wmmse", "fp-zf"),
)

# With a channel file, format 2 reset the settings that only simulate channels. Format 1 kept them.
FILE_SCENARIO: Values = {
    "irs_positions_m": None,
    "propagation": {
        "gain_at_1m": 0.01,
        "direct_exponent": 4.0,
        "irs_exponent": 2.2,
        "element_gain": 2.0,
        "shadowing_db": 8.0,
        "path_loss": None,
    },
    "layouts": "independent",
    "layout_correlation": 0.999,
    "fading": "independent",
    "fading_correlation": 0.9,
    "fixed_seed": 0,
}
FILE_SYSTEMS: dict[str, Values] = {
    "d2d": {
        "propagation.rician_factor": 0.0,
        "cell_radius_m": 500.0,
        "inner_radius_m": 10.0,
        "pair_distance_m": [10.0, 50.0],
    },
    "miso": {
        "propagation.rician_factor": 10.0,
        "channel_model": "rayleigh",
        "user_centre_m": [60.0, 0.0],
        "user_radius_m": 10.0,
    },
}
