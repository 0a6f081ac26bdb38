"""Bonuses for other learners: NumPy arrays in, rewards out."""
