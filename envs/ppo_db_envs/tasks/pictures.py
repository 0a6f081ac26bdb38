"""How the tasks that live on a grid are drawn."""

import numpy as np

FLOOR = (0, 0, 0)
WALL = (70, 80, 110)
AGENT = (255, 220, 60)
GOAL = (40, 200, 90)

RENDERED_CELL = 16
"""A cell's side in a video, in pixels."""


def enlarge(picture: np.ndarray, factor: int) -> np.ndarray:
    """Turns each pixel into a square."""
    return picture.repeat(factor, axis=1).repeat(factor, axis=0)
