"""The floor plans of mazes: the built-in ones, and the text in which users draw their own."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

Cell = tuple[int, int]
"""A cell is (x, y), counted from the top left."""

MOVES = ((0, -1), (0, 1), (-1, 0), (1, 0))
"""Up, down, left and right."""

_SHORTEST_LIMIT = 150
_STEPS_PER_CELL_OF_PATH = 2
_RANDOM_SIDE = 15

_DRAWINGS = {
    "snake": """
        S..............
        ...............
        ...............
        ##############.
        ...............
        ...............
        ...............
        .##############
        ...............
        ...............
        ...............
        ##############.
        ...............
        ...............
        ...............
    """,
    "rooms": """
        S....#.....#.....
        .....#.....#.....
        .................
        .....#.....#.....
        .....#.....#.....
        ##############.##
        .....#.....#.....
        .....#.....#.....
        .................
        .....#.....#.....
        .....#.....#.....
        ##.##############
        .....#.....#.....
        .....#.....#.....
        .................
        .....#.....#.....
        .....#.....#.....
    """,
    "spiral": """
        S.............
        ..............
        ############..
        ...........#..
        ...........#..
        ..#######..#..
        ..#.....#..#..
        ..#.....#..#..
        ..#..####..#..
        ..#........#..
        ..#........#..
        ..##########..
        ..............
        ..............
    """,
    "branches": """
        .....#.....#.....
        .....#.....#.....
        ...........#.....
        .....#.....#.....
        .....#.....#.....
        ########.#####.##
        .....#.....#.....
        .....#.....#.....
        ........S........
        .....#.....#.....
        .....#.....#.....
        ##.#####.########
        .....#.....#.....
        .....#.....#.....
        .....#...........
        .....#.....#.....
        .....#.....#.....
    """,
}
LAYOUT_NAMES = (*_DRAWINGS, "random")


@dataclasses.dataclass(frozen=True)
class Layout:
    """A maze's walls, and where its episodes start and may end."""

    walls: np.ndarray  # [height, width], bool
    start: Cell
    goal: Cell
    distances: dict[Cell, int]
    """The fewest steps from the start to each cell that can be reached."""

    @property
    def step_limit(self) -> int:
        """The default episode length, which is enough to reach the farthest cell with detours."""
        return max(_SHORTEST_LIMIT, _STEPS_PER_CELL_OF_PATH * max(self.distances.values()))


def make_layout(layout: str | Sequence[str], seed: int = 0) -> Layout:
    """Makes a layout from a name, a drawing or a list of a drawing's rows. `seed` picks the `random` layout."""
    if layout == "random":
        return _parse(_random_rows(seed))
    if isinstance(layout, str):
        if layout not in _DRAWINGS and not set(layout) & set("#."):
            raise ValueError(f"unknown layout {layout!r}. Choose from {', '.join(LAYOUT_NAMES)}, or give a drawing")
        return _parse(_DRAWINGS.get(layout, layout).split())
    if not isinstance(layout, Sequence) or not all(isinstance(row, str) for row in layout):
        raise ValueError(f"layout cannot be {layout!r}. Give a name, a drawing, or a list of a drawing's rows")
    return _parse(layout)


def _parse(rows: Sequence[str]) -> Layout:
    marks = {(x, y): mark for y, row in enumerate(rows) for x, mark in enumerate(row)}
    if unknown := set(marks.values()) - set("#.SG"):
        raise ValueError(f"the layout holds {min(unknown)!r}. Draw it with # (wall), . (floor), S (start) and G (goal)")
    if len({len(row) for row in rows}) > 1:
        raise ValueError("the layout's rows differ in length. Fill the short ones with #")
    starts, goals = ([cell for cell, mark in marks.items() if mark == wanted] for wanted in "SG")
    if len(starts) != 1 or len(goals) > 1:
        raise ValueError(f"the layout has {len(starts)} S and {len(goals)} G. Draw one S, and at most one G")

    distances = _distances(starts[0], {cell for cell, mark in marks.items() if mark != "#"})
    if len(distances) == 1:
        raise ValueError("the layout's start has no floor beside it. Put a . next to the S")
    goal = goals[0] if goals else max(distances, key=distances.__getitem__)
    if goal not in distances:
        raise ValueError("no path leads from the layout's S to its G. Open a wall between them")
    return Layout(np.array([[mark == "#" for mark in row] for row in rows]), starts[0], goal, distances)


def _distances(start: Cell, floor: set[Cell]) -> dict[Cell, int]:
    distances, queue = {start: 0}, collections.deque([start])
    while queue:
        x, y = queue.popleft()
        for neighbour in ((x + dx, y + dy) for dx, dy in MOVES):
            if neighbour in floor and neighbour not in distances:
                distances[neighbour] = distances[x, y] + 1
                queue.append(neighbour)
    return distances


def _random_rows(seed: int) -> list[str]:
    """Draws narrow corridors without loops, by a depth-first walk over the cells with even coordinates."""
    rng = np.random.default_rng(seed)
    marks = np.full((_RANDOM_SIDE, _RANDOM_SIDE), "#")
    marks[0, 0] = "S"
    path = [(0, 0)]
    while path:
        x, y = path[-1]
        targets = [(x + 2 * dx, y + 2 * dy) for dx, dy in MOVES]
        fresh = [(i, j) for i, j in targets if 0 <= i < _RANDOM_SIDE and 0 <= j < _RANDOM_SIDE and marks[j, i] == "#"]
        if not fresh:
            path.pop()
            continue
        i, j = fresh[rng.integers(len(fresh))]
        marks[j, i] = marks[(y + j) // 2, (x + i) // 2] = "."
        path.append((i, j))
    return ["".join(row) for row in marks]
