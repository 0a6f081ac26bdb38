"""What `--bonus` can be: the settings of each family of bonuses, and the `table` that names them."""
