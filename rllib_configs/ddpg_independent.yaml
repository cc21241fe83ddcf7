# A policy for each pair. The agents steer the IRS, and the exact solver sets blocks and powers.
# The learner's defaults are the winner of ddpg_search.yaml.
name: DDPG, independent
scenario: d2d
env:
  allocation: solver  # with 'agents', they choose blocks and powers too
learner:
  algorithm: ddpg
  policies: independent
