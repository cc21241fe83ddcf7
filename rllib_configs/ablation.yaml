# What each design choice adds: shared DDPG on a short budget, with one thing changed at a time.
name: ablation
scenario: d2d
env:
  allocation: solver
  irs_action: beams  # which leaves more to learn than bids on rates
learner:  # DDPG's general settings, not those that were searched for bids on rates
  lr: 3.5e-3
  critic_lr: 6e-3
  discount: 0.96
  exploration: 0.23
  critic_reads_bid: false
  actor_warmup_updates: 0
budget: {steps: 120_000}
sweep:
  seeds: [0, 1, 2]
  methods:
    - {name: unchanged}
    - {name: elements instead of beams, env: {irs_action: elements}}
    - {name: reward is the score not its gain, env: {reward_gain: false}}
    - {name: 4 slots, env: {slots: 4}}
    - {name: local critics, learner: {critic: local}}
    - {name: central critic, learner: {critic: central}}
    - {name: one central agent, learner: {policies: central}}
    - {name: graph network, learner: {network: graph}}
    - {name: TD3, learner: {twin_critics: true, policy_delay: 2, target_noise: 0.1}}
    - {name: agents allocate, env: {allocation: agents}}
    - {name: agents allocate with a flat network, env: {allocation: agents}, learner: {network: mlp}}
