# Figure 8 of Huang, Mo and Yuen: running-mean reward for four numbers of elements.
name: miso-8
scenario: {preset: miso, num_antennas: 4, num_users: 4}
protocol: per-channel search
env: {preset: per-channel}
learner: {preset: per-channel, steps_per_iteration: 2048}
budget: {steps: 48_000, label: quick}
sweep:
  methods: [ddpg]
  values:
    scenario.num_elements: [4, 10, 20, 30]
    scenario.fixed_seed: [0, 1, 2]
figures:
  - {kind: curve, y: [running_mean_reward], group: [scenario.num_elements]}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      scenario.num_elements: [4, 10, 20, 30]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
