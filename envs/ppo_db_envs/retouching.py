"""The frames of `frames.py` in a fraction of the time: only those rows of a screen are shrunk that have changed."""

import abc
import functools
from collections.abc import Callable

import cv2
import numpy as np

from ppo_db_envs.frames import FRAME_SIZE, float_grey, narrowed, triangle_weights
from ppo_db_envs.palette import NTSC

HEIGHT, WIDTH = 210, 160
"""Of most games' screens, all of which have NTSC colours."""
_ROWS_AT_A_TIME = 3 * HEIGHT
"""Most steps change fewer. Shrinking 16 whole screens at once would leave a worker's heap 10 MB larger."""


def _byte_grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


@functools.cache
def _greys_of_pairs(grey: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The grey of the brighter of two colours, at 256 × one palette index + the other."""
    return grey(np.maximum(NTSC[:, None], NTSC[None, :])).ravel()


class Retoucher(abc.ABC):
    """Keeps the frames of several games up to date. It serves them together, since each NumPy call has its price."""

    BAND: int
    """So many rows are shrunk again if one of them has changed."""

    def __init__(self, games: int, grey: Callable[[np.ndarray], np.ndarray]) -> None:
        self._greys = _greys_of_pairs(grey)
        self._frames = np.zeros((games, FRAME_SIZE, FRAME_SIZE), np.uint8)
        self.screens = np.zeros((2, games, HEIGHT, WIDTH), np.uint8)
        """The palette indices of each game's last two screens."""
        self.outdated: set[int] = set()
        """The games whose `screens` have been written since their frame was made."""
        self._shrunk_screens = self.screens.copy()  # Black, as the frames are.

    def frame(self, game: int) -> np.ndarray:
        if game in self.outdated:
            self._update(slice(min(self.outdated), max(self.outdated) + 1))
            self.outdated.clear()
        return self._frames[game].copy()

    def _update(self, games: slice) -> None:
        # Pixels are compared eight at a time.
        earlier, later = self.screens[:, games].view(np.uint64) != self._shrunk_screens[:, games].view(np.uint64)
        changed = np.zeros((games.stop - games.start) * HEIGHT // self.BAND, bool)
        changed[np.flatnonzero(earlier | later) // (self.BAND * WIDTH // 8)] = True
        changed_bands = np.flatnonzero(changed) + games.start * HEIGHT // self.BAND
        at_a_time = _ROWS_AT_A_TIME // self.BAND
        for first in range(0, len(changed_bands), at_a_time):
            bands = changed_bands[first : first + at_a_time]
            indices = self.screens.reshape(2, -1, self.BAND * WIDTH).take(bands, axis=1)
            self._shrunk_screens.reshape(2, -1, self.BAND * WIDTH)[:, bands] = indices
            pairs = indices[0].astype(np.uint16) << 8 | indices[1]
            self._shrink(bands, self._greys.take(pairs).reshape(-1, WIDTH))

    @abc.abstractmethod
    def _shrink(self, bands: np.ndarray, grey: np.ndarray) -> None:
        """Takes the grey rows of these bands, which are numbered through all games."""


class TriangleRetoucher(Retoucher):
    BAND = 1

    def __init__(self, games: int) -> None:
        super().__init__(games, float_grey)
        self._narrow = np.zeros((games * HEIGHT, FRAME_SIZE), np.float32)
        # A row of a frame is made of up to 5 of a screen, and a row of a screen counts in up to 2 of a frame.
        weights = triangle_weights(HEIGHT).toarray()
        sources = np.argsort(weights == 0, kind="stable")[:, :5]
        reached = np.argsort(weights.T == 0, kind="stable")[:, :2]
        self._weights = np.tile(np.take_along_axis(weights, sources, axis=1), (games, 1))[..., None]
        self._sources = np.concatenate([sources + game * HEIGHT for game in range(games)])
        self._reached = np.concatenate([reached + game * FRAME_SIZE for game in range(games)])

    def _shrink(self, bands: np.ndarray, grey: np.ndarray) -> None:
        self._narrow[bands] = narrowed(grey)
        rows = np.flatnonzero(np.bincount(self._reached[bands].ravel()))
        terms = self._narrow.take(self._sources[rows], axis=0).astype(np.float64)
        terms *= self._weights[rows]
        self._frames.reshape(-1, FRAME_SIZE)[rows] = terms.sum(axis=1).astype(np.float32)


class AreaRetoucher(Retoucher):
    BAND = 5
    """Five rows of a screen make exactly two of a frame."""

    def __init__(self, games: int) -> None:
        super().__init__(games, _byte_grey)

    def _shrink(self, bands: np.ndarray, grey: np.ndarray) -> None:
        rows = cv2.resize(grey, (FRAME_SIZE, 2 * len(bands)), interpolation=cv2.INTER_AREA)
        self._frames.reshape(-1, 2 * FRAME_SIZE)[bands] = rows.reshape(len(bands), -1)


RETOUCHERS: dict[str, Callable[[int], Retoucher]] = {"triangle": TriangleRetoucher, "area": AreaRetoucher}
