scenario: {num_cus: 2, num_pairs: 2, num_elements: 6}
learner: {hidden: [8], num_envs: 4, steps_per_iteration: 64, warmup_steps: 0, batch_size: 8}
budget: {steps: 128}
validation_draws: 4
test_draws: 4
sweep:
  values: {learner.algorithm: [ddpg, dqn]}
