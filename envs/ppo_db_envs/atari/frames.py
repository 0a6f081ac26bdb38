"""Turns an RGB screen into the 84×84 grey frame that the agent sees."""

import functools
from typing import Any

import cv2
import numpy as np

FRAME_SIZE = 84
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def triangle_weights(length: int) -> np.ndarray:
    """Returns the [84, length] matrix of Pillow's anti-aliased bilinear filter."""
    scale = length / FRAME_SIZE
    centres = (np.arange(FRAME_SIZE)[:, None] + 0.5) * scale
    weights = np.maximum(1 - np.abs((np.arange(length) - centres + 0.5) * (1 / max(scale, 1))), 0)
    return weights / weights.cumsum(axis=1)[:, -1:]


@functools.cache
def _sparse_weights(length: int) -> Any:
    """The weights as a sparse matrix. Unlike a dense one, it adds terms in Pillow's order, and so rounds alike."""
    from scipy.sparse import csr_array  # Few games need it, and it is slow to import.

    return csr_array(triangle_weights(length))


def float_grey(rgb: np.ndarray) -> np.ndarray:
    return rgb.astype(np.float32) @ _LUMA


def triangle_frame(screen: np.ndarray) -> np.ndarray:
    """Resizes as the paper's code does: float32 grey, an anti-aliased triangle filter, and truncation to uint8."""
    height, width, _ = screen.shape
    columns = float_grey(screen).T.astype(np.float64, order="C")
    narrow = (_sparse_weights(width) @ columns).T.astype(np.float32)  # [height, 84]
    return (_sparse_weights(height) @ narrow).astype(np.float32).astype(np.uint8)


def area_frame(screen: np.ndarray) -> np.ndarray:
    """Resizes as baselines and Stable-Baselines3 do, which keeps more of the pixel noise."""
    grey = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (FRAME_SIZE, FRAME_SIZE), interpolation=cv2.INTER_AREA)


RESIZERS = {"triangle": triangle_frame, "area": area_frame}
