# Table 1 of the D2D paper as printed: -144 dBm/Hz of noise, and exponent 4 on the IRS hops.
# docs/model.md says why this is not the default.
preset: d2d-paper
fixed_seed: 0 # picks the one layout that training and testing share
