"""Lays the positions in runs' visits.npz out on a grid, as one map per method."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.methods import grouped, method_order
from ppo_db.analysis.rooms import RoomLayout, room_layout
from ppo_db.analysis.text import counted, listed, natural_order
from ppo_db.config.variants import variant_order
from ppo_db.storage.archive import read_archive

_MOST_CELLS = 200
"""A map has at most this many cells along a side. In a larger world, a cell covers several positions."""
_ROOM_CELL = 3
"""In a game with rooms, a cell covers this many positions along a side."""


class Visits(NamedTuple):
    key: str
    values: np.ndarray  # A row per distinct position.
    counts: np.ndarray
    steps: int


class VisitMap(NamedTuple):
    """The map of one method. It shows the method's run with the median coverage."""

    method: str
    run: Run
    runs: int  # The number of runs from which it was chosen.
    visits: Visits
    cells: np.ndarray  # The visits to each cell, top row first.


class Room(NamedTuple):
    number: int
    top: int
    left: int
    height: int
    width: int


class GameMaps(NamedTuple):
    """The maps of one game, all on the same grid."""

    game: str
    variant: str
    maps: list[VisitMap]
    known: np.ndarray  # The cells that any run visited. They outline the world, since no run visits a wall.
    rooms: list[Room]  # Empty unless the game has a layout of rooms.


class _Grid(NamedTuple):
    shape: tuple[int, int]
    locate: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # From positions to rows and columns.
    rooms: list[Room]

    def cells(self, visits: Visits) -> np.ndarray:
        cells = np.zeros(self.shape)
        np.add.at(cells, self.locate(visits.values), visits.counts)
        return cells


def make_maps(runs: Sequence[Run]) -> tuple[list[GameMaps], list[str]]:
    """Returns the maps of each game and variant, and notes on the runs that are left out."""
    visits, notes, unmapped = {}, [], []
    for run in runs:
        if not run.settings or not run.folder.visits.exists():
            continue
        try:
            found = _read_visits(run)
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            notes.append(f"{run.folder.visits} is left out, since it cannot be read ({error}).")
            continue
        if found.counts.size and _has_map(run, found):
            visits[run] = found
        elif found.counts.size:
            unmapped.append(run.name)
    if unmapped:
        notes.append(
            f"No map for {counted(len(unmapped), 'run')}, whose coverage key is neither (x, y), nor (x, y, room) in a "
            f"game whose rooms are known: {listed(unmapped, 3)}."
        )
    worlds = grouped(visits, lambda run: (run.game, run.variant, visits[run].key, visits[run].values.shape[1]))
    order = sorted(worlds, key=lambda world: (natural_order(world[0]), variant_order(world[1])))
    return [_game_maps({run: visits[run] for run in worlds[world]}) for world in order], notes


def _read_visits(run: Run) -> Visits:
    stored = read_archive(run.folder.visits)
    values, counts = np.asarray(stored["values"], np.int64), np.asarray(stored["counts"], np.int64)
    if counts.size and (values.ndim != 2 or counts.shape != values.shape[:1] or counts.min() < 1):
        raise ValueError("its counts do not match its values")
    return Visits(str(stored["key"]), values, counts, int(stored["steps"]))


def _has_map(run: Run, visits: Visits) -> bool:
    layout = room_layout(run.settings["env"])
    if layout and visits.values.shape[1] == 3:
        return set(visits.values[:, 2].tolist()) <= layout.places().keys()
    return visits.values.shape[1] == 2


def _game_maps(visits: dict[Run, Visits]) -> GameMaps:
    positions = np.concatenate([one.values for one in visits.values()])
    layout = room_layout(next(iter(visits)).settings["env"])
    grid = _room_grid(positions, layout) if layout and positions.shape[1] == 3 else _plain_grid(positions)
    known = np.zeros(grid.shape, bool)
    known[grid.locate(positions)] = True
    methods, maps = grouped(visits, lambda run: run.method), []
    for method in sorted(methods, key=method_order):
        candidates = [run for run in methods[method] if run.state == "finished"] or methods[method]
        # With an even number of runs, this takes the worse of the two in the middle.
        run = sorted(candidates, key=lambda run: (len(visits[run].counts), run.seed))[(len(candidates) - 1) // 2]
        maps.append(VisitMap(method, run, len(candidates), visits[run], grid.cells(visits[run])))
    return GameMaps(maps[0].run.game, maps[0].run.variant, maps, known, grid.rooms)


def _plain_grid(positions: np.ndarray) -> _Grid:
    corner = positions.min(axis=0).astype(float)
    extent = positions.max(axis=0) - corner
    cell = math.ceil((extent.max() + 1) / _MOST_CELLS)

    def locate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = ((values - corner) // cell).astype(int).T
        return y, x

    return _Grid((int(extent[1] // cell) + 1, int(extent[0] // cell) + 1), locate, [])


def _room_grid(positions: np.ndarray, layout: RoomLayout) -> _Grid:
    """Places the rooms that any run has entered as they lie in the game."""
    xs, ys = layout.x_range, layout.y_range
    height, width = ((high - low) // _ROOM_CELL + 1 for low, high in (ys, xs))
    numbers = np.unique(positions[:, 2])
    places = np.array([layout.places()[number] for number in numbers])
    corners = (places - places.min(axis=0)) * (height, width)

    def locate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y, room = values.T
        top, left = corners[np.searchsorted(numbers, room)].T
        return top + (ys[1] - y.clip(*ys)) // _ROOM_CELL, left + x.clip(*xs) // _ROOM_CELL

    rooms = [Room(int(n), int(top), int(left), height, width) for n, (top, left) in zip(numbers, corners, strict=True)]
    return _Grid((int(corners[:, 0].max()) + height, int(corners[:, 1].max()) + width), locate, rooms)
