# Every scheduling rule on d2d-online, beside DDPG and DQN as they come. For the best learner, train
# online.yaml into a folder next to this study's, and report on both.
name: d2d-online
scenario: d2d-online
budget: {steps: 320_000}
sweep:
  seeds: [0, 1, 2]
  methods: [ddpg, dqn, max-rate, max-weight, edf, m-lwdf, index-rule, index-rule-current]
