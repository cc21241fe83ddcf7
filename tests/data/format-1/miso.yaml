scenario: {preset: miso, num_antennas: 2, num_users: 2, num_elements: 6}
learner:
  {hidden: [8], critic_hidden: [8], item_width: 4, num_envs: 4, steps_per_iteration: 64,
   warmup_steps: 0, updates_per_step: 0.25, batch_size: 8, buffer_size: 32}
budget: {steps: 128}
validation_draws: 9
test_draws: 9
