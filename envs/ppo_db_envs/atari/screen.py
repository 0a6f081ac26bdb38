"""Reads a game's screen. A step shows the pixel-wise maximum of its last two screens, since some sprites flicker."""

from collections.abc import Iterable

import ale_py
import numpy as np

from ppo_db_envs.atari.palette import NTSC
from ppo_db_envs.atari.retouching import RETOUCHERS, Retoucher

_SCREENS_TOGETHER = 16
"""This many games spread the overhead of a NumPy call well, and their screens take only 2 MB of the CPU's cache."""


class RgbScreen:
    """Reads RGB screens, which works for any game."""

    def __init__(self, ale: ale_py.ALEInterface) -> None:
        self._ale = ale
        self._last_two = [ale.getScreenRGB(), ale.getScreenRGB()]

    def grab(self, which: int) -> None:
        """Stores the emulator's current screen as the earlier one (0) or the later one (1)."""
        self._ale.getScreenRGB(self._last_two[which])

    def rgb(self) -> np.ndarray:
        return np.maximum(*self._last_two)


class IndexedScreen:
    """Reads palette indices, at a twentieth of the cost of RGB, and makes frames. It needs a 210×160 screen."""

    def __init__(self, ale: ale_py.ALEInterface, resize: str) -> None:
        self._ale = ale
        self.resize = resize
        self._last_two = [ale.getScreen(), ale.getScreen()]
        self.join(RETOUCHERS[resize](1), 0)

    def join(self, retoucher: Retoucher, place: int) -> None:
        retoucher.screens[:, place] = self._last_two
        retoucher.outdated.add(place)
        self._retoucher, self._place, self._last_two = retoucher, place, list(retoucher.screens[:, place])

    def grab(self, which: int) -> None:
        self._ale.getScreen(self._last_two[which])
        self._retoucher.outdated.add(self._place)

    def rgb(self) -> np.ndarray:
        return NTSC.take(self._last_two, axis=0).max(axis=0)

    def frame(self) -> np.ndarray:
        """Returns the 84×84 frame of the screen that `rgb` gives."""
        return self._retoucher.frame(self._place)


def shrink_together(screens: Iterable[RgbScreen | IndexedScreen]) -> None:
    """Makes groups of screens share a retoucher, so that asking for one frame updates those of the whole group."""
    indexed = [screen for screen in screens if isinstance(screen, IndexedScreen)]
    for resize, make_retoucher in RETOUCHERS.items():
        alike = [screen for screen in indexed if screen.resize == resize]
        for first in range(0, len(alike), _SCREENS_TOGETHER):
            neighbours = alike[first : first + _SCREENS_TOGETHER]
            retoucher = make_retoucher(len(neighbours))
            for place, screen in enumerate(neighbours):
                screen.join(retoucher, place)
