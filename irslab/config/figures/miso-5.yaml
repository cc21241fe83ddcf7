# Figure 5 of Huang, Mo and Yuen: sum rate against the number of elements.
name: miso-5
scenario: {preset: miso, num_antennas: 64, num_users: 64}
protocol: per-channel search
budget: {steps: 32_000, label: quick}
sweep:
  methods:
    - name: DDPG
      env: {preset: per-channel}
      learner: {preset: per-channel}
    - name: DDPG, paper's settings
      env: {preset: miso-paper}
      learner: {preset: miso-paper}
      budget: {steps: 100}
    - name: DDPG, structured
      learner: {num_envs: 16, warmup_steps: 256, updates_per_step: 0.125}
      budget: {steps: 1024}
    - wmmse
    - fp-zf
    - fp
    - joint
  values:
    scenario.num_elements: [10, 100, 200]
    scenario.fixed_seed: [0, 1, 2]
figures:
  - {kind: sweep, x: scenario.num_elements}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      scenario.num_elements: [10, 25, 50, 75, 100, 150, 200]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
