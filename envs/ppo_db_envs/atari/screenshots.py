"""Takes a screenshot of each room, on which maps are later drawn."""

from typing import NamedTuple

import numpy as np

from ppo_db_envs.atari.env import AtariEnv

_SETTLING_STEPS = 8
"""Some games take a few steps to draw a new room."""


class Screenshot(NamedTuple):
    room: int
    screen: np.ndarray
    is_settled: bool  # If not, a better one follows once a player stays in the room.


class RoomCamera:
    """Watches the games of one process."""

    def __init__(self) -> None:
        self._has_settled_shot: dict[int, bool] = {}  # By room
        self._stays: dict[int, tuple[int, int]] = {}  # By env: a room, and the steps that it has been alive there.
        self._new: list[Screenshot] = []

    def watch(self, index: int, game: AtariEnv, room: int, is_dying: bool) -> None:
        """Call this after each step of the game in env `index`."""
        last_room, steps = self._stays.get(index, (room, 0))
        steps = 0 if is_dying else steps + 1 if room == last_room else 1
        self._stays[index] = room, steps
        is_settled = steps >= _SETTLING_STEPS
        if room not in self._has_settled_shot or is_settled > self._has_settled_shot[room]:
            self._has_settled_shot[room] = is_settled
            self._new.append(Screenshot(room, game.screen, is_settled))

    def take_new(self) -> list[Screenshot]:
        new, self._new = self._new, []
        return new
