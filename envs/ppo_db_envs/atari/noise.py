"""The paper's two kinds of observation noise, on 210×160×3 frames. Both wrap modulo 256."""

import functools
import math
from statistics import NormalDist

import numpy as np

PIXEL_STD = 80.0
BOX_STD = 76.5
_CELL, _CELL_ROWS, _CELL_COLUMNS = 20, 10, 8
_FEWEST_BOXES, _MOST_BOXES = 3, 12
_QUANTILES = 2**16


@functools.cache
def noise_table(std: float, lowest: float) -> np.ndarray:
    """Tabulates max(lowest, std·n) as a byte, at 65,536 evenly spaced quantiles of the standard normal n.

    Looking up 16 random bits here is several times cheaper than drawing n, and every byte's
    probability is right to within a few parts in 65,536.
    """
    quantile = NormalDist(sigma=std).inv_cdf
    values = np.array([quantile((index + 0.5) / _QUANTILES) for index in range(_QUANTILES)])
    return np.maximum(values, lowest).astype(np.int64).astype(np.uint8)


def _draw(table: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Picks `count` random entries of the table. Each 64-bit random number gives four indices."""
    return table.take(rng.bit_generator.random_raw(math.ceil(count / 4)).view(np.uint16)[:count])


def add_pixel_noise(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replaces every channel value that is exactly 0 with max(0, 80·n)."""
    noise = _draw(noise_table(PIXEL_STD, 0.0), frame.size, rng).reshape(frame.shape)
    noise *= (frame == 0).view(np.uint8)
    noise += frame
    return noise


def add_box_noise(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds 76.5·n to each channel value in 3 to 12 distinct 20×20 cells of the top 200 rows."""
    count = int(rng.integers(_FEWEST_BOXES, _MOST_BOXES + 1))
    rows, columns = np.divmod(rng.permutation(_CELL_ROWS * _CELL_COLUMNS)[:count], _CELL_COLUMNS)
    noisy = frame.copy()
    cells = noisy[: _CELL_ROWS * _CELL].reshape(_CELL_ROWS, _CELL, _CELL_COLUMNS, _CELL * 3)
    noise = _draw(noise_table(BOX_STD, -np.inf), count * _CELL * _CELL * 3, rng)
    cells[rows, :, columns] += noise.reshape(count, _CELL, _CELL * 3)
    return noisy
