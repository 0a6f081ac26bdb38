"""Turns images of any dtype and range into RGB bytes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Levels(NamedTuple):
    """The values that show as black and as white."""

    low: float
    high: float


_BYTES = Levels(0, 255)
_USUAL = (Levels(0, 1), Levels(-1, 1), _BYTES)
_LEAST_SHARE = 0.25


def levels_of(image: np.ndarray) -> Levels:
    """Its lowest and highest finite value. Bytes stay as they are."""
    if image.dtype == np.uint8:
        return _BYTES
    finite = image[np.isfinite(image)]
    return Levels(float(finite.min()), float(finite.max())) if finite.size else Levels(0, 0)


def shared_levels(of_frames: Iterable[Levels]) -> Levels:
    """One scale for a whole episode, so that it does not flicker. A usual range keeps the true colours."""
    lows, highs = zip(*of_frames, strict=True)
    low, high = min(lows), max(highs)
    for usual in _USUAL:
        would_be_dark = high - usual.low < _LEAST_SHARE * (usual.high - usual.low)
        would_be_flat = 0 < high - low < _LEAST_SHARE**2 * (usual.high - usual.low)
        if usual.low <= low and high <= usual.high and not (would_be_dark or would_be_flat):
            return usual
    return Levels(low, high)


def rgb_bytes(image: np.ndarray, levels: Levels) -> np.ndarray:
    """From [H, W] or [H, W, C]. Unless it has three channels, the last one shows, as grey."""
    image = np.atleast_3d(image)
    if image.shape[-1] != 3:
        image = image[..., -1:].repeat(3, axis=-1)
    if image.dtype == np.uint8 and levels == _BYTES:
        return image
    shares = (image.astype(float) - levels.low) / (levels.high - levels.low or 1)
    return np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)
