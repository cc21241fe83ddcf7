# DDPG with the D2D paper's action: the agents set the phases themselves. It searches one channel,
# in under a minute, and the exact solver sets blocks and powers.
name: DDPG
scenario: d2d
protocol: per-channel search
env: {preset: per-channel, irs_action: elements, allocation: solver}
learner:  # a slow schedule needs smaller steps than the preset's
  preset: per-channel
  lr: 0.008
  critic_lr: 0.002
  final_lr_share: 0.03
  anneal_steps: 256_000
