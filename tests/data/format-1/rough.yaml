scenario: {num_cus: 2, num_pairs: 2, num_elements: 6}
test_draws: 4
sweep:
  values: {scenario.knowledge.error_db: [null, -20]}
  methods: [no-irs]
