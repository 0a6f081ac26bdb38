"""A maze with a source of noise, which tells curiosity about the world from curiosity about noise."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ppo_db_envs.gymnasium.spaces import SMALLEST_IMAGE
from ppo_db_envs.tasks.arguments import require_choice, require_non_negative, require_whole
from ppo_db_envs.tasks.layouts import MOVES, make_layout
from ppo_db_envs.tasks.pictures import AGENT, FLOOR, GOAL, RENDERED_CELL, WALL, enlarge, framed

TV_ACTION = len(MOVES)
NOISE_INPUTS = 16


class Maze(gymnasium.Env):
    """The agent moves up, down, left or right. A fifth action, watching TV, leaves it where it is.

    It sees its row and its column, each one-hot, and 16 more inputs. Those are 0, except that they are
    drawn from U(−1, 1) after the fifth action with `noise="tv"`, and after every one with `"constant"`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(
        self,
        layout: str | Sequence[str] = "snake",
        layout_seed: int = 0,
        noise: str = "none",
        observation: str = "vector",
        actions: str = "discrete",
        goal_reward: float = 0.0,
        step_limit: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        require_whole("layout_seed", layout_seed, 0)
        require_choice("noise", noise, ("none", "tv", "constant"))
        require_choice("observation", observation, ("vector", "image"))
        require_choice("actions", actions, ("discrete", "continuous"))
        require_non_negative("goal_reward", goal_reward)
        require_choice("render_mode", render_mode, (None, "rgb_array"))
        self.layout = make_layout(layout, layout_seed)
        self.step_limit = self.layout.step_limit if step_limit is None else step_limit
        require_whole("step_limit", self.step_limit, 1)
        self.render_mode = render_mode
        self._noise_kind = noise
        self._sees_image = observation == "image"
        self._is_continuous = actions == "continuous"
        self._goal_reward = float(goal_reward)
        self._position, self._steps = self.layout.start, 0
        self._noise: np.ndarray | None = None

        self._height, self._width = self.layout.walls.shape
        self._background = self._draw_background()
        self._cell_pixels = math.ceil(SMALLEST_IMAGE / min(self._background.shape[:2]))
        if self._sees_image:
            self.observation_space = spaces.Box(0, 255, self._observe().shape, np.uint8)
        else:
            self.observation_space = spaces.Box(-1, 1, self._observe().shape, np.float32)
        self.action_space = spaces.Box(-1, 1, (3,)) if self._is_continuous else spaces.Discrete(TV_ACTION + 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._position, self._steps, self._noise = self.layout.start, 0, None
        return self._observe(), {"position": self._position, "tv": 0.0}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        choice = self._choice(action)
        if choice != TV_ACTION:
            (x, y), (dx, dy) = self._position, MOVES[choice]
            if (x + dx, y + dy) in self.layout.distances:
                self._position = (x + dx, y + dy)
        is_noisy = self._noise_kind == "constant" or (self._noise_kind == "tv" and choice == TV_ACTION)
        self._noise = self.np_random.uniform(-1, 1, NOISE_INPUTS) if is_noisy else None
        self._steps += 1

        won = self._goal_reward > 0 and self._position == self.layout.goal
        info = {"position": self._position, "tv": float(choice == TV_ACTION)}
        return self._observe(), self._goal_reward if won else 0.0, won, self._steps >= self.step_limit, info

    def get_state(self) -> tuple[tuple[int, int], int]:
        """Lets a search come back to this moment with `set_state`."""
        return self._position, self._steps

    def set_state(self, state: tuple[tuple[int, int], int]) -> None:
        self._position, self._steps = state

    def render(self) -> Any:
        return self._draw(RENDERED_CELL) if self.render_mode else None

    def _choice(self, action: Any) -> int:
        if self._is_continuous:
            right, down, tv = np.asarray(action).tolist()
            strengths = [-down, down, -right, right, tv]
            return strengths.index(max(strengths))
        if not 0 <= action <= TV_ACTION:
            raise ValueError(f"the maze has no action {action}. Give one from 0 to {TV_ACTION}")
        return int(action)

    def _observe(self) -> np.ndarray:
        if self._sees_image:
            return framed(self._draw(self._cell_pixels))
        x, y = self._position
        vector = np.zeros(self._height + self._width + NOISE_INPUTS, np.float32)
        vector[y] = vector[self._height + x] = 1.0
        if self._noise is not None:
            vector[-NOISE_INPUTS:] = self._noise
        return vector

    def _draw_background(self) -> np.ndarray:
        """Draws the maze at one pixel per cell, with room below it for the TV's screen."""
        screen_rows = math.ceil(NOISE_INPUTS / self._width)
        picture = np.full((self._height + screen_rows, self._width, 3), WALL, np.uint8)
        picture[: self._height][~self.layout.walls] = FLOOR
        if self._goal_reward:
            picture[self.layout.goal[::-1]] = GOAL
        return picture

    def _draw(self, cell_pixels: int) -> np.ndarray:
        picture = self._background.copy()
        picture[self._position[::-1]] = AGENT
        screen = picture[self._height :].reshape(-1, 3)[:NOISE_INPUTS]
        screen[:] = 128 if self._noise is None else 128 + 127 * self._noise[:, None]
        return enlarge(picture, cell_pixels)
