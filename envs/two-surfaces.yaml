# Two surfaces on either side of the base station, which stands at the origin. Each faces it.
preset: d2d
num_elements: 100 # in all: 50 each
irs_positions_m:
  - [250, 0]
  - [-250, 0]
