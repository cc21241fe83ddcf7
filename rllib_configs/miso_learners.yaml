# The MISO policies of docs/results.md, frozen and scored on unseen channels.
name: MISO learners
scenario: miso
env: {allocation: agents}
sweep:
  seeds: [0, 1, 2]
  methods:
    - name: model-based, 3 slots
      env: {slots: 3}
      learner: {algorithm: model-based, network: mlp, hidden: [32, 32]}
      budget: {steps: 200_000}
    - {name: "model-based, 8 slots", learner: {algorithm: model-based}, budget: {steps: 200_000}}
    - {name: "DDPG, structured", budget: {steps: 300_000}}
    - name: DDPG, paper
      env: {preset: miso-paper}
      learner: {preset: miso-paper, steps_per_iteration: 1000}
      budget: {steps: 4000}
    - joint
