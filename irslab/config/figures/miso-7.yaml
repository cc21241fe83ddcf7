# Figure 7 of Huang, Mo and Yuen: running-mean reward at five powers.
name: miso-7
scenario: {preset: miso, num_elements: 8}
protocol: per-channel search
env: {preset: per-channel}
learner: {preset: per-channel, steps_per_iteration: 2048}
budget: {steps: 48_000, label: quick}
sweep:
  methods: [ddpg]
  values:
    scenario.power_db: [-10, 0, 10, 20, 30]
    scenario.fixed_seed: [0, 1, 2]
figures:
  - {kind: curve, y: [running_mean_reward], group: [scenario.power_db]}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      scenario.power_db: [-10, 0, 10, 20, 30]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
