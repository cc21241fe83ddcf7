# More pairs than blocks, so some pairs stay silent.
preset: d2d
num_cus: 25
num_pairs: 35

# For nodes that drift and fading that is slow, from one draw to the next:
# layouts: correlated
# layout_correlation: 0.999
# fading: correlated
# fading_correlation: 0.9
