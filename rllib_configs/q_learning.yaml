# Algorithm 1 of the D2D paper: a table for each pair. Its tables are too coarse to choose blocks.
scenario: d2d
env: {allocation: solver}
learner:
  algorithm: q-learning
