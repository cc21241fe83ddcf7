# Figure 9 of Huang, Mo and Yuen: sum rate against transmit power, with 4 and 10 elements.
name: miso-9
scenario: {preset: miso, num_antennas: 4, num_users: 4}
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
      budget: {steps: 200}
    - name: DDPG, structured
      learner: {num_envs: 16, warmup_steps: 256, updates_per_step: 0.125}
      budget: {steps: 2048}
    - fp
    - joint
  values:
    scenario.power_db: [-15, 0, 15, 30]
    scenario.num_elements: [4, 10]
    scenario.fixed_seed: [0, 1, 2]
figures:
  - {kind: sweep, x: scenario.power_db, group: [scenario.num_elements]}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      scenario.power_db: [-20, -15, -10, -5, 0, 5, 10, 15, 20, 25, 30]
      scenario.num_elements: [4, 10]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
