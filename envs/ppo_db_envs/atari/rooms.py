"""Tracks the player's room and position, in the games for which we know where the console's RAM holds them."""

from typing import Any

import numpy as np

from ppo_db_envs.atari.games import Game

POSITION_BYTES = {"montezuma_revenge": (42, 43, 3)}
"""The RAM addresses of the player's x, y and room, by ROM. A game with a row here reports and logs its rooms."""


def has_rooms(env_id: str) -> bool:
    """Whether a run's env is one of these games. The name of a factory's env may have options after the game's id."""
    return any(env_id.startswith(Game(rom).env_id) for rom in POSITION_BYTES)


class RoomTracker:
    """Remembers the distinct (x, y, room) positions that the player has reached in one game."""

    def __init__(self, rom: str) -> None:
        self._addresses = POSITION_BYTES[rom]
        self._positions: set[int] = set()

    def visit(self, ram: np.ndarray) -> dict[str, Any]:
        """Records the player's position, and returns it and the room as `info` entries."""
        x, y, room = (int(ram[address]) for address in self._addresses)
        self._positions.add(room << 16 | x << 8 | y)
        return {"room": room, "position": (x, y, room)}

    def summary(self) -> dict[str, Any]:
        rooms = {position >> 16 for position in self._positions}
        return {"rooms": tuple(sorted(rooms)), "positions": len(self._positions)}

    def clear(self) -> None:
        self._positions.clear()

    def get_state(self) -> np.ndarray:
        return np.array(sorted(self._positions), np.int32)

    def set_state(self, state: np.ndarray) -> None:
        self._positions = set(state.tolist())
