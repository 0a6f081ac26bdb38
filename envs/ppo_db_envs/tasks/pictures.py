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


def framed(picture: np.ndarray) -> np.ndarray:
    """Adds a border around the picture, so that the usual unpadded convolutions see all of it.

    Those convolutions hardly see an image's outer 4 pixels, and drop what lies beyond a side of 8k + 4.
    """
    height, width = picture.shape[:2]
    canvas = np.full((*(side + 8 + (4 - side) % 8 for side in (height, width)), 3), WALL, np.uint8)
    top, left = (canvas.shape[0] - height) // 2, (canvas.shape[1] - width) // 2
    canvas[top : top + height, left : left + width] = picture
    return canvas
