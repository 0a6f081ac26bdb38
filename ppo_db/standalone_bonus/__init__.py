"""Bonuses for learners outside ppo-db. They take NumPy arrays of steps, and return rewards."""
