# Figure 6 of the D2D paper: served SE against the number of pairs.
name: d2d-6
scenario: {preset: d2d}
defaults: 1  # bids on beams, and the general settings
test_draws: 50
validation_draws: 64
budget: {steps: 100_000, label: quick}
sweep:
  methods: [q-learning, dqn, ddpg, scheme-1, scheme-2, joint]
  values:
    scenario.num_pairs: [5, 10, 20, 35]
figures:
  - {kind: sweep, x: scenario.num_pairs}

full:
  test_draws: 500
  learner: {anneal_steps: 2_000_000}
  budget: {steps: 2_000_000, label: full}
  sweep:
    seeds: [0, 1, 2, 3, 4]
    values:
      scenario.num_pairs: [5, 10, 15, 20, 25, 30, 35]
