# The default cell, with the values that are changed most often written out.
# Copy it, edit it, and pass it as --scenario. docs/scenarios.md lists every setting.
preset: d2d
num_cus: 10 # cellular users, on a resource block each
num_pairs: 10
num_elements: 50
carrier_hz: 7.0e+8
noise_figure_db: 0
cu_power_dbm: 24 # limit for each block
d2d_power_dbm: 24 # limit for each pair
cu_min_rate: 0.3 # bit/s/Hz
d2d_min_rate: 0.3
