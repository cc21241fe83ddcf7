# The preset d2d-dense, written out: pairs share blocks, so they interfere with each other.
system: d2d
num_cus: 5
num_pairs: 20
num_antennas: 4 # at the base station, in a half-wavelength line
pairs_per_block: null # any number; or give a limit
link: downlink # or uplink, where the station combines by MMSE
