"""The learning algorithms. `base.py` has their interface, and `config/algorithms/` the table that names them."""
