"""What `--algo` can be. Each family's file holds its settings and its rows, and `table` joins them."""
