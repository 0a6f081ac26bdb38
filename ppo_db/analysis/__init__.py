"""Reads stored runs, and turns them into tables, figures and reports. Nothing here imports TensorFlow.

`reading` loads runs, `results` computes numbers from them, and `tables`, `figures` and `report` show those numbers.
"""
