"""Turns images of any dtype and range into RGB bytes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Levels(NamedTuple):
    """The values that show as black and as white."""

    low: float
    high: float


_BYTES = Levels(0, 255)
_STANDARD_RANGES = (Levels(0, 1), Levels(-1, 1), _BYTES)
_LEAST_SHARE = 0.25
"""A standard range is used only if the brightest pixel reaches this fraction of it."""


def levels_of(image: np.ndarray) -> Levels:
    """Returns the image's lowest and highest finite value, or 0 and 255 if it is uint8."""
    if image.dtype == np.uint8:
        return _BYTES
    finite = image[np.isfinite(image)]
    return Levels(float(finite.min()), float(finite.max())) if finite.size else Levels(0, 0)


def shared_levels(frame_levels: Iterable[Levels]) -> Levels:
    """Chooses one scale for a whole episode, so that it does not flicker. A standard range keeps the true colours."""
    lows, highs = zip(*frame_levels, strict=True)
    low, high = min(lows), max(highs)
    for standard in _STANDARD_RANGES:
        would_be_dark = high - standard.low < _LEAST_SHARE * (standard.high - standard.low)
        would_be_flat = 0 < high - low < _LEAST_SHARE**2 * (standard.high - standard.low)
        if standard.low <= low and high <= standard.high and not (would_be_dark or would_be_flat):
            return standard
    return Levels(low, high)


def rgb_bytes(image: np.ndarray, levels: Levels) -> np.ndarray:
    """Converts an image of shape [H, W] or [H, W, C]. Unless it has three channels, the last one is shown in grey."""
    image = np.atleast_3d(image)
    if image.shape[-1] != 3:
        image = image[..., -1:].repeat(3, axis=-1)
    if image.dtype == np.uint8 and levels == _BYTES:
        return image
    brightness = (image.astype(float) - levels.low) / (levels.high - levels.low or 1)
    return np.rint(255 * np.nan_to_num(brightness).clip(0, 1)).astype(np.uint8)
