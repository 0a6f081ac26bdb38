"""A run from start to end: set-up, the loop, stopping and failing. `launch` is the way in."""
