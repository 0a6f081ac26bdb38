"""Lays the positions in runs' visits.npz out on a grid, as one map per method."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.methods import grouped, method_order
from ppo_db.analysis.rooms import PYRAMID
from ppo_db.analysis.text import counted, listed, natural_order
from ppo_db.config.variants import variant_order
from ppo_db.storage.archive import read_archive

_MOST_CELLS = 200
"""Along a side. In a larger world, a cell joins several positions."""
_ROOM_X, _ROOM_Y, _ROOM_CELL = (0, 159), (130, 255), 3
"""The positions in one of Montezuma's rooms, and how many a cell joins along a side. Its y grows upward."""
_ROOM_PLACES = {
    room: (floor, index - len(rooms) // 2) for floor, rooms in enumerate(PYRAMID) for index, room in enumerate(rooms)
}


class Visits(NamedTuple):
    key: str
    values: np.ndarray  # A row per distinct position.
    counts: np.ndarray
    steps: int


class VisitMap(NamedTuple):
    """One method's map, which is that of its run with the median coverage."""

    method: str
    run: Run
    runs: int  # From which it was chosen.
    visits: Visits
    cells: np.ndarray  # The visits to each cell, top row first.


class Room(NamedTuple):
    number: int
    top: int
    left: int
    height: int
    width: int


class Atlas(NamedTuple):
    """The maps of one game, all on the same grid."""

    game: str
    variant: str
    maps: list[VisitMap]
    known: np.ndarray  # The cells that any run visited. They outline the world, since no run visits a wall.
    rooms: list[Room]  # Only in Montezuma's Revenge.


class _Grid(NamedTuple):
    shape: tuple[int, int]
    locate: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # From positions to rows and columns.
    rooms: list[Room]

    def cells(self, visits: Visits) -> np.ndarray:
        cells = np.zeros(self.shape)
        np.add.at(cells, self.locate(visits.values), visits.counts)
        return cells


def make_atlases(runs: Sequence[Run]) -> tuple[list[Atlas], list[str]]:
    """An atlas per game and variant, and notes on what is left out."""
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
            f"No map for {counted(len(unmapped), 'run')}, whose coverage key is neither (x, y) nor Montezuma's "
            f"(x, y, room): {listed(unmapped, 3)}."
        )
    worlds = grouped(visits, lambda run: (run.game, run.variant, visits[run].key, visits[run].values.shape[1]))
    order = sorted(worlds, key=lambda world: (natural_order(world[0]), variant_order(world[1])))
    return [_atlas({run: visits[run] for run in worlds[world]}) for world in order], notes


def _read_visits(run: Run) -> Visits:
    stored = read_archive(run.folder.visits)
    values, counts = np.asarray(stored["values"], np.int64), np.asarray(stored["counts"], np.int64)
    if counts.size and (values.ndim != 2 or counts.shape != values.shape[:1] or counts.min() < 1):
        raise ValueError("its counts do not match its values")
    return Visits(str(stored["key"]), values, counts, int(stored["steps"]))


def _has_map(run: Run, visits: Visits) -> bool:
    if visits.values.shape[1] == 3 and "MontezumaRevenge" in run.settings["env"]:
        return set(visits.values[:, 2].tolist()) <= _ROOM_PLACES.keys()
    return visits.values.shape[1] == 2


def _atlas(visits: dict[Run, Visits]) -> Atlas:
    positions = np.concatenate([one.values for one in visits.values()])
    grid = _plain_grid(positions) if positions.shape[1] == 2 else _pyramid_grid(positions)
    known = np.zeros(grid.shape, bool)
    known[grid.locate(positions)] = True
    methods, maps = grouped(visits, lambda run: run.method), []
    for method in sorted(methods, key=method_order):
        candidates = [run for run in methods[method] if run.state == "finished"] or methods[method]
        # Of two in the middle it is the worse, so that the picture never flatters.
        run = sorted(candidates, key=lambda run: (len(visits[run].counts), run.seed))[(len(candidates) - 1) // 2]
        maps.append(VisitMap(method, run, len(candidates), visits[run], grid.cells(visits[run])))
    return Atlas(maps[0].run.game, maps[0].run.variant, maps, known, grid.rooms)


def _plain_grid(positions: np.ndarray) -> _Grid:
    corner = positions.min(axis=0).astype(float)
    extent = positions.max(axis=0) - corner
    cell = math.ceil((extent.max() + 1) / _MOST_CELLS)

    def locate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = ((values - corner) // cell).astype(int).T
        return y, x

    return _Grid((int(extent[1] // cell) + 1, int(extent[0] // cell) + 1), locate, [])


def _pyramid_grid(positions: np.ndarray) -> _Grid:
    """The rooms that any run has entered, placed as they are in the game."""
    height, width = ((high - low) // _ROOM_CELL + 1 for low, high in (_ROOM_Y, _ROOM_X))
    numbers = np.unique(positions[:, 2])
    places = np.array([_ROOM_PLACES[number] for number in numbers])
    corners = (places - places.min(axis=0)) * (height, width)

    def locate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y, room = values.T
        top, left = corners[np.searchsorted(numbers, room)].T
        return top + (_ROOM_Y[1] - y.clip(*_ROOM_Y)) // _ROOM_CELL, left + x.clip(*_ROOM_X) // _ROOM_CELL

    rooms = [Room(int(n), int(top), int(left), height, width) for n, (top, left) in zip(numbers, corners, strict=True)]
    return _Grid((int(corners[:, 0].max()) + height, int(corners[:, 1].max()) + width), locate, rooms)
