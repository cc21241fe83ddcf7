"""Stable-Baselines3's PPO as one shared policy, through SuperSuit, scored beside irslab's learners.

Usage: python sb3_supersuit.py OUT [STEPS]. It needs `pip install stable-baselines3 supersuit`.
"""

import sys

import supersuit
from stable_baselines3 import PPO

from irslab.envs import parallel_env
from irslab.evaluation import evaluate, validation_score

# The env has the scenario, observations and actions of irslab's learner in this experiment.
EXPERIMENT = {"scenario": "d2d"}  # or the path of an experiment file
ROUNDS, ENVS = 5, 8


def train(seed: int, steps: int, out: str) -> None:
    env = parallel_env(experiment=EXPERIMENT, reward_scope="agent")
    agents = len(env.possible_agents)
    copies = supersuit.pettingzoo_env_to_vec_env_v1(env)
    copies = supersuit.concat_vec_envs_v1(copies, ENVS, base_class="stable_baselines3")
    copies.seed = lambda seed: copies.venv.reset(seed=ENVS * seed)  # SuperSuit leaves this one out
    model = PPO(
        "MlpPolicy",
        copies,
        1e-3,
        n_steps=32,
        batch_size=256,
        n_epochs=4,
        gamma=0.5,
        seed=seed,
        device="cpu",
    )

    def act(observations):  # (draws, agents, inputs)
        rows = observations.reshape(-1, observations.shape[-1])
        return model.predict(rows, deterministic=True)[0]

    curve = [{"steps": 0, "validation_score": validation_score(act, env=env)}]
    for _ in range(ROUNDS):
        # It counts each agent's step, where irslab counts the environment's.
        model.learn(steps * agents // ROUNDS, reset_num_timesteps=False)
        score = validation_score(act, env=env)
        curve.append({"steps": model.num_timesteps // agents, "validation_score": score})
    evaluate(act, env=env, name="SB3 PPO", training_seed=seed, curve=curve, out=f"{out}/{seed}")


if __name__ == "__main__":
    for seed in range(2):
        train(seed, int(sys.argv[2]) if sys.argv[2:] else 10_240, sys.argv[1])
