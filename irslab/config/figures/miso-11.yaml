# Figure 11 of Huang, Mo and Yuen: running-mean reward at four learning rates.
name: miso-11
scenario: {preset: miso, num_elements: 8}
protocol: per-channel search
env: {preset: per-channel}
learner: {preset: per-channel, steps_per_iteration: 2048}
budget: {steps: 48_000, label: quick}
sweep:
  methods: [ddpg]
  values:
    learner.lr, learner.critic_lr: [1e-2, 1e-3, 1e-4, 1e-5]
    scenario.fixed_seed: [0, 1, 2]
figures:
  - {kind: curve, y: [running_mean_reward], group: [learner.lr]}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      learner.lr, learner.critic_lr: [1e-2, 1e-3, 1e-4, 1e-5]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
