scenario: {num_cus: 2, num_pairs: 2, num_elements: 6}
env: {allocation: solver, irs_action: beams, slots: 2}
learner: {hidden: [4], item_width: 2, num_envs: 4, steps_per_iteration: 64, warmup_steps: 0, batch_size: 8, buffer_size: 16, critic_hidden: [4], updates_per_step: 0.25}
budget: {steps: 64}
sweep:
  values: {scenario.knowledge.error_db: [null, -10]}
  methods: [ddpg, random-phases]
resources: {concurrent_trials: 1}
validation_draws: 4
test_draws: 4
