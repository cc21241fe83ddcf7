# What launch/tune_dqn.py runs: a few minutes on 2 cores. The agents choose blocks and powers.
name: DQN search
scenario: d2d
learner:
  algorithm: dqn
budget: {steps: 60_000}
search:
  trials: 10
  space:
    learner.lr: {log_uniform: [1e-3, 6e-3]}
    learner.discount: {uniform: [0.3, 0.9]}
    learner.exploration: {uniform: [0.03, 0.3]}
    learner.critic: {choice: [sum, local]}
    env.levels: {choice: [2, 3, 5]}
