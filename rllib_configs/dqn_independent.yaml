# A policy for each pair. The agents steer the IRS, and choose their blocks and powers.
name: DQN, independent
scenario: d2d
env:
  allocation: agents  # with 'solver', the exact solver sets blocks and powers
learner:
  algorithm: dqn
  policies: independent
