# Figure 4 of Huang, Mo and Yuen: sum rate against transmit power, at two sizes.
name: miso-4
scenario: {preset: miso}
protocol: per-channel search
budget: {steps: 64_000, label: quick}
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
    - wmmse
    - fp-zf
    - fp
    - joint
  values:
    scenario.power_db: [-15, 0, 15, 30]
    scenario.num_elements, scenario.num_antennas, scenario.num_users: [8, 32]
    scenario.fixed_seed: [0, 1, 2]
figures:
  - {kind: sweep, x: scenario.power_db, group: [scenario.num_elements]}

full:
  budget: {steps: 192_000, label: full}
  sweep:
    values:
      scenario.power_db: [-20, -15, -10, -5, 0, 5, 10, 15, 20, 25, 30]
      scenario.num_elements, scenario.num_antennas, scenario.num_users: [8, 32]
      scenario.fixed_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
