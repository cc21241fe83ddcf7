from irslab.config.experiment import experiment_data, load_experiment, overlay

MINE = "tests.own.mine"
CELL = {"num_cus": 2, "num_pairs": 3, "num_elements": 5}
SMALL = {
    "scenario": CELL,
    "env": {"irs_action": "beams"},
    "validation_draws": 8,
    "test_draws": 8,
    "budget": {"steps": 256},
}
ARRAYS = {"num_envs": 4, "steps_per_iteration": 128, "batch_size": 16}
DDPG = ARRAYS | {"algorithm": "ddpg", "warmup_steps": 32}
PPO = ARRAYS | {"algorithm": "ppo"}
STOCK_PPO = {
    "algorithm": "rllib:PPO",
    "train_batch_size_per_learner": 128,
    "num_epochs": 1,
    "steps_per_iteration": 128,
    "model_config": {"fcnet_hiddens": [8]},
}


def small_data(**changes):
    return experiment_data(overlay(SMALL, changes))


def small(**changes):
    return load_experiment(small_data(**changes))
