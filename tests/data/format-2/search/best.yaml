# irslab writes this file again only while it is unedited: 81be695a
name: DDPG
scenario:
  system: d2d
  num_elements: 6
  irs_positions_m:
  panel:
    rows: 1
    facing_deg:
    height_m: 0.0
  station:
    position_m:
    - 0.0
    - 0.0
    height_m: 0.0
  propagation:
    gain_at_1m: 0.01
    direct_exponent: 4.0
    irs_exponent: 2.2
    element_gain: 2.0
    shadowing_db: 8.0
    rician_factor: 10.0
    path_loss:
  surface:
    phase_bits:
    min_amplitude: 1.0
    phase_noise_kappa:
  knowledge:
    error_db: -10.0
    ageing_correlation: 1.0
  time:
    slots:
  objective:
  layouts: independent
  draws_per_layout: 1
  fading: independent
  circuit_power_w: 1.0
  element_power_w: 0.005
  amplifier_efficiency: 1.0
  num_cus: 2
  num_pairs: 2
  num_antennas: 1
  num_blocks:
  pairs_per_block: 1
  link: downlink
  cell_radius_m: 500.0
  inner_radius_m: 10.0
  pair_distance_m:
  - 10.0
  - 50.0
  cus:
    positions_m:
    radius_m:
    x_range_m:
    y_range_m:
    height_m: 0.0
  transmitters:
    positions_m:
    radius_m:
    x_range_m:
    y_range_m:
    height_m: 0.0
  receivers:
    positions_m:
    radius_m:
    x_range_m:
    y_range_m:
    height_m: 0.0
  cu_power_dbm: 24.0
  d2d_power_dbm: 24.0
  cu_min_rate: 0.3
  d2d_min_rate: 0.3
  cu_weights:
  pair_weights:
  bandwidth_hz: 180000.0
  noise_dbm_per_hz: -174.0
  traffic:
    packets_per_slot:
mix: []
channels:
env:
  irs_action: rates
  irs_steps: 5
  allocation: solver
  observation: local
  actions: continuous
  slots: 2
  reward: served
  reward_scope: agent
  reward_gain: true
learner:
  algorithm: ddpg
  policies: shared
  steps_per_iteration: 64
  callbacks:
  num_envs: 4
  rollout_slots: 8
  lr: 0.001528489111467036
  exploration: 0.41
  final_exploration: 0.17
  final_lr_share: 0.1
  annealing: linear
  network: set
  network_options:
  hidden:
  - 4
  item_width: 2
  activation: relu
  batch_norm: false
  whiten: false
  weight_decay: 0.0
  lr_decay: 0.0
  max_gradient_norm:
  critic: sum
  discount: 0.46
  reward_scale: 0.5
  target_rate: 0.09
  batch_size: 8
  buffer_size: 16
  warmup_steps: 0
  updates_per_step: 0.25
  critic_lr: 0.002
  critic_hidden:
  - 4
  noise: gaussian
  saturation_penalty: 0.001
  final_critic_lr_share:
  critic_reads_bid: true
  whiten_batches: false
  actor_warmup_updates: 300
  twin_critics: false
  policy_delay: 1
  target_noise: 0.0
protocol: policy
defaults: 2
seed: 0
test_seed: 0
validation_draws: 4
test_draws: 4
budget:
  steps: 64
  minutes:
  label:
resources:
  cpus: 1
  gpus: 0.0
  env_runners: 0
  concurrent_trials: 1
  max_failures: 3
  checkpoint_seconds: 30.0
  storage:
figures: []
