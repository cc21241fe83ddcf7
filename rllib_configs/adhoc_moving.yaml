# Power control with moving users. Each agent sets its own power once a slot, from its own late
# reports alone: the network passes no messages, and no solver takes part.
name: model-based, local
scenario: ../envs/d2d-adhoc-moving.yaml
env:
  allocation: agents
  observation: interference
  history: 2
learner:
  algorithm: model-based
  network: set
  hidden: [48, 48, 48]
  whiten: true
  num_envs: 8
  rollout_slots: 16
  discount: 1
  lr: 0.004
  final_lr_share: 0.02
  steps_per_iteration: 32_000
validation_draws: 32
test_draws: 50
budget: {steps: 128_000}
