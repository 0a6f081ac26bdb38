"""DeepSea, as in bsuite: one path in 2^size pays, and each step along it costs a little."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ppo_db_envs.tasks.arguments import require_choice, require_whole
from ppo_db_envs.tasks.pictures import AGENT, FLOOR, GOAL, RENDERED_CELL, WALL, enlarge

_COST_OF_THE_WHOLE_PATH = 0.01


class DeepSea(gymnasium.Env):
    """The agent starts at the top left, and sinks one row per step while it moves left or right.

    Moving right costs 0.01 / size, and doing so from the last column pays 1. Which action means right
    is a coin flip per cell, fixed by `mapping_seed`. The agent sees its cell one-hot, and nothing at the end.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, size: int = 20, mapping_seed: int = 42, render_mode: str | None = None) -> None:
        require_whole("size", size, 1)
        require_whole("mapping_seed", mapping_seed, 0)
        require_choice("render_mode", render_mode, (None, "rgb_array"))
        self.size = size
        self.render_mode = render_mode
        # bsuite draws from the legacy generator, so only that gives its maps.
        self.right_actions = np.random.RandomState(mapping_seed).binomial(1, 0.5, (size, size))
        self.observation_space = spaces.Box(0, 1, (size, size), np.float32)
        self.action_space = spaces.Discrete(2)
        self._column = self._row = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._column = self._row = 0
        return self._observe(), {"position": (0, 0)}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1):
            raise ValueError(f"DeepSea has no action {action}. Give 0 or 1")
        last, reward = self.size - 1, 0.0
        if action == self.right_actions[self._row, self._column]:
            reward = float(self._column == last) - _COST_OF_THE_WHOLE_PATH / self.size
            self._column = min(self._column + 1, last)
        else:
            self._column = max(self._column - 1, 0)
        self._row += 1
        return self._observe(), reward, self._row == self.size, False, {"position": (self._column, self._row)}

    def get_state(self) -> tuple[int, int]:
        """Lets a search come back to this moment with `set_state`."""
        return self._column, self._row

    def set_state(self, state: tuple[int, int]) -> None:
        self._column, self._row = state

    def render(self) -> Any:
        if not self.render_mode:
            return None
        picture = np.full((self.size + 1, self.size, 3), WALL, np.uint8)
        picture[np.tri(self.size + 1, self.size, dtype=bool)] = FLOOR
        picture[-1, -1] = GOAL
        picture[self._row, self._column] = AGENT
        return enlarge(picture, RENDERED_CELL)

    def _observe(self) -> np.ndarray:
        observation = np.zeros((self.size, self.size), np.float32)
        if self._row < self.size:
            observation[self._row, self._column] = 1.0
        return observation
