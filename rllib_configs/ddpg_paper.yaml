# The D2D paper's form: its whole state, its action, and Table 2.
name: DDPG, paper
scenario: d2d-paper
env: {preset: paper}
learner:
  algorithm: ddpg
  preset: paper
  policies: central
budget: {steps: 10_000}
