"""Settings that would be misread or ignored are refused, with advice that is right."""

import pytest

from irslab.config import load_scenario
from irslab.config.evaluation import Evaluation
from irslab.config.experiment import experiment_data, load_experiment
from irslab.config.jobs import plan
from irslab.envs import parallel_env
from irslab.errors import IrslabError


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ({"propagation.rician_factor": "13 dB"}, "write 19.9526$"),
        ({"propagation.rician_factor_db": 13}, "'rician_factor: 19.9526'"),
        ({"rician_factor_db": 13}, "'propagation.rician_factor: 19.9526'"),
        ({"preset": "miso", "power_dbm": 20}, "'power_db: -10', whose unit is dBW"),
        ({"preset": "miso", "power_db": "20 dBm"}, "write -10$"),
        ({"preset": "miso", "power_db": "20 dB"}, "write 20$"),
        ({"preset": "miso", "noise_dbm": -90}, "'noise_db: -120'"),
        ({"cu_power_dbm": "0.1 W"}, "write 20$"),
        ({"cu_power_w": 1}, "'cu_power_dbm: 30'"),
        ({"bandwidth_hz": "180 kHz"}, "write 180000$"),
        ({"cell_radius_km": 0.5}, "'cell_radius_m: 500'"),
        ({"irs_positions_m": [["1 km", 0]]}, "write 1000$"),
        ({"noise_dbm": -114}, "'noise_dbm_per_hz', whose unit is dBm/Hz"),
        ({"cu_power_dbm": "24 dB"}, "which is dBm$"),
        ({"cu_min_rate": "3 dB"}, "a plain number"),
    ],
    ids=str,
)
def test_advice_gives_the_converted_value(typed, advice):
    with pytest.raises(IrslabError, match=advice):
        load_scenario(typed)


@pytest.mark.parametrize("read", [load_scenario, Evaluation.of, parallel_env])
@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"fading_correlation": 0.9}, "fading_correlation: has no effect.*'fading: correlated'"),
        ({"fading": "independent", "fading_correlation": 0.5}, "fading_correlation: has no effect"),
        ({"preset": "miso", "user_centre_m": [9, 9]}, "user_centre_m: .*'channel_model: rician'"),
        ({"surface.phase_bits": 1, "surface": {"phase_bits": 2}}, "phase_bits: .* given twice"),
    ],
    ids=str,
)
def test_a_scenario_is_checked_wherever_it_is_read(read, typed, message):
    with pytest.raises(IrslabError, match=message):
        read(typed)


FILES = {"channels": {"train": "a.npz"}}


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"learner": {"algorithm": "model-based", "rollout_slots": 4}}, "rollout_slots: has no"),
        ({"learner.lr": 0.1, "learner": {"lr": 0.2}}, "learner.lr: this setting is given twice"),
        ({"mix": [{"fading_correlation": 0.5}]}, "fading_correlation: has no effect"),
        (FILES | {"scenario.propagation.irs_exponent": 3}, "irs_exponent: .*not files"),
        (FILES | {"sweep": {"values": {"scenario.num_cus": [2, 3]}}}, "the channel files decide"),
        (
            FILES | {"sweep": {"values": {"scenario.propagation.rician_factor": [1, 10]}}},
            "rician_factor: has no effect",
        ),
        ({"seed": 7, "sweep": {"seeds": [0, 1]}}, "seed: has no effect beside sweep.seeds"),
        ({"sweep": {"methods": ["joint"], "values": {"learner.lr": [0.1]}}}, "no method .* learns"),
        ({"sweep": {"values": {"env.slots": [1], "env.slots, env.levels": [2]}}}, "given twice"),
        ({"search": {"space": {"env.cu_penalty": {"uniform": [1, 2]}}}}, "cu_penalty: has no"),
        ({"sweep": {}, "figures": [{"kind": "cdf", "x": "env.slots"}]}, "x: has no effect"),
    ],
    ids=str,
)
def test_a_study_refuses_what_none_of_its_runs_would_use(typed, message):
    with pytest.raises(IrslabError, match=message):
        plan(experiment_data(typed))


def test_a_setting_that_some_runs_use_is_accepted():
    sweep = {"values": {"scenario.fading": ["independent", "correlated"]}}
    typed = {"scenario.fading_correlation": 0.5, "env.levels": 3}
    jobs = plan(experiment_data(typed | {"sweep": sweep | {"methods": ["ddpg", "dqn"]}}))[1]
    assert {job.experiment.scenario.fading_correlation for job in jobs} == {0.5}


@pytest.mark.parametrize("algorithm", ["ddpg", "dqn", "q-learning", "model-based"])
@pytest.mark.parametrize("preset", ["d2d-paper", "miso"])
def test_a_file_that_writes_out_every_default_is_accepted(preset, algorithm):
    experiment = load_experiment(scenario=preset, learner={"algorithm": algorithm})
    assert load_experiment(experiment.dump()) == experiment


def test_a_methods_seed_is_its_own():
    methods = ["ddpg", {"name": "Other", "seed": 7}]
    jobs = plan({"sweep": {"methods": methods, "seeds": [0, 1]}})[1]
    assert [(job.name, job.experiment.seed) for job in jobs] == [
        ("DDPG", 0),
        ("DDPG", 1),
        ("Other", 7),
    ]


@pytest.mark.parametrize(
    ("sweep", "names"),
    [
        ({"values": {"learner.algorithm": ["ddpg", "dqn"]}}, ["DDPG", "DQN"]),
        ({"methods": ["no-irs", "joint"]}, ["no-irs", "joint"]),
    ],
)
def test_runs_and_sweeps_have_their_own_names(sweep, names):
    study, jobs = plan({"sweep": sweep})
    assert [job.name for job in jobs] == names
    assert all(job.folder.startswith(job.name) for job in jobs)
    assert study.name == ", ".join(names)
