"""MiniGrid's observation, computed several times faster than minigrid does, with the same result.

minigrid copies the cells in view, turns the copy up to four times, and encodes it cell by cell.
This reads the grid in place. Most of a view is walls and their shadows, so those are cached.
The cells of a view are called "spots" here. They are numbered column by column, and a set of them is a bit mask.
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
_GREY_WALL = (2, 5, 0)
_CACHE_SIZE = 4096
"""The two caches then take up to 17 MB. A 25 × 25 level has about half as many positions and directions."""


def speed_up_view(env: gymnasium.Env) -> None:
    """Gives a MiniGrid env the fast view, unless it has a view of its own. Other envs are left alone."""
    # If nothing has imported minigrid, this cannot be one of its envs.
    module = sys.modules.get("minigrid.minigrid_env")
    level: Any = env.unwrapped
    if module is None or not isinstance(level, module.MiniGridEnv):
        return
    for name in _REPLACED_METHODS:
        if name in vars(level) or getattr(type(level), name) is not getattr(module.MiniGridEnv, name):
            return
    level.gen_obs = functools.partial(observe, level, sys.modules["minigrid.core.world_object"].Wall)


def observe(level: Any, wall_class: Any) -> dict[str, Any]:
    """Returns the same as `MiniGridEnv.gen_obs`."""
    return {"image": _view(level, wall_class), "direction": level.agent_dir, "mission": level.mission}


def _view(level: Any, wall_class: Any) -> np.ndarray:
    """Encodes the view as [column, row, code]. The agent is in the middle of the last row. Unseen spots are 0."""
    size, grid, (x, y) = int(level.agent_view_size), level.grid, level.agent_pos
    cells, walls = _cells_in_view(size, int(grid.width), int(grid.height), int(x), int(y), int(level.agent_dir))
    things, others, opaque = grid.grid, [], 0
    for spot, cell in cells:
        if (thing := things[cell]) is None:
            continue
        if type(thing) is wall_class and thing.color == "grey":
            walls |= 1 << spot
        else:
            others.append((spot, thing))
            if not thing.see_behind():
                opaque |= 1 << spot

    codes = bytearray(_view_of_walls(size, walls, 0 if level.see_through_walls else walls | opaque))
    for spot, thing in others:
        if codes[3 * spot]:  # Not in a shadow.
            codes[3 * spot : 3 * spot + 3] = tuple(thing.encode())
    own_spot = size // 2 * size + size - 1
    codes[3 * own_spot : 3 * own_spot + 3] = tuple(level.carrying.encode()) if level.carrying else _EMPTY
    return np.ndarray((size, size, 3), np.uint8, codes)


@functools.lru_cache(_CACHE_SIZE)
def _cells_in_view(
    size: int, width: int, height: int, x: int, y: int, direction: int
) -> tuple[list[tuple[int, int]], int]:
    """Pairs each spot inside the grid with its cell's index. Also returns the spots outside, which show grey walls."""
    forward_x, forward_y = _FORWARD[direction]
    right_x, right_y = -forward_y, forward_x
    cells, outside = [], 0
    for spot in range(size * size):
        aside, ahead = spot // size - size // 2, size - 1 - spot % size
        cell_x, cell_y = x + ahead * forward_x + aside * right_x, y + ahead * forward_y + aside * right_y
        if 0 <= cell_x < width and 0 <= cell_y < height:
            cells.append((spot, cell_y * width + cell_x))
        else:
            outside |= 1 << spot
    return cells, outside


@functools.lru_cache(_CACHE_SIZE)
def _view_of_walls(size: int, walls: int, opaque: int) -> bytes:
    """Encodes a view that holds only these grey walls, and in which the `opaque` spots cast shadows."""
    codes, seen = bytearray(size * size * 3), {size // 2}
    for row in reversed(range(size)):
        # Sight passes from a clear spot to those beside it, and to the three ahead of it.
        unread, seen_ahead = list(seen), set()
        while unread:
            column = unread.pop()
            spot = column * size + row
            codes[3 * spot : 3 * spot + 3] = _GREY_WALL if walls >> spot & 1 else _EMPTY
            if not opaque >> spot & 1:
                for neighbour in range(max(column - 1, 0), min(column + 2, size)):
                    seen_ahead.add(neighbour)
                    if neighbour not in seen:
                        seen.add(neighbour)
                        unread.append(neighbour)
        seen = seen_ahead
    return bytes(codes)
