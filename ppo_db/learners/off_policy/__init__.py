"""The off-policy algorithms. They share one loop, `ReplayOptimizer`, and each has a file for its rule."""
