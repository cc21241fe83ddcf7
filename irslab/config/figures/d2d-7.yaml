# Figure 7 of the D2D paper: served SE against the pairs' minimum rate.
name: d2d-7
scenario: {preset: d2d}
defaults: 1  # bids on beams, and the general settings
test_draws: 50
validation_draws: 64
budget: {steps: 100_000, label: quick}
sweep:
  methods: [q-learning, dqn, ddpg, scheme-1, scheme-2, joint]
  values:
    scenario.d2d_min_rate: [0.3, 8, 14, 20]
figures:
  - {kind: sweep, x: scenario.d2d_min_rate}

full:
  test_draws: 500
  learner: {anneal_steps: 2_000_000}
  budget: {steps: 2_000_000, label: full}
  sweep:
    seeds: [0, 1, 2, 3, 4]
    values:
      scenario.d2d_min_rate: [0.3, 2, 5, 8, 11, 14, 17, 20]
