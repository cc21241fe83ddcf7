"""The D2D environment, in which each pair is an agent: its actions, observations and rewards."""
