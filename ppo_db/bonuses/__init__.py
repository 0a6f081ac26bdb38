"""Exploration bonuses. `base` has the interface."""
