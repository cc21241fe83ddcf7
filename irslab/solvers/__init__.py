"""Classical optimisation methods and scheduling rules, batched over draws."""
