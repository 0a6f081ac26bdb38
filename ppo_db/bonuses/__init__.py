"""Exploration bonuses. Start with `base`, which has the interface, and `dynamic_bottleneck`."""
