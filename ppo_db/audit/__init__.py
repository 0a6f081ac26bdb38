"""Measures how much of a trained bonus is a response to observation noise."""
