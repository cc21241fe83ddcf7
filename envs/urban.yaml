# A street cell in 3-D: uplink reuse, 3GPP urban micro path loss on direct links, and a panel on a wall.
preset: d2d
num_cus: 4
num_pairs: 8
num_antennas: 2
pairs_per_block: 3
link: uplink
carrier_hz: 3.5e+9
station: {position_m: [0, 0, 10]}
cus: {radius_m: 150, inner_radius_m: 10, height_m: 1.5}
transmitters: {x_range_m: [60, 120], y_range_m: [-40, 40], height_m: 1.5}
receivers: {height_m: 1.5}
pair_distance_m: [5, 25]
num_elements: 64
irs_positions_m: [[125, 0, 6]]
panel: {rows: 8, facing_deg: 180, tilt_deg: 5} # tilted down
propagation:
  links:
    direct: {model: umi, blockage: 0.3} # in sight or not by chance; 30% lose another 20 dB
noise_figure_db: 7
amplifier_efficiency: 0.35
