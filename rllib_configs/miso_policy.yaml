# Our structured MISO policy: each user is an agent. It is scored frozen, on unseen channels.
name: model-based
scenario: miso
env: {allocation: agents, slots: 3}
learner:
  algorithm: model-based
  network: mlp
  hidden: [32, 32]
budget: {steps: 200_000}
