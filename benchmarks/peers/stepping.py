"""Environment steps a second, resets included, with actions drawn beforehand."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.peers.timing import per_second

# gym-d2d's own problem: an uplink whose blocks any number of pairs may share, and no IRS.
PLAIN = {"link": "uplink", "pairs_per_block": None, "num_elements": 0}
SLOTS = 10  # as in gym-d2d's episodes


def _cell(users: int, irs: bool) -> dict[str, Any]:
    return {"num_cus": users, "num_pairs": users} | ({} if irs else PLAIN)


def ours(users: int, irs: bool, **settings: Any) -> float:
    from irslab.envs import parallel_env

    env = parallel_env(_cell(users, irs), slots=SLOTS, **settings)
    env.reset(seed=0)
    plays = [{name: env.action_space(name).sample() for name in env.agents} for _ in range(SLOTS)]
    return rate(env, plays)


def ours_batched(users: int, irs: bool, num_envs: int = 256, **settings: Any) -> float:
    from irslab.envs import batched_env

    env = batched_env(_cell(users, irs), num_envs, slots=SLOTS, **settings)
    env.reset(seed=0)
    plays = np.random.default_rng(0).uniform(-1, 1, (SLOTS, *env.action_shape))
    return env.num_envs * rate(env, plays.astype(np.float32))


ours_large_batch = partial(ours_batched, num_envs=1024)


def gym_d2d(users: int) -> float:
    from gym_d2d.envs import D2DEnv

    env = D2DEnv({"num_cues": users, "num_due_pairs": users, "num_rbs": users})
    links = env.reset()
    plays = [{link: env.action_space[link[:3]].sample() for link in links} for _ in range(SLOTS)]
    return rate(env, plays)


def rate(env: Any, plays: Any) -> float:
    def episode() -> int:
        env.reset()
        for actions in plays:
            env.step(actions)
        return len(plays)

    return per_second(episode)
