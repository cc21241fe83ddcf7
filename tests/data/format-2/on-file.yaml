channels: {train: ../format-1/on-file.npz}
learner: {hidden: [4], item_width: 2, num_envs: 4, steps_per_iteration: 64, warmup_steps: 0, batch_size: 8, buffer_size: 16, critic_hidden: [4], updates_per_step: 0.25}
budget: {steps: 64}
validation_draws: 4
test_draws: 4
