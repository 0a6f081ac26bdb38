"""From an RGB screen to the 84×84 grey frame that the agent sees."""

import cv2
import numpy as np
from PIL import Image

FRAME_SIZE = 84
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def triangle_frame(screen: np.ndarray) -> np.ndarray:
    """The original's frames: float32 grey, an anti-aliased triangle filter, truncated to uint8."""
    grey = Image.fromarray(screen.astype(np.float32) @ _LUMA)
    return np.asarray(grey.resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BILINEAR)).astype(np.uint8)


def area_frame(screen: np.ndarray) -> np.ndarray:
    """The frames of baselines and Stable-Baselines3, which keep more pixel noise."""
    grey = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (FRAME_SIZE, FRAME_SIZE), interpolation=cv2.INTER_AREA)


RESIZERS = {"triangle": triangle_frame, "area": area_frame}
