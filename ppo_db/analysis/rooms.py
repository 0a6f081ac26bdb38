"""The games whose runs log rooms, and how their rooms lie on a map."""

from typing import NamedTuple


class RoomLayout(NamedTuple):
    floors: tuple[range, ...]  # The room numbers of each floor, from the top. Floors are centred on each other.
    x_range: tuple[int, int]  # The player's positions within a room.
    y_range: tuple[int, int]  # Larger values are higher on the screen.

    def places(self) -> dict[int, tuple[int, int]]:
        """Returns each room's floor, and its column counted from the middle."""
        return {room: (y, x - len(rooms) // 2) for y, rooms in enumerate(self.floors) for x, room in enumerate(rooms)}


_LAYOUTS = {
    "MontezumaRevenge": RoomLayout((range(3), range(3, 8), range(8, 15), range(15, 24)), (0, 159), (130, 255)),
}


def room_layout(env: str) -> RoomLayout | None:
    return next((layout for game, layout in _LAYOUTS.items() if game in env), None)
