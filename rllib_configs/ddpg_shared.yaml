# One policy for all pairs. The agents steer the IRS, and choose their blocks and powers.
name: DDPG, shared
scenario: d2d
env:
  allocation: agents  # with 'solver', the exact solver sets blocks and powers
learner:
  algorithm: ddpg
  policies: shared
