"""The algorithms. `base` has the interface, and `config/algorithms.py` the table."""
