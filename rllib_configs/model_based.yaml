# Gradients through the simulator. The smaller surfaces teach it what to do in a crowded cell.
name: model-based
scenario: d2d
mix:
  - {num_elements: 20}
  - {num_cus: 10, num_pairs: 14, num_elements: 25}
env:
  allocation: solver
  slots: 12
learner:
  algorithm: model-based
