# MISO with path loss, Rician hops and a direct path. The base station stands at the origin.
preset: miso-geometric
num_antennas: 4
user_weights: [0.4, 0.2, 0.2, 0.2] # also sets the number of users
irs_positions_m: [[50, 10]]
panel: {facing_deg: -90} # along the -y axis, so that the station and the users are in front
user_centre_m: [60, 0]
user_radius_m: 10
power_db: 0 # dBW
noise_db: -120
