"""The MISO environment: its state, its observations and its two controllers."""
