"""The grids on which maps are drawn: one plane for (x, y), or a panel per room for (x, y, room)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppo_db_envs.atari.retouching import HEIGHT, WIDTH
from ppo_db_envs.atari.rooms import World

_MOST_CELLS = 200
"""A plane has at most this many cells along a side. In a larger world, a cell covers several positions."""
_MOST_CELLS_IN_A_ROOM = 50
PIXELS_PER_CELL = 4
"""On an Atari screen, a cell covers this many pixels along a side."""
_MOST_COLUMNS = 8

Locate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Room(NamedTuple):
    number: int
    top: int
    left: int
    height: int
    width: int


class Grid(NamedTuple):
    shape: tuple[int, int]
    locate: Locate  # From positions to rows and columns
    rooms: list[Room]

    def add_up(self, positions: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        cells = np.zeros(self.shape)
        np.add.at(cells, self.locate(positions), amounts)
        return cells


def grid_for(positions: np.ndarray, world: World | None) -> Grid:
    """Returns a grid that holds all `positions`. In a known Atari `world`, each room's panel is its screen."""
    if positions.shape[1] == 2:
        return _plane(positions, _MOST_CELLS)
    numbers = np.unique(positions[:, 2])
    panel = _screen(world) if world else _plane(positions[:, :2], _MOST_CELLS_IN_A_ROOM)
    height, width = panel.shape
    places = _places_of(numbers.tolist(), world)
    corners = (places - places.min(axis=0)) * (height + 1, width + 1)  # One empty cell lies between two panels.

    def locate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        top, left = corners[np.searchsorted(numbers, values[:, 2])].T
        rows, columns = panel.locate(values[:, :2])
        return top + rows, left + columns

    placed = zip(numbers.tolist(), corners.tolist(), strict=True)
    rooms = [Room(number, top, left, height, width) for number, (top, left) in placed]
    return Grid((int(corners[:, 0].max()) + height, int(corners[:, 1].max()) + width), locate, rooms)


def _plane(positions: np.ndarray, most_cells: int) -> Grid:
    corner = positions.min(axis=0).astype(float)
    extent = positions.max(axis=0) - corner
    cell = math.ceil((extent.max() + 1) / most_cells)

    def locate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = ((values - corner) // cell).astype(int).T
        return y, x

    return Grid((int(extent[1] // cell) + 1, int(extent[0] // cell) + 1), locate, [])


def _screen(world: World) -> Grid:
    def locate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        column, row = world.on_screen(*values.T)
        rows, columns = (np.clip(at, 0, size - 1) // PIXELS_PER_CELL for at, size in ((row, HEIGHT), (column, WIDTH)))
        return rows.astype(int), columns.astype(int)

    return Grid((math.ceil(HEIGHT / PIXELS_PER_CELL), WIDTH // PIXELS_PER_CELL), locate, [])


def _places_of(numbers: list[int], world: World | None) -> np.ndarray:
    """Returns each room's row and column: as in the game if its floors are known, and else in the order of numbers."""
    floors = world.floor_plan() if world else {}
    if floors.keys() >= set(numbers):
        return np.array([floors[number] for number in numbers])
    columns = math.ceil(len(numbers) / math.ceil(len(numbers) / _MOST_COLUMNS))
    return np.array([divmod(index, columns) for index in range(len(numbers))])
