# Power control for 50 pairs on one block. Each agent sets its own power from what it measures and
# what its strongest interferers and victims tell it; no solver takes part.
name: model-based, graph
scenario: d2d-adhoc
env:
  allocation: agents
  observation: interference
  slots: 12
learner:
  algorithm: model-based
  network: graph
  hidden: [32, 32]
budget: {steps: 150_000}
