scenario: {preset: d2d-online, num_cus: 1, num_pairs: 3, num_elements: 4, time: {slots: 12}}
learner: {algorithm: dqn, hidden: [4], item_width: 2, num_envs: 4, steps_per_iteration: 64, warmup_steps: 0, batch_size: 8, buffer_size: 16}
budget: {steps: 128}
validation_draws: 4
test_draws: 4
