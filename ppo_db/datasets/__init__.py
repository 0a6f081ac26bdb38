"""Stored episodes: reading and writing Minari datasets, without TensorFlow."""
