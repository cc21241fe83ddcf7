# The preset d2d-adhoc, written out: the set-up of Shen, Shi, Zhang and Letaief.
# 50 pairs on one block in a square of 1 km, with no CUs and no IRS.
system: d2d
num_cus: 0
num_pairs: 50
num_elements: 0
pairs_per_block: null
transmitters: {x_range_m: [0, 1000], y_range_m: [0, 1000], height_m: 1.5}
receivers: {height_m: 1.5} # each near its own transmitter, and inside the square
pair_distance_m: [2, 65]
carrier_hz: 2.4e+9
propagation:
  links:
    direct: {model: two-ray} # with the default 8 dB of shadowing, and Rayleigh fading
    tx_rx: {gain_db: 2.5} # the antenna gain of the wanted links
d2d_power_dbm: 40
d2d_min_rate: 0
bandwidth_hz: 5.0e+6
noise_dbm_per_hz: -169
