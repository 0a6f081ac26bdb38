"""MiniGrid's observation, computed several times faster than minigrid does, with the same result.

minigrid copies the cells in view, turns the copy up to four times, and encodes it cell by cell.
This reads the grid in place, and only the cells that the agent can see.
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
_OUTSIDE = (2, 5, 0)
"""Beyond the grid's edge lie grey walls."""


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
    size, cells, width, height = level.agent_view_size, level.grid.grid, level.grid.width, level.grid.height
    middle = size // 2
    forward_x, forward_y = _FORWARD[level.agent_dir]
    right_x, right_y = -forward_y, forward_x
    agent_x, agent_y = map(int, level.agent_pos)
    has_shadows = not level.see_through_walls
    codes = bytearray(size * size * 3)

    # Sight passes from a clear cell to those beside it, and to the three ahead of it.
    seen = {middle} if has_shadows else set(range(size))
    for distance in range(size):
        left_x = agent_x + distance * forward_x - middle * right_x
        left_y = agent_y + distance * forward_y - middle * right_y
        unread, seen_ahead = list(seen), set()
        while unread:
            column = unread.pop()
            x, y = left_x + column * right_x, left_y + column * right_y
            if not (0 <= x < width and 0 <= y < height):
                code, is_clear = _OUTSIDE, False
            elif (thing := cells[y * width + x]) is None:
                code, is_clear = _EMPTY, True
            else:
                code, is_clear = thing.encode(), thing.see_behind()
            first = 3 * (column * size + size - 1 - distance)
            codes[first], codes[first + 1], codes[first + 2] = code
            if is_clear or not has_shadows:
                for neighbour in _neighbourhoods(size)[column]:
                    seen_ahead.add(neighbour)
                    if neighbour not in seen:
                        seen.add(neighbour)
                        unread.append(neighbour)
        seen = seen_ahead

    view = np.frombuffer(codes, np.uint8).reshape(size, size, 3)
    view[middle, -1] = level.carrying.encode() if level.carrying else _EMPTY
    return view


@functools.cache
def _neighbourhoods(size: int) -> list[range]:
    """For each column of the view, itself and those beside it."""
    return [range(max(column - 1, 0), min(column + 2, size)) for column in range(size)]
