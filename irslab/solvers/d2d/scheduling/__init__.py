"""Scheduling of packets with deadlines: the rules, and the scheduler that they share."""
