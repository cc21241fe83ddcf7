# Figure 10 of Huang, Mo and Yuen: the distribution of the sum rate over channels.
name: miso-10
scenario: {preset: miso, num_antennas: 4, num_users: 4}
protocol: per-channel search
env: {preset: per-channel}
learner: {preset: per-channel}
budget: {steps: 32_000, label: quick}
sweep:
  methods: [ddpg]
  values:
    scenario.power_db: [5, 30]
    scenario.num_elements: [4, 10]
    scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7]
figures:
  - {kind: cdf, group: [scenario.power_db, scenario.num_elements]}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      scenario.power_db: [5, 30]
      scenario.num_elements: [4, 10]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49]
