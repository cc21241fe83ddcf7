scenario: {num_cus: 2, num_pairs: 2, num_elements: 6}
test_draws: 4
sweep: {values: {scenario.num_elements: [0, 4, 8]}, methods: [random-phases]}
