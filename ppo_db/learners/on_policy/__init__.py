"""The on-policy algorithms. They share one loop, `PpoOptimizer`, and each has a file for its update rule."""
