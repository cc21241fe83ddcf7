"""DQN's steps a second. Both sides have 8 environments, 256 x 256 networks, and make one update
a step on the same number of rows.
"""

import itertools
from typing import Any

from benchmarks.peers.timing import per_second

ENVS, HIDDEN, WARMUP, STEPS_A_CALL = 8, [256, 256], 128, 128
DQN_ROWS = 60
DQN_ENV = {"allocation": "solver", "actions": "discrete", "levels": 3}


def rate_of(data: dict[str, Any], counter: str) -> float:
    """The learner's `steps` or `updates` a second, with bids on beams unless `data` differs."""
    from irslab.config.experiment import load_experiment
    from irslab.launch.session import ray_session
    from irslab.rllib_configs import algorithm_config

    with ray_session():
        experiment = load_experiment({"env": {"irs_action": "beams"}}, **data)
        algorithm = algorithm_config(experiment).build_algo()

        def iteration() -> int:
            before = getattr(algorithm.learner, counter)
            algorithm.train()
            return getattr(algorithm.learner, counter) - before

        iteration()
        return per_second(iteration)


def our_dqn(policies: str) -> float:
    # Our batch counts steps of all ten agents, so a shared policy gets ten rows from each.
    steps = DQN_ROWS // 10 if policies == "shared" else DQN_ROWS
    learner = {"algorithm": "dqn", "policies": policies, "critic": "local", "batch_size": steps}
    learner |= {"network": "mlp", "hidden": HIDDEN, "num_envs": ENVS, "rollout_slots": 1}
    learner |= {"updates_per_step": 1, "warmup_steps": WARMUP, "steps_per_iteration": STEPS_A_CALL}
    return rate_of({"env": DQN_ENV, "learner": learner}, "updates")


def rllib_dqn(policies: str) -> float:
    from gymnasium.spaces import Discrete
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
    from ray.tune.registry import register_env

    from irslab.envs import parallel_env
    from irslab.launch.session import ray_session

    def make_env(_: object) -> ParallelPettingZooEnv:
        """RLlib's DQN takes one discrete action, so it picks among the 81 combinations."""
        env, combinations = parallel_env(**DQN_ENV), list(itertools.product(range(3), repeat=4))
        env.action_spaces = {agent: Discrete(len(combinations)) for agent in env.possible_agents}
        step = env.step
        env.step = lambda actions: step({agent: combinations[n] for agent, n in actions.items()})
        return ParallelPettingZooEnv(env)

    def policy_of(agent: str, *_: object, **__: object) -> str:
        return "shared" if policies == "shared" else agent

    register_env("irslab", make_env)
    config = (
        DQNConfig()
        .environment("irslab")
        .env_runners(num_envs_per_env_runner=ENVS, rollout_fragment_length=1)
        .multi_agent(
            policies={policy_of(f"pair_{n}") for n in range(10)}, policy_mapping_fn=policy_of
        )
        .rl_module(
            model_config={
                "fcnet_hiddens": HIDDEN,
                "head_fcnet_hiddens": [],
                "fcnet_activation": "relu",
            }
        )
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=4 * ENVS)
        .training(
            train_batch_size_per_learner=DQN_ROWS,
            training_intensity=DQN_ROWS,
            num_steps_sampled_before_learning_starts=WARMUP,
            replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 20_000},
        )
    )
    with ray_session():
        algorithm, updates = config.build_algo(), []
        update = algorithm.learner_group.update
        algorithm.learner_group.update = lambda **batch: updates.append(1) or update(**batch)

        def iteration() -> int:
            updates.clear()
            algorithm.train()
            return len(updates)

        while not iteration():
            pass
        assert iteration() == 4 * ENVS, "RLlib does not make one update a step"
        return per_second(iteration)
