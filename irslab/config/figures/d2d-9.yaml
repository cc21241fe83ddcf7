# Figure 9 of the D2D paper: served SE against the Rician factor.
name: d2d-9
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
    scenario.propagation.rician_factor: [0.1, 1, 10, 100]
figures:
  - {kind: sweep, x: scenario.propagation.rician_factor, log_x: true}

full:
  test_draws: 500
  learner: {anneal_steps: 1_000_000}
  budget: {steps: 1_000_000, label: full}
  sweep:
    seeds: [0, 1, 2, 3, 4]
    values:
      scenario.propagation.rician_factor: [0.1, 0.3, 1, 3, 10, 30, 100]
