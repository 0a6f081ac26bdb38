"""Makes the same frames as `frames.py` much faster, by resizing only the parts of a screen that have changed.

Screens are compared in "words" of eight neighbouring pixels, which are read as one 64-bit number.
Several games share the arrays, so row and word numbers run on from one game to the next.
"""

import abc
import functools
from collections.abc import Callable

import cv2
import numpy as np

from ppo_db_envs.atari.frames import FRAME_SIZE, float_grey, triangle_weights
from ppo_db_envs.atari.palette import NTSC

HEIGHT, WIDTH = 210, 160
"""The screen size of most games. Every game of this size has NTSC colours."""
_WORD = 8
_WORDS_IN_A_ROW = WIDTH // _WORD


def _byte_grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


@functools.cache
def _greys_of_pairs(grey: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Tabulates the grey of the maximum of two colours. The entry for palette indices a and b is at 256·a + b."""
    return grey(np.maximum(NTSC[:, None], NTSC[None, :])).ravel()


class Retoucher(abc.ABC):
    """Keeps the frames of several games up to date. Handling them together saves NumPy calls."""

    def __init__(self, games: int, grey: Callable[[np.ndarray], np.ndarray]) -> None:
        self._greys = _greys_of_pairs(grey)
        self._frames = np.zeros((games, FRAME_SIZE, FRAME_SIZE), np.uint8)
        self.screens = np.zeros((2, games, HEIGHT, WIDTH), np.uint8)
        """The palette indices of each game's last two screens."""
        self.outdated: set[int] = set()
        """The games whose `screens` have been written since their frame was made."""
        self._previous_words = np.zeros((2, games * HEIGHT * _WORDS_IN_A_ROW), np.uint64)  # Black, like `_frames`.

    def frame(self, game: int) -> np.ndarray:
        if game in self.outdated:
            self._update(min(self.outdated), max(self.outdated) + 1)
            self.outdated.clear()
        return self._frames[game].copy()

    def _update(self, first_game: int, stop_game: int) -> None:
        words = self.screens.view(np.uint64).reshape(2, -1)
        first, stop = first_game * HEIGHT * _WORDS_IN_A_ROW, stop_game * HEIGHT * _WORDS_IN_A_ROW
        earlier, later = words[:, first:stop] != self._previous_words[:, first:stop]
        changed = first + (earlier | later).nonzero()[0]
        self._previous_words[:, changed] = words.take(changed, axis=1)
        self._shrink(changed)

    def _grey(self, indices: np.ndarray) -> np.ndarray:
        """Turns the palette indices of the same pixels in both screens, [2, ...], into grey values, [...]."""
        return self._greys.take(indices[0].astype(np.uint16) << 8 | indices[1])

    @abc.abstractmethod
    def _shrink(self, words: np.ndarray) -> None:
        """Recomputes every frame pixel that depends on these words."""


def _covering(is_used: np.ndarray, length: int) -> np.ndarray:
    """For each row, finds `length` consecutive columns that include all its True ones. Returns [length, rows]."""
    indices = np.minimum(is_used.argmax(axis=1), is_used.shape[1] - length) + np.arange(length)[:, None]
    assert np.take_along_axis(is_used.T, indices, axis=0).sum() == is_used.sum()
    return indices


class TriangleRetoucher(Retoucher):
    """Applies the triangle filter as Pillow does: first along rows, then along columns, adding terms in the same order.

    A word's "slot" is its number within its row. The last axis of each array runs over words, where NumPy is fastest.
    """

    _WORDS_AT_A_TIME = 1024
    """Most steps change fewer. Shrinking 16 whole screens at once would leave a worker's heap far larger."""

    def __init__(self, games: int) -> None:
        super().__init__(games, float_grey)
        self._narrow = np.zeros(games * HEIGHT * FRAME_SIZE, np.float32)
        across, down = triangle_weights(WIDTH), triangle_weights(HEIGHT)

        # A word affects 6 columns of a frame. Each is made of 4 pixels, out of a window of 15 around the word.
        by_slot = across.reshape(FRAME_SIZE, _WORDS_IN_A_ROW, _WORD).sum(axis=2).T
        self._columns = _covering(by_slot > 0, 6)  # [6, slots]
        pixels = _covering(across > 0, 4)[:, self._columns]  # [4, 6, slots], as are the last two below
        self._windows = np.minimum(pixels[0, 0], WIDTH - 15) + np.arange(15)[:, None]  # [15, slots]
        self._in_window = pixels - self._windows[0]
        self._weights_across = across[self._columns, pixels]

        # A row of a screen affects 2 rows of a frame. Each is made of 5 narrow rows.
        reached, sources = _covering(down.T > 0, 2), _covering(down > 0, 5)
        self._reached = np.hstack([reached + game * FRAME_SIZE for game in range(games)])  # [2, rows of screens]
        self._sources = np.hstack([sources + game * HEIGHT for game in range(games)])  # [5, rows of frames]
        self._weights_down = np.tile(down[np.arange(FRAME_SIZE), sources], games)

    def _shrink(self, words: np.ndarray) -> None:
        for first in range(0, len(words), self._WORDS_AT_A_TIME):
            rows, slots = np.divmod(words[first : first + self._WORDS_AT_A_TIME], _WORDS_IN_A_ROW)
            self._narrow_around(rows, slots)
            is_reached = np.zeros((len(self._frames) * FRAME_SIZE, _WORDS_IN_A_ROW), bool)
            is_reached[self._reached.take(rows, axis=1), slots] = True
            self._mix(*np.divmod(is_reached.ravel().nonzero()[0], _WORDS_IN_A_ROW))

    def _narrow_around(self, rows: np.ndarray, slots: np.ndarray) -> None:
        """Runs the first pass, which narrows rows to 84 pixels, at these rows and slots of the screens."""
        windows = rows * WIDTH + self._windows.take(slots, axis=1)
        grey = self._grey(self.screens.reshape(2, -1).take(windows, axis=1))  # [15, words]
        flat_indices = (self._in_window * len(rows)).take(slots, axis=2)  # Into `grey`
        flat_indices += np.arange(len(rows))
        terms = self._weights_across.take(slots, axis=2)  # [4, 6, words]
        terms *= grey.take(flat_indices)
        self._narrow[rows * FRAME_SIZE + self._columns.take(slots, axis=1)] = terms.sum(axis=0)

    def _mix(self, rows: np.ndarray, slots: np.ndarray) -> None:
        """Runs the second pass, which mixes the narrowed rows, at these rows and slots of the frames."""
        columns = self._columns.take(slots, axis=1)
        narrow = self._narrow.take(self._sources.take(rows, axis=1)[:, None] * FRAME_SIZE + columns)
        terms = narrow * self._weights_down.take(rows, axis=1)[:, None]  # [5, 6, words]
        self._frames.reshape(-1)[rows * FRAME_SIZE + columns] = terms.sum(axis=0).astype(np.float32)


class AreaRetoucher(Retoucher):
    """Applies OpenCV's area filter to bands of five screen rows, each of which gives exactly two rows of a frame."""

    _BAND = 5
    _BANDS_AT_A_TIME = 128

    def __init__(self, games: int) -> None:
        super().__init__(games, _byte_grey)

    def _shrink(self, words: np.ndarray) -> None:
        changed = np.bincount(words // (self._BAND * _WORDS_IN_A_ROW)).nonzero()[0]
        for first in range(0, len(changed), self._BANDS_AT_A_TIME):
            bands = changed[first : first + self._BANDS_AT_A_TIME]
            grey = self._grey(self.screens.reshape(2, -1, self._BAND * WIDTH).take(bands, axis=1))
            rows = cv2.resize(grey.reshape(-1, WIDTH), (FRAME_SIZE, 2 * len(bands)), interpolation=cv2.INTER_AREA)
            self._frames.reshape(-1, 2 * FRAME_SIZE)[bands] = rows.reshape(len(bands), -1)


RETOUCHERS: dict[str, Callable[[int], Retoucher]] = {"triangle": TriangleRetoucher, "area": AreaRetoucher}
