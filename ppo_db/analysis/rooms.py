"""The layout of the games that have rooms."""

PYRAMID = (range(3), range(3, 8), range(8, 15), range(15, 24))
"""The rooms of Montezuma's first level, floor by floor."""
