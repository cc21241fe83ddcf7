# Figure 12 of Huang, Mo and Yuen: running-mean reward at four decay rates of the learning rate.
name: miso-12
scenario: {preset: miso, num_elements: 8}
protocol: per-channel search
env: {preset: per-channel}
learner: {preset: per-channel, steps_per_iteration: 2048}
budget: {steps: 48_000, label: quick}
sweep:
  methods: [ddpg]
  values:
    learner.lr_decay: [1e-3, 1e-4, 1e-5, 1e-6]
    scenario.fixed_seed: [0, 1, 2]
figures:
  - {kind: curve, y: [running_mean_reward], group: [learner.lr_decay]}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      learner.lr_decay: [1e-3, 1e-4, 1e-5, 1e-6]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
