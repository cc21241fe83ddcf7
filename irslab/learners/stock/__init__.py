"""Algorithms that run on RLlib's own runners: its stock ones, and users' that are like them."""
