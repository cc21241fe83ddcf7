channels: {train: on-file.npz}
learner: {hidden: [8], critic_hidden: [8], num_envs: 4, steps_per_iteration: 64, warmup_steps: 0}
budget: {steps: 64}
resources: {checkpoint_seconds: 1000}
