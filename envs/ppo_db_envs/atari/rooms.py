"""Tracks the player's room and position, in the games for which we know where the console's RAM holds them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.atari.games import Game


class World(NamedTuple):
    """What we know of one game's places. The functions read the console's RAM."""

    position: Callable[[bytes], tuple[int, int, int]]  # The player's x, y and room
    origin: tuple[float, float]  # The column and row of the screen at which the player's middle is, at x = y = 0.
    rows_per_y: float  # It is negative if larger values of y are higher on the screen.
    is_dying: Callable[[bytes, bool], Any] = lambda ram, was_dying: False  # Whether a death is being shown
    floors: tuple[range, ...] = ()  # The rooms of each floor, from the top, if floors are centred on each other.

    def on_screen(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Returns the column and row of the screen at which the player's sprite has its middle."""
        return self.origin[0] + x, self.origin[1] + self.rows_per_y * y

    def floor_plan(self) -> dict[int, tuple[int, int]]:
        """Returns each room's floor, and its column counted from the middle."""
        return {room: (y, x - len(rooms) // 2) for y, rooms in enumerate(self.floors) for x, room in enumerate(rooms)}


_FIRST_HALL = 8
WORLDS = {
    "montezuma_revenge": World(
        lambda ram: (ram[42], ram[43], ram[3]),
        origin=(3, 318),
        rows_per_y=-1,
        is_dying=lambda ram, was_dying: ram[55] or ram[2] == 6,
        floors=(range(3), range(3, 8), range(8, 15), range(15, 24)),
    ),
    "pitfall": World(
        lambda ram: (ram[97], ram[105], ram[1]),
        origin=(3, 82),
        rows_per_y=1,
        is_dying=lambda ram, was_dying: ram[30] or (was_dying and not 22 <= ram[105] <= 100),  # He drops back in.
    ),
    "private_eye": World(lambda ram: (ram[63], ram[86], ram[92]), origin=(5, 185), rows_per_y=-1),  # It is his car.
    "venture": World(
        # Inside a room, the bytes that place the player in the hall place his arrow.
        lambda ram: (ram[85], ram[26], ram[90]) if ram[90] >= _FIRST_HALL else (ram[79] + 2, ram[20] + 3, ram[90]),
        origin=(0, 25),
        rows_per_y=2,
        is_dying=lambda ram, was_dying: ram[77] == 1 or (was_dying and ram[77] == 0),
    ),
    "hero": World(
        lambda ram: (ram[27], ram[31], 100 * ram[117] + ram[28]),  # Each level numbers its rooms from 0.
        origin=(3, 145),
        rows_per_y=-1,
        is_dying=lambda ram, was_dying: ram[45] > (0 if was_dying else 200),  # It counts down from 255.
    ),
}
"""A game with a row here reports its rooms and positions, and gets maps."""


def world_of(env_id: str) -> World | None:
    """Finds the row of a run's env. The name of a factory's env may have options after the game's id."""
    return next((world for rom, world in WORLDS.items() if env_id.startswith(Game(rom).env_id)), None)


def has_rooms(env_id: str) -> bool:
    return world_of(env_id) is not None


class RoomTracker:
    """Remembers the distinct (x, y, room) positions at which the player has been alive in one game."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._positions: set[int] = set()

    def visit(self, ram: bytes, *, is_alive: bool) -> dict[str, Any]:
        """Records the player's position, and returns it and the room as `info` entries."""
        x, y, room = self.world.position(ram)
        if is_alive:
            self._positions.add(room << 16 | x % 256 << 8 | y % 256)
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
