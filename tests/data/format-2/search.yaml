scenario: {num_cus: 2, num_pairs: 2, num_elements: 6, knowledge: {error_db: -10}}
env: {allocation: solver, slots: 2}
learner: {hidden: [4], item_width: 2, num_envs: 4, steps_per_iteration: 64, warmup_steps: 0, batch_size: 8, buffer_size: 16, critic_hidden: [4], updates_per_step: 0.25}
budget: {steps: 64}
search:
  trials: 2
  early_stopping: false
  space: {env.irs_action: {choice: [beams, rates]}, learner.lr: {log_uniform: [1e-3, 1e-2]}}
resources: {concurrent_trials: 1}
validation_draws: 4
test_draws: 4
