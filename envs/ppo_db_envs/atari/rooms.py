"""Where the player has been in Montezuma's Revenge."""

from typing import Any

import numpy as np

_ROOM_BYTE, _X_BYTE, _Y_BYTE = 3, 42, 43


class RoomTracker:
    """The rooms and the distinct (x, y, room) positions of one game."""

    def __init__(self) -> None:
        self._positions: set[int] = set()

    def visit(self, ram: np.ndarray) -> dict[str, Any]:
        """Records the player's position, and returns it and its room."""
        x, y, room = int(ram[_X_BYTE]), int(ram[_Y_BYTE]), int(ram[_ROOM_BYTE])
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
