"""MiniGrid's observation, computed several times faster than minigrid does, with the same result.

minigrid copies the cells in view, turns the copy up to four times, and encodes it cell by cell.
This reads the grid in place, stops where sight ends, and remembers how sight passes each row that it has met.
"""

import functools
import sys
from typing import Any

import gymnasium
import numpy as np

_REPLACED_METHODS = ("gen_obs", "gen_obs_grid", "get_view_exts")
_FORWARD = ((1, 0), (0, 1), (-1, 0), (0, -1))
"""One step ahead, by the agent's direction."""
_EMPTY = (1, 0, 0)
_REMEMBERED = 8192

Thing = tuple[tuple[int, int, int], bool]
"""A cell's code, and whether sight passes it."""


class _Outside:
    """Beyond the grid's edge lie grey walls."""

    @staticmethod
    def encode() -> tuple[int, int, int]:
        return 2, 5, 0

    @staticmethod
    def see_behind() -> bool:
        return False


def speed_up_view(env: gymnasium.Env) -> None:
    """Gives a MiniGrid env the fast view, unless it has a view of its own. Other envs are left alone."""
    # If nothing has imported minigrid, this is none of its envs.
    module = sys.modules.get("minigrid.minigrid_env")
    level: Any = env.unwrapped
    if module is None or not isinstance(level, module.MiniGridEnv):
        return
    for name in _REPLACED_METHODS:
        if name in vars(level) or getattr(type(level), name) is not getattr(module.MiniGridEnv, name):
            return
    level.gen_obs = functools.partial(observe, level)


def observe(level: Any) -> dict[str, Any]:
    """What `MiniGridEnv.gen_obs` returns."""
    return {"image": _view(level), "direction": level.agent_dir, "mission": level.mission}


def _view(level: Any) -> np.ndarray:
    """[column, row, code], with the agent in the middle of the last row, facing the first. Unseen cells are 0."""
    size, grid = level.agent_view_size, level.grid
    cells, has_shadows = [*grid.grid, _Outside], not level.see_through_walls
    seen = frozenset([size // 2] if has_shadows else range(size))
    rows = []
    for places in _places_in_view(size, grid.width, grid.height, *level.agent_pos, level.agent_dir):
        things = [None if (thing := cells[place]) is None else (thing.encode(), thing.see_behind()) for place in places]
        codes, seen = _look_along(tuple(things), seen, has_shadows)
        rows.append(codes)
        if not seen:
            break
    nearest_first = np.frombuffer(b"".join(rows).ljust(size * size * 3, b"\0"), np.uint8).reshape(size, size, 3)
    view = nearest_first[::-1].swapaxes(0, 1).copy()
    view[size // 2, -1] = level.carrying.encode() if level.carrying else _EMPTY
    return view


@functools.lru_cache(_REMEMBERED)
def _places_in_view(size: int, width: int, height: int, agent_x: int, agent_y: int, direction: int) -> list[list[int]]:
    """The number of each cell in the grid, or -1 outside it. The nearest row comes first."""
    forward_x, forward_y = _FORWARD[direction]

    def place(ahead: int, right: int) -> int:
        x, y = (
            int(agent_x) + ahead * forward_x - right * forward_y,
            int(agent_y) + ahead * forward_y + right * forward_x,
        )
        return y * width + x if 0 <= x < width and 0 <= y < height else -1

    return [[place(ahead, column - size // 2) for column in range(size)] for ahead in range(size)]


@functools.lru_cache(_REMEMBERED)
def _look_along(row: tuple[Thing | None, ...], seen: frozenset[int], has_shadows: bool) -> tuple[bytes, frozenset[int]]:
    """A row's codes, given the columns at which sight enters it, and the columns at which sight enters the next.

    Sight passes from a clear cell to those beside it, and to the three ahead of it.
    """
    codes, ahead = bytearray(3 * len(row)), set[int]()
    unread = list(seen)
    while unread:
        column = unread.pop()
        code, is_clear = row[column] or (_EMPTY, True)
        codes[3 * column : 3 * column + 3] = list(code)
        if is_clear or not has_shadows:
            neighbours = {max(column - 1, 0), column, min(column + 1, len(row) - 1)}
            unread += neighbours - ahead - seen
            ahead |= neighbours
    return bytes(codes), frozenset(ahead)
