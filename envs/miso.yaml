# The multi-user MISO downlink, on unit-variance Rayleigh hops with unit noise.
preset: miso
num_antennas: 8
num_users: 8
num_elements: 32
power_db: 20
direct_path: false
