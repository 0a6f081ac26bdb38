"""Catch, as in bsuite: the smallest task on which a learner for discrete actions can be seen to work."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ppo_db_envs.tasks.arguments import require_choice
from ppo_db_envs.tasks.pictures import AGENT, FLOOR, GOAL, RENDERED_CELL, enlarge

ROWS, COLUMNS = 10, 5


class Catch(gymnasium.Env):
    """A ball falls from a random column, one row per step. Catching it pays 1, and missing it −1.

    The actions move a paddle in the bottom row left, not at all, or right. The agent sees both as 1s on the board.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        require_choice("render_mode", render_mode, (None, "rgb_array"))
        self.render_mode = render_mode
        self.observation_space = spaces.Box(0, 1, (ROWS, COLUMNS), np.float32)
        self.action_space = spaces.Discrete(3)
        self._ball_row = self._ball_column = self._paddle = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._ball_row, self._ball_column, self._paddle = 0, int(self.np_random.integers(COLUMNS)), COLUMNS // 2
        return self._observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1, 2):
            raise ValueError(f"Catch has no action {action}. Give 0, 1 or 2")
        self._paddle = min(max(self._paddle + int(action) - 1, 0), COLUMNS - 1)
        self._ball_row += 1
        if self._ball_row < ROWS - 1:
            return self._observe(), 0.0, False, False, {}
        return self._observe(), 1.0 if self._paddle == self._ball_column else -1.0, True, False, {}

    def render(self) -> Any:
        if not self.render_mode:
            return None
        picture = np.full((ROWS, COLUMNS, 3), FLOOR, np.uint8)
        picture[-1, self._paddle] = AGENT
        picture[self._ball_row, self._ball_column] = GOAL
        return enlarge(picture, RENDERED_CELL)

    def _observe(self) -> np.ndarray:
        board = np.zeros((ROWS, COLUMNS), np.float32)
        board[-1, self._paddle] = board[self._ball_row, self._ball_column] = 1.0
        return board
