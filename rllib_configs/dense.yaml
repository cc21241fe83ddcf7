# Shared blocks with an IRS. The agents choose their blocks and all powers, and weight the rates up
# which the phases take one step in each slot.
name: DDPG, graph
scenario: d2d-dense
env:
  irs_action: rates
  irs_steps: 1
  allocation: agents
  power_action: share
  observation: interference
  slots: 48
learner:
  algorithm: ddpg
  network: graph
  lr: 3.5e-3
  critic_lr: 6e-3
  critic_reads_bid: false
  actor_warmup_updates: 0
  discount: 0.6
  exploration: 0.3
  final_exploration: 0.12
  anneal_steps: 700_000
