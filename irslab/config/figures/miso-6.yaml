# Figure 6 of Huang, Mo and Yuen: instant and running-mean reward at two powers.
name: miso-6
scenario: {preset: miso, num_elements: 8}
protocol: per-channel search
env: {preset: per-channel}
learner: {preset: per-channel, steps_per_iteration: 1024}
budget: {steps: 64_000, label: quick}
sweep:
  methods: [ddpg]
  values:
    scenario.power_db: [5, 20]
    scenario.fixed_seed: [0, 1, 2]
figures:
  - {kind: curve, y: [running_mean_reward, reward], group: [scenario.power_db]}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      scenario.power_db: [5, 20]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
