# PPO with one policy for all pairs, who steer the IRS and choose their blocks and powers.
scenario: d2d
learner:
  algorithm: ppo
  critic: sum  # 'local' is IPPO, and 'central' MAPPO
