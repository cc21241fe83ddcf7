# Figure 8 of the D2D paper: served SE against the number of elements.
name: d2d-8
scenario: {preset: d2d}
defaults: 1  # bids on beams, and the general settings
test_draws: 50
validation_draws: 64
budget: {steps: 100_000, label: quick}
sweep:
  methods: [q-learning, dqn, ddpg, scheme-1, scheme-2, joint]
  values:
    scenario.num_elements: [10, 25, 50, 100]
figures:
  - {kind: sweep, x: scenario.num_elements}

full:
  test_draws: 500
  learner: {anneal_steps: 2_000_000}
  budget: {steps: 2_000_000, label: full}
  sweep:
    seeds: [0, 1, 2, 3, 4]
    values:
      scenario.num_elements: [10, 20, 30, 50, 75, 100, 150, 200]
