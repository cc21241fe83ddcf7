scenario: {num_cus: 2, num_pairs: 2, num_elements: 6}
mix: [{num_elements: 4}, {preset: d2d-paper, num_cus: 2, num_pairs: 2, num_elements: 4}]
env: {slots: 2, irs_steps: 1}
learner: {hidden: [4], item_width: 2, num_envs: 4, steps_per_iteration: 64, warmup_steps: 0, batch_size: 8, buffer_size: 16, critic_hidden: [4], updates_per_step: 0.25}
budget: {steps: 128}
validation_draws: 4
test_draws: 4
