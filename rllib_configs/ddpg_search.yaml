# What launch/tune_ddpg.py runs: a few minutes on 2 cores. The agents choose blocks and powers.
# Trials are ranked in a crowded cell, as most settings do equally well in the d2d preset.
name: DDPG search
scenario: {preset: d2d, num_cus: 6, num_elements: 16}
mix: [{num_cus: 10, num_elements: 50}]
learner:
  algorithm: ddpg
budget: {steps: 100_000}
search:
  trials: 12
  space:
    learner.lr: {log_uniform: [3e-4, 3e-3]}
    learner.critic_lr: {log_uniform: [1e-3, 7e-3]}
    learner.discount: {uniform: [0.4, 0.95]}
    learner.exploration: {uniform: [0.2, 0.6]}
    learner.network: {choice: [set, graph]}
