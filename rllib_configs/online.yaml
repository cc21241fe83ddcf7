# Packets with deadlines, moving users and late reports. Each pair bids what being served is worth
# to it, and pays the price of its block, so it can learn from its own packets alone. Model-free.
name: DDPG with prices
scenario: d2d-online
env:
  prices: true
learner:
  algorithm: ddpg
  critic: local
  discount: 0.92
  lr: 0.001
  critic_lr: 0.002
  target_rate: 0.03
  exploration: 0.15
  final_exploration: 0.05
  final_lr_share: 0.03
budget: {steps: 512_000}
