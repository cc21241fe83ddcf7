# The DDPG of Huang, Mo and Yuen. Remove the protocol line to score it frozen, on unseen channels.
name: DDPG, paper
scenario: miso
protocol: per-channel search
env: {preset: miso-paper}
learner:
  algorithm: ddpg
  preset: miso-paper
budget: {steps: 10_000}
