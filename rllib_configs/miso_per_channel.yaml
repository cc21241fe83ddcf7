# DDPG with the action of Huang, Mo and Yuen: the beamformer and the reflections themselves. It
# searches one channel, in under a minute. miso_paper.yaml has the paper's literal settings.
name: DDPG
scenario: miso
protocol: per-channel search
env: {preset: per-channel, irs_action: elements}
learner:  # a slow schedule needs smaller steps than the preset's
  preset: per-channel
  lr: 0.004
  critic_lr: 0.002
  final_lr_share: 0.03
  exploration: 0.08
  final_exploration: 0.0015
  anneal_steps: 600_000
