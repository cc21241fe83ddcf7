# Figure 5 of the D2D paper: served SE against the number of CUs.
name: d2d-5
scenario: {preset: d2d}
test_draws: 50
validation_draws: 32
learner: {steps_per_iteration: 10_240}
budget: {steps: 30_000, label: quick}
sweep:
  seeds: [0, 1, 2]
  train_once: true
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
  values:
    scenario.num_cus: [5, 10, 15, 25]
figures:
  - {kind: sweep, x: scenario.num_cus}

full:
  test_draws: 500
  learner: {anneal_steps: 1_000_000}
  budget: {steps: 1_000_000, label: full}
  sweep:
    seeds: [0, 1, 2, 3, 4]
    values:
      scenario.num_cus: [5, 10, 15, 20, 25]
