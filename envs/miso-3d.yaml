# The preset miso-3d, written out: the set-up of Jiang, Cheng and Yu.
system: miso
channel_model: rician
num_antennas: 8
num_users: 3
num_elements: 100
station: {position_m: [100, -100, 0], facing_deg: 90} # its antennas lie along x
irs_positions_m: [[0, 0, 0]]
panel: {rows: 10, facing_deg: 0} # 10 x 10 in the y-z plane, facing along x
users: {x_range_m: [5, 35], y_range_m: [-35, 35], height_m: -20}
direct_path: true
propagation:
  direct_exponent: 3.67
  element_gain: 1
  shadowing_db: 0
  links:
    direct: {loss_at_1m_db: 32.6}
    irs: {loss_at_1m_db: 30} # with the default exponent 2.2 and Rician factor 10
power_db: -10 # dBW, so 20 dBm
noise_db: -115
