"""Reads runs back, and turns them into tables, figures and reports. Nothing here imports TensorFlow."""
