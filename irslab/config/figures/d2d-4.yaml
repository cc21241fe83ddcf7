# Figure 4 of the D2D paper: how the three learners converge.
name: d2d-4
scenario: {preset: d2d}
test_draws: 100
validation_draws: 64
learner: {steps_per_iteration: 2048}
budget: {steps: 40_000, label: quick}
sweep:
  methods:
    - name: Q-learning, allocation by solver
      env: {allocation: solver}
      learner: {algorithm: q-learning, policies: shared}
    - dqn
    - ddpg
    - scheme-1
    - scheme-2
    - fp
    - joint
  seeds: [0, 1, 2]
figures:
  - {kind: curve}

full:
  test_draws: 500
  learner: {anneal_steps: 1_000_000, steps_per_iteration: 51_200}
  budget: {steps: 1_000_000, label: full}
  sweep:
    seeds: [0, 1, 2, 3, 4]
