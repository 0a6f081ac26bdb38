"""What a game shows in one step: the brighter of its last two screens, since some sprites flicker."""

from collections.abc import Iterable

import ale_py
import numpy as np

from ppo_db_envs.atari.palette import NTSC
from ppo_db_envs.atari.retouching import RETOUCHERS, Retoucher

_SCREENS_TOGETHER = 16
"""Enough to spread the price of each NumPy call. Their screens take 2 MB of the CPU's cache."""


class RgbScreen:
    """Of any game."""

    def __init__(self, ale: ale_py.ALEInterface) -> None:
        self._ale = ale
        self._last_two = [ale.getScreenRGB(), ale.getScreenRGB()]

    def grab(self, which: int) -> None:
        """Takes what the emulator shows now as the earlier screen, 0, or as the later one, 1."""
        self._ale.getScreenRGB(self._last_two[which])

    def rgb(self) -> np.ndarray:
        return np.maximum(*self._last_two)


class IndexedScreen:
    """Of a game of the usual size. It reads palette indices, at a twentieth of the cost of RGB, and makes frames."""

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
        """The 84×84 frame of `rgb`."""
        return self._retoucher.frame(self._place)


def shrink_together(screens: Iterable[RgbScreen | IndexedScreen]) -> None:
    """From now on, the first of a few neighbours that is asked for its frame makes the others' too."""
    indexed = [screen for screen in screens if isinstance(screen, IndexedScreen)]
    for resize, make_retoucher in RETOUCHERS.items():
        alike = [screen for screen in indexed if screen.resize == resize]
        for first in range(0, len(alike), _SCREENS_TOGETHER):
            neighbours = alike[first : first + _SCREENS_TOGETHER]
            retoucher = make_retoucher(len(neighbours))
            for place, screen in enumerate(neighbours):
                screen.join(retoucher, place)
