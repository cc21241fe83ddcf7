"""Reinforcement learning and classical solvers for intelligent reflecting surfaces."""
