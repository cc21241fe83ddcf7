# Lost packets against load on d2d-online, with and without the IRS. The learner is that of
# rllib_configs/online.yaml, trained at each point. Of the textbook rules, m-lwdf is best at light
# loads and max-rate at heavy ones.
name: lost-packets
scenario: {preset: d2d-online}
test_draws: 100
budget: {steps: 192_000, label: quick}
sweep:
  seeds: [0, 1, 2]
  methods:
    - name: DDPG
      env: {prices: true}
      learner:
        critic: local
        discount: 0.92
        lr: 0.001
        critic_lr: 0.002
        target_rate: 0.03
        exploration: 0.15
        final_exploration: 0.05
        final_lr_share: 0.03
        steps_per_iteration: 32_000
    - index-rule
    - m-lwdf
    - max-rate
  values:
    scenario.traffic.packets_per_slot: [0.1, 0.15, 0.2, 0.25, 0.3]
    scenario.num_elements: [0, 50]
figures:
  - {kind: sweep, x: scenario.traffic.packets_per_slot, group: [scenario.num_elements]}

full:
  test_draws: 500
  budget: {steps: 600_000, label: full}
  sweep: {seeds: [0, 1, 2, 3, 4]}
