system: wiretap:WiretapScenario
num_elements: 32
carrier_hz: 7.0e+8
irs_positions_m: [[135, 0]] # beyond the listeners, who are then all in front of the panel
